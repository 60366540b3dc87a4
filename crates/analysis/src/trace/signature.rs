//! Which registers hold each parameter of a function, and in what shape.

use std::ops::Range;
use std::sync::Arc;

use heatline_base::Endian;
use heatline_base::digits::Snippet;
use heatline_btf::{Int, Kind, Type};
use heatline_trace_dat::{Integer, Layout, Symbols};

use super::errno::errors;
use super::value::{Member, Names, Shape, Value};

#[derive(Debug)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    pub is_variadic: bool,
    /// `None` for `void`.
    pub(super) result: Option<Parameter>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    /// What goes before its value in a list of arguments.
    pub(super) label: Snippet<32>,
    /// With the registers that hold it, unless it is passed in some other way.
    place: Option<(Shape, Range<usize>)>,
    layout: Layout,
}

impl Parameter {
    #[inline(always)]
    pub(super) fn value<'a>(&'a self, registers: &'a [u64], symbols: &'a Symbols) -> Value<'a> {
        let Some((shape, range)) = &self.place else { return Value::Unknown };
        let (own, word_bits) = (registers.get(range.clone()), 8 * self.layout.word);
        let bits = match (own, self.layout.endian) {
            (Some(&[only]), _) => only.into(),
            (Some(&[low, high]), Endian::Little) | (Some(&[high, low]), Endian::Big) => {
                u128::from(high) << word_bits | u128::from(low)
            }
            (Some(_), _) => 0,
            (None, _) => return Value::Unknown,
        };
        shape.value(own.unwrap_or_default(), bits, symbols)
    }

    pub(super) fn names(&self) -> Option<&Names> {
        self.place.as_ref()?.0.names()
    }
}

/// How an architecture passes what is larger than a register.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    X86_64,
    Aarch64,
    RiscV,
    S390,
    Arm,
    X86,
    Other,
}

pub(super) struct Convention {
    family: Family,
    layout: Layout,
    errors: Arc<Names>,
}

impl Convention {
    /// `machine` is as `uname -m` prints it.
    pub(super) fn new(machine: &str, layout: Layout) -> Convention {
        let family = match machine {
            "x86_64" => Family::X86_64,
            "aarch64" | "aarch64_be" => Family::Aarch64,
            "riscv64" | "loongarch64" => Family::RiscV,
            "s390x" => Family::S390,
            "i386" | "i486" | "i586" | "i686" => Family::X86,
            _ if machine.starts_with("arm") => Family::Arm,
            _ => Family::Other,
        };
        Convention { family, layout, errors: Arc::new(Names::new(errors(machine))) }
    }

    pub(super) fn signature(&self, prototype: Type<'_>) -> Signature {
        let result = prototype.target().resolved();
        let in_memory = self.returns_in_memory(result);
        // The next free register, or `None` once that cannot be known.
        let mut next = in_memory.map(|it| usize::from(it && self.family != Family::Aarch64));
        let declared = || {
            prototype.parameters().map(|it| (it.name, prototype.btf().type_at(it.ty).resolved()))
        };
        let parameter = |(index, (name, ty)): (usize, (&str, Type<'_>))| {
            let name = if name.is_empty() { format!("arg{}", index + 1) } else { name.to_owned() };
            Parameter {
                label: Snippet::new(format!("{}{name}=", if index > 0 { ", " } else { "" })),
                name,
                place: self.allot(ty, &mut next).and_then(|range| Some((self.shape(ty)?, range))),
                layout: self.layout,
            }
        };
        Signature {
            parameters: declared()
                .filter(|it| it.1.kind() != Kind::Void)
                .enumerate()
                .map(parameter)
                .collect(),
            is_variadic: declared().any(|it| it.1.kind() == Kind::Void),
            result: (result.kind() != Kind::Void).then(|| {
                let is_captured = in_memory == Some(false) && self.words(result) == Some(1);
                let shape = self.shape(result).filter(|_| is_captured).map(|it| self.fallible(it));
                Parameter {
                    name: "ret".into(),
                    label: Snippet::default(),
                    place: shape.map(|it| (it, 0..1)),
                    layout: self.layout,
                }
            }),
        }
    }

    fn words(&self, ty: Type<'_>) -> Option<usize> {
        match ty.kind() {
            Kind::Pointer => Some(1),
            Kind::Float => None,
            _ => usize::try_from(ty.size()?.div_ceil(self.layout.word.into())).ok(),
        }
    }

    /// Whether the caller passes the address of room for the result.
    fn returns_in_memory(&self, result: Type<'_>) -> Option<bool> {
        match self.family {
            _ if !result.kind().is_composite() => Some(false),
            Family::X86_64 | Family::Aarch64 | Family::RiscV | Family::X86 => {
                Some(self.words(result)? > 2)
            }
            Family::Arm => Some(self.words(result)? > 1),
            Family::S390 => Some(true),
            Family::Other => None,
        }
    }

    /// Takes the registers of the next parameter. `None` if its value is in none of them.
    fn allot(&self, ty: Type<'_>, next: &mut Option<usize>) -> Option<Range<usize>> {
        let (first, words) = (next.take()?, self.words(ty)?);
        let is_scalar = !ty.kind().is_composite();
        let (first, taken, holds_value) = match self.family {
            _ if is_scalar && words == 1 => (first, 1, true),
            // What does not fit goes on the stack whole, and later parameters get the registers.
            Family::X86_64 if words > 2 || first + words > 6 => (first, 0, false),
            Family::Aarch64 | Family::RiscV if words > 2 => (first, 1, false),
            Family::Aarch64 | Family::Arm if is_scalar => (first.next_multiple_of(2), words, true),
            Family::X86_64 | Family::Aarch64 | Family::RiscV => (first, words, true),
            Family::S390 => (first, 1, matches!(ty.size()?, 1 | 2 | 4 | 8)),
            Family::Arm | Family::X86 if words == 1 => (first, 1, true),
            Family::X86 if is_scalar && first + words <= 3 => (first, words, true),
            Family::Arm | Family::X86 | Family::Other => return None,
        };
        *next = Some(first + taken);
        holds_value.then_some(first..first + taken)
    }

    fn shape(&self, ty: Type<'_>) -> Option<Shape> {
        let word = Integer::unsigned(self.layout.word);
        let integer = || {
            let size = ty.size().filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
            Some(Integer { size: size as u8, is_signed: ty.is_signed() })
        };
        Some(match ty.kind() {
            Kind::Pointer if ty.target().resolved().kind() == Kind::Prototype => {
                Shape::FunctionPointer(word)
            }
            Kind::Pointer => Shape::Pointer(word),
            Kind::Int if ty.int()?.encoding & Int::BOOL != 0 || ty.name() == "_Bool" => Shape::Bool,
            Kind::Int => Shape::Integer(integer()?),
            Kind::Enum | Kind::Enum64 => {
                let integer = integer()?;
                let names = ty.enumerators().map(|it| (integer.value(it.value), it.name));
                Shape::Enum(integer, Arc::new(Names::new(names)))
            }
            Kind::Struct | Kind::Union => {
                let mut members = Vec::new();
                if self.layout.endian == Endian::Little {
                    self.flatten(ty, "", 0, &mut 64, &mut members);
                }
                Shape::Struct(members)
            }
            _ => return None,
        })
    }

    /// `budget` bounds the work on unions of unions.
    fn flatten(
        &self,
        ty: Type<'_>,
        path: &str,
        base: u32,
        budget: &mut u32,
        into: &mut Vec<Member>,
    ) {
        for member in ty.members() {
            let Some(rest) = budget.checked_sub(1) else { return };
            *budget = rest;
            let (inner, bit_offset) =
                (ty.btf().type_at(member.ty).resolved(), base.saturating_add(member.bit_offset));
            let dot = if path.is_empty() || member.name.is_empty() { "" } else { "." };
            let path = format!("{path}{dot}{}", member.name);
            let bits = if member.bits > 0 {
                member.bits
            } else {
                8 * inner.size().unwrap_or(0).min(16) as u32
            };
            if inner.kind().is_composite() {
                self.flatten(inner, &path, bit_offset, budget, into);
            } else if let (1..=64, ..128, Some(shape)) = (bits, bit_offset, self.shape(inner)) {
                into.push(Member { path, bit_offset, bits, shape });
            }
        }
    }

    /// The kernel returns errors as negative numbers, in pointers, and in addresses kept as longs.
    fn fallible(&self, shape: Shape) -> Shape {
        match shape {
            Shape::Integer(it) if !it.is_signed && it.size != self.layout.word => shape,
            Shape::Integer(_) | Shape::Pointer(_) => {
                Shape::Fallible(shape.into(), self.errors.clone())
            }
            _ => shape,
        }
    }
}
