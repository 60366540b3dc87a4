//! The text of an event.

mod binary;
mod expression;
mod lexer;
mod parser;
mod pointers;
mod raw;
mod short;
mod template;
#[cfg(test)]
mod tests;

use self::expression::{Expression, Helper, Scope, Value};
use self::short::Short;
pub(crate) use self::template::Template;
use self::template::{Conversion, Padding};
use crate::format::until_nul;
use crate::{Field, Format, Integer, Kernel};
use heatline_base::digits::{Snippet, hex, hex_bytes, joined, prefixed_hex};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// With the shorter forms that trace-cmd's and perf's plugins give to some events.
    #[default]
    Short,
    /// As the event's own format says.
    Plain,
    /// Each field, by name.
    Raw,
}

/// An event's print format, parsed.
#[derive(Debug)]
pub(crate) struct Printer {
    /// `None` if the format cannot be parsed.
    program: Option<Program>,
    short: Option<Short>,
}

#[derive(Debug)]
struct Program {
    template: Template,
    arguments: Vec<Expression>,
}

/// One conversion with its arguments.
#[derive(Clone, Copy)]
struct Step<'a> {
    before: &'a Snippet<16>,
    conversion: &'a Conversion,
    stars: &'a [Expression],
    argument: &'a Expression,
}

impl Program {
    fn steps(&self) -> impl Iterator<Item = Step<'_>> + Clone {
        self.template.parts.iter().scan(&self.arguments[..], |rest, (before, conversion)| {
            let stars = rest.split_off(..conversion.stars.iter().filter(|&&star| star).count())?;
            Some(Step { before, conversion, stars, argument: rest.split_off_first()? })
        })
    }

    fn names_for(&self, field: &str) -> Option<&expression::Names> {
        self.arguments.iter().find_map(|argument| argument.names_for(field))
    }
}

impl Kernel {
    /// Appends the text of one event. It may hold any bytes, line ends among them.
    pub fn write_event(&self, out: &mut Vec<u8>, format: &Format, record: &[u8], style: Style) {
        let Printer { program, short } = self.printer(format);
        let writer = Writer { kernel: self, scope: Scope { record, endian: self.layout.endian } };
        let start = out.len();
        match (style, short) {
            (Style::Raw, Some(Short::BinaryPrint)) => {
                return writer.fields(out, format, None, true);
            }
            (Style::Raw, _) => return writer.fields(out, format, program.as_ref(), true),
            (Style::Short, Some(short)) | (_, Some(short @ Short::BinaryPrint)) => {
                match short.write(out, writer, format) {
                    Some(()) if short.is_whole() => return,
                    Some(()) => {}
                    None => out.truncate(start),
                }
            }
            _ => {}
        }
        let Some(program) = program else {
            out.extend_from_slice(b"[FAILED TO PARSE]");
            return writer.fields(out, format, None, false);
        };
        for step in program.steps() {
            step.before.write(out);
            writer.step(out, step);
        }
        out.extend_from_slice(&program.template.tail);
    }

    /// The names that an event's format gives to the values or bits of one of its fields.
    pub fn value_names<'a>(&self, format: &'a Format, field: &Field) -> &'a [(u64, Vec<u8>)] {
        let names = self.printer(format).program.as_ref().and_then(|it| it.names_for(&field.name));
        names.map_or(&[], Vec::as_slice)
    }

    fn printer<'a>(&self, format: &'a Format) -> &'a Printer {
        format.printer.get_or_init(|| {
            let program = parser::parse(self, format)
                .map(|(template, arguments)| Program { template, arguments });
            Printer { short: Short::of(format, program.as_ref()), program }
        })
    }
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    kernel: &'a Kernel,
    scope: Scope<'a>,
}

impl<'a> Writer<'a> {
    /// A value that cannot be known is written as `?`.
    #[inline]
    fn step(self, out: &mut Vec<u8>, Step { conversion, stars, argument, .. }: Step<'a>) {
        let mut stars = stars.iter();
        let padding = conversion.padding(|| Some(self.scope.number(stars.next()?)?.bits));
        let start = out.len();
        let written = match conversion.letter {
            b's' => self.text(out, argument).map(|()| padding.fit(out, start)),
            b'p' => self.pointer(out, conversion, padding, argument),
            _ => {
                self.scope.number(argument).map(|it| conversion.write_number(out, padding, it.bits))
            }
        };
        if written.is_none() {
            out.truncate(start);
            out.push(b'?');
        }
    }

    fn pointer(
        self,
        out: &mut Vec<u8>,
        conversion: &Conversion,
        padding: Padding,
        argument: &'a Expression,
    ) -> Option<()> {
        let (extension, layout) = (&conversion.extension[..], self.kernel.layout);
        if !pointers::prints_address(extension) {
            let width = if conversion.stars[0] { padding.width } else { padding.width.max(1) };
            let bytes = self.scope.bytes(argument);
            if bytes
                .and_then(|it| pointers::write_target(out, layout, extension, width, it))
                .is_some()
            {
                return Some(());
            }
        }
        let address = Integer::unsigned(layout.word).wrap(self.scope.number(argument)?.bits);
        pointers::write_address(out, self.kernel, extension, address);
        Some(())
    }

    fn text(self, out: &mut Vec<u8>, expression: &'a Expression) -> Option<()> {
        match expression {
            Expression::Helper(helper, arguments) => return self.helper(out, helper, arguments),
            Expression::Choice(parts) => {
                return self.text(out, &parts[if self.scope.is_true(&parts[0])? { 1 } else { 2 }]);
            }
            _ => match self.scope.value(expression)? {
                Value::Memory(bytes, _) => out.extend_from_slice(until_nul(bytes)),
                Value::Number(address) => match self.kernel.string_at(address.own_bits()) {
                    Some(text) => out.extend_from_slice(text),
                    None => hex(out, address.own_bits()),
                },
            },
        }
        Some(())
    }

    fn helper(self, out: &mut Vec<u8>, helper: &Helper, arguments: &'a [Expression]) -> Option<()> {
        let (scope, layout) = (self.scope, self.kernel.layout);
        let count = || usize::try_from(scope.number(&arguments[1])?.bits).ok();
        match helper {
            Helper::Symbolic(names) => {
                let value = scope.number(&arguments[0])?;
                match names.iter().find(|(it, _)| *it == value.bits || *it == value.own_bits()) {
                    Some((_, name)) => out.extend_from_slice(name),
                    None => prefixed_hex(out, value.own_bits()),
                }
            }
            Helper::Flags(names) => {
                let mut rest = scope.number(&arguments[0])?.own_bits();
                let (separator, mut before) = (scope.bytes(&arguments[1])?, &[][..]);
                for (mask, name) in names {
                    if *mask != 0 && rest & mask == *mask {
                        out.extend_from_slice(std::mem::replace(&mut before, separator));
                        out.extend_from_slice(name);
                        rest &= !mask;
                    }
                }
                if rest != 0 {
                    out.extend_from_slice(before);
                    prefixed_hex(out, rest);
                }
            }
            Helper::Hex { separator } => hex_bytes(
                out,
                scope.bytes(&arguments[0])?.iter().copied().take(count()?),
                separator,
            ),
            Helper::Array => {
                let size = Some(scope.number(&arguments[2])?.bits)
                    .filter(|it| matches!(it, 1 | 2 | 4 | 8))?;
                let elements = scope.bytes(&arguments[0])?.chunks(size as usize).take(count()?);
                let integer = Integer::unsigned(size as u8);
                out.push(b'{');
                joined(
                    out,
                    elements.map_while(|it| integer.read(it, layout.endian)),
                    b",",
                    prefixed_hex,
                );
                out.push(b'}');
            }
            Helper::Bitmask => {
                pointers::bitmask(out, layout, scope.bytes(&arguments[0])?, usize::MAX)
            }
            Helper::CpuList => {
                pointers::bit_list(out, layout, scope.bytes(&arguments[0])?, usize::MAX)
            }
        }
        Some(())
    }
}
