//! An event as a list of its fields.

use super::{Program, Step, Writer};
use crate::format::until_nul;
use crate::{Field, FieldKind, Format};
use heatline_base::digits::{decimal, hex_bytes, prefixed_hex};

impl<'a> Writer<'a> {
    /// Each field goes through the conversion that the format has for it, if there is one.
    pub(super) fn fields(
        self,
        out: &mut Vec<u8>,
        format: &Format,
        program: Option<&'a Program>,
        with_addresses: bool,
    ) {
        let steps = program.into_iter().flat_map(Program::steps).enumerate();
        // trace-cmd uses no more conversions once it has used the one that ends the format.
        let end =
            program.map(|it| &it.template).filter(|it| it.tail.is_empty()).map(|it| it.parts.len());
        let mut next = 0;
        for field in format.own_fields() {
            out.push(b' ');
            out.extend_from_slice(field.name.as_bytes());
            out.push(b'=');
            // A field may be printed twice. The conversion after the last one used is meant.
            let converts = |(_, step): &(usize, Step<'_>)| {
                field.is_scalar() && Some(next) != end && step.argument.as_field() == Some(field)
            };
            let Some((index, step)) = steps.clone().skip(next).chain(steps.clone()).find(converts)
            else {
                if self.field(out, field).is_none() {
                    out.push(b'?');
                }
                continue;
            };
            next = index + 1;
            if step.before.as_bytes().ends_with(b"0x") {
                out.extend_from_slice(b"0x");
            }
            let is_symbol = matches!(step.conversion.extension[..], [b's' | b'S' | b'f' | b'F']);
            match field.number(self.scope.record).filter(|_| is_symbol && with_addresses) {
                Some(address) => {
                    if self.kernel.symbols.at(address).is_some() {
                        self.step(out, step);
                    }
                    out.extend_from_slice(b" (");
                    prefixed_hex(out, address);
                    out.push(b')');
                }
                None => self.step(out, step),
            }
        }
    }

    fn field(self, out: &mut Vec<u8>, field: &Field) -> Option<()> {
        let record = self.scope.record;
        if !field.is_scalar() {
            let bytes = field.bytes(record)?;
            let text = until_nul(bytes);
            let is_printable =
                text.iter().all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
            // Bytes that only start like text are data.
            let is_padded = !text.is_empty() && bytes[text.len()..].iter().all(|&it| it == 0);
            let is_bytes = field.type_name.ends_with("u8") || field.type_name.ends_with("s8");
            if is_printable && (field.type_name.contains("char") || is_bytes && is_padded) {
                out.extend_from_slice(text);
            } else if field.size == 0 && !field.has_brackets {
                out.push(b'0');
            } else {
                out.extend_from_slice(b"ARRAY[");
                hex_bytes(out, bytes.iter().copied().filter(|_| field.size > 0), b", ");
                out.push(b']');
            }
            return Some(());
        }
        let (bits, integer) = (field.number(record)?, field.integer);
        let is_long = field.type_name.contains("long") && (!integer.is_signed || integer.size == 4);
        if is_long || field.kind == FieldKind::Pointer {
            prefixed_hex(out, bits);
        } else {
            let value = integer.value(bits);
            out.extend(
                (integer == crate::Integer::signed(2) && (0..10).contains(&value)).then_some(b' '),
            );
            decimal(out, value);
        }
        Some(())
    }
}
