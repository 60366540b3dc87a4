//! `trace_printk`, which records the address of its format and its arguments in binary.

use heatline_base::Cursor;

use super::lexer::unescape;
use super::{Template, Writer, pointers};
use crate::{Format, Integer};
use heatline_base::digits::hex;

impl Writer<'_> {
    pub(super) fn binary_print(self, out: &mut Vec<u8>, format: &Format) -> Option<()> {
        let (record, layout) = (self.scope.record, self.kernel.layout);
        let number = |name| format.field(name)?.number(record);
        let (caller, address) = (number("ip")?, number("fmt")?);
        let packed = record.get(format.field("buf")?.offset..)?;
        pointers::write_address(out, self.kernel, b"s", caller);
        out.extend_from_slice(b": ");
        let Some(constant) = self.kernel.constants.get(&address) else {
            out.extend_from_slice(b"(NO FORMAT FOUND at ");
            hex(out, address);
            out.push(b')');
            return Some(());
        };
        let template = constant
            .template
            .get_or_init(|| Template::parse(&unescape(&constant.text), layout.word));

        let mut rest = Cursor::new(packed, layout.endian);
        // Arguments are aligned to their own size, but never to more than four bytes.
        let integer = |rest: &mut Cursor<'_>, size: u8| {
            let used = packed.len() - rest.rest().len();
            rest.bytes((used.next_multiple_of(size.min(4).into()) - used) as u64)?;
            Integer::unsigned(size).read(rest.bytes(size.into())?, layout.endian)
        };
        for (before, conversion) in &template.parts {
            before.write(out);
            let (padding, start) = (conversion.padding(|| integer(&mut rest, 4)), out.len());
            let extension = &conversion.extension;
            let written = match conversion.letter {
                b'p' if pointers::prints_address(extension) => integer(&mut rest, layout.word)
                    .map(|address| pointers::write_address(out, self.kernel, extension, address)),
                // The kernel has already turned what a pointer points to into text.
                b's' | b'p' => rest.c_string().map(|text| {
                    out.extend_from_slice(text);
                    padding.fit(out, start);
                }),
                letter => integer(&mut rest, if letter == b'c' { 1 } else { conversion.size })
                    .map(|bits| conversion.write_number(out, padding, bits)),
            };
            out.extend(written.is_none().then_some(b'?'));
        }
        out.extend_from_slice(&template.tail);
        Some(())
    }
}
