//! x86 instructions as text, close to what objdump prints.

use heatline_base::FileAddress;
use iced_x86::{Formatter, GasFormatter, Instruction, IntelFormatter};

use crate::{Labels, Syntax};

pub(super) struct Printer(Box<dyn Formatter>);

impl Printer {
    pub(super) fn new(syntax: Syntax) -> Printer {
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Att => Box::new(GasFormatter::new()),
            Syntax::Intel => Box::new(IntelFormatter::new()),
        };
        let options = formatter.options_mut();
        options.set_first_operand_char_index(7);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_rip_relative_addresses(true);
        Printer(formatter)
    }

    pub(super) fn text(
        &mut self,
        instruction: &Instruction,
        target: Option<FileAddress>,
        labels: Labels<'_>,
    ) -> String {
        let mut text = String::new();
        if let Some(label) = target.and_then(labels) {
            self.0.format_mnemonic(instruction, &mut text);
            return format!("{text:<6} {label}");
        }
        self.0.format(instruction, &mut text);
        if instruction.is_ip_rel_memory_operand() {
            let address = FileAddress(instruction.ip_rel_memory_address());
            text = format!("{text}  # {}", labels(address).unwrap_or_else(|| address.to_string()));
        }
        text
    }
}
