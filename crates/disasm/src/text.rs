//! capstone's text, laid out as iced's is.

use capstone::Capstone;
use heatline_base::FileAddress;

/// A mnemonic and its operands.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text {
    pub(crate) mnemonic: String,
    pub(crate) operands: String,
}

impl Text {
    pub(crate) fn of(instruction: &capstone::Insn<'_>) -> Text {
        let own = |text: Option<&str>| text.unwrap_or_default().to_owned();
        Text { mnemonic: own(instruction.mnemonic()), operands: own(instruction.op_str()) }
    }

    /// The instruction at the start of `code`, if capstone knows it.
    pub(crate) fn first(capstone: &Capstone, code: &[u8], address: FileAddress) -> Option<Text> {
        Some(Text::of(capstone.disasm_count(code, address.0, 1).ok()?.first()?))
    }

    /// Bytes that are data, or an instruction that capstone does not know.
    pub(crate) fn directive(name: &str, value: u64, size: usize) -> Text {
        Text {
            mnemonic: name.to_owned(),
            operands: format!("{value:#0width$x}", width = 2 + 2 * size),
        }
    }

    /// `target` takes the place of the last operand.
    pub(crate) fn finish(&self, target: Option<String>) -> String {
        let Text { mnemonic, operands } = self;
        let last = operands.rfind(", ").map_or(0, |comma| comma + 2);
        let text = match target {
            Some(label) => format!("{mnemonic:<6} {}{label}", &operands[..last]),
            None => format!("{mnemonic:<6} {operands}"),
        };
        text.trim_end().to_owned()
    }
}
