//! The bodies of structs, unions and enums. BTF has offsets but no attributes, so packing and
//! padding are worked out to make a compiler arrive at the same offsets.

use std::ops::Range;

use super::declarator::{Speller, Style};
use super::inner;
use crate::{Kind, Type, TypeId};

impl<'a> Speller<'a> {
    pub(super) fn composite(&mut self, ty: Type<'a>, indent: usize) {
        let is_exact = self.style == Style::Compilable;
        let is_exact_struct = is_exact && ty.kind() == Kind::Struct;
        let is_packed = is_exact_struct && self.natural_alignment(ty).is_none();
        self.tag(ty);
        self.text.put(" {");
        let (mut filled, mut follows_bits) = (0, false);
        for member in ty.members() {
            let (member_type, start) = (self.btf.type_at(member.ty), u64::from(member.bit_offset));
            if is_exact && filled < start {
                let align = if is_packed { 1 } else { self.alignment(member_type) };
                self.pad(
                    ty.id(),
                    filled..start,
                    align,
                    follows_bits && member.bits > 0,
                    indent + 1,
                );
            }
            self.new_line(indent + 1);
            self.declare(member.ty, member.name, indent + 1);
            follows_bits = member.bits > 0;
            let width = if follows_bits {
                self.text.put(": ").number(member.bits);
                member.bits.into()
            } else {
                member_type.size().unwrap_or(0).saturating_mul(8)
            };
            filled = start.saturating_add(width);
            self.text.put(";");
        }
        let end = 8 * u64::from(ty.raw_size());
        if is_exact_struct && filled < end {
            let align = self.alignment(ty);
            self.pad(ty.id(), filled..end, align, false, indent + 1);
        }
        if ty.members().len() > 0 || end > 0 {
            self.new_line(indent);
        }
        self.text.put(if is_packed { "} __attribute__((packed))" } else { "}" });
    }

    /// Fills a gap of bits with unnamed bit fields, unless aligning what follows would fill it.
    fn pad(&mut self, owner: TypeId, gap: Range<u64>, align: u8, among_bits: bool, indent: usize) {
        let long = 8 * u64::from(self.btf.pointer_size());
        let units = [("char", 8), ("short", 16), ("int", 32), ("long", long)];
        let widest = units.iter().rfind(|unit| gap.start.next_multiple_of(unit.1) <= gap.end);
        let &(unit, unit_bits) = widest.unwrap_or(&units[0]);
        let mut field = |unit: &str, bits: u64| {
            self.new_line(indent);
            self.text.put(unit).put(": ").number(bits).put(";");
            self.guard.step(owner)
        };
        let mut at = gap.start;
        let boundary = at.next_multiple_of(unit_bits);
        if at < boundary && boundary <= gap.end {
            let is_implied = match gap.end - boundary {
                0 => at.next_multiple_of(8 * u64::from(align)) == boundary,
                // The next field cannot fit before the boundary, so it starts there anyway.
                rest => rest > boundary - at,
            };
            if among_bits || !is_implied {
                field(unit, if among_bits { boundary - at } else { 0 });
            }
            at = boundary;
        }
        while gap.end - at >= unit_bits {
            if !field(unit, unit_bits) {
                return;
            }
            at += unit_bits;
        }
        let rest = gap.end - at;
        if let Some((unit, _)) = units.iter().find(|unit| rest > 0 && unit.1 >= rest) {
            field(unit, rest);
        }
    }

    fn alignment(&mut self, ty: Type<'a>) -> u8 {
        if self.alignments[ty.id().index()] == 0 {
            let word = self.btf.pointer_size();
            self.alignments[ty.id().index()] = match ty.kind() {
                Kind::Pointer => word as u8,
                Kind::Struct | Kind::Union => self.natural_alignment(ty).unwrap_or(1),
                kind if kind.is_qualifier() || matches!(kind, Kind::Typedef | Kind::Array) => {
                    self.alignment(inner(ty))
                }
                _ => ty.raw_size().clamp(1, word) as u8,
            };
        }
        self.alignments[ty.id().index()]
    }

    /// `None` if the members or the size break it, as only packing can.
    fn natural_alignment(&mut self, composite: Type<'a>) -> Option<u8> {
        let mut strictest = 1;
        for (ty, bit_offset, bits) in composite.member_places() {
            let align = self.alignment(self.btf.type_at(ty));
            if bits == 0 && !bit_offset.is_multiple_of(8 * u32::from(align)) {
                return None;
            }
            strictest = strictest.max(align);
        }
        composite.raw_size().is_multiple_of(strictest.into()).then_some(strictest)
    }

    pub(super) fn enumeration(&mut self, ty: Type<'a>, indent: usize) {
        self.tag(ty);
        if ty.enumerators().len() == 0 {
            return;
        }
        self.text.put(" {");
        for enumerator in ty.enumerators() {
            if !self.guard.step(ty.id()) {
                break;
            }
            self.new_line(indent + 1);
            self.enumerator_name(enumerator.name);
            self.text.put(" = ").enumerator_value(ty, enumerator.value, true).put(",");
        }
        self.new_line(indent);
        let is_wide_anyway =
            || ty.kind() == Kind::Enum64 && ty.enumerators().any(|it| it.value >> 32 != 0);
        self.text.put(match ty.raw_size() {
            1 => "} __attribute__((mode(byte)))",
            8 if self.btf.pointer_size() == 8 && !is_wide_anyway() => {
                "} __attribute__((mode(word)))"
            }
            _ => "}",
        });
    }

    #[inline]
    fn new_line(&mut self, indent: usize) {
        const DEEPEST: &str = "\n\t\t\t\t\t\t\t\t\t\t\t\t\t";
        self.text.put(if indent == 1 { "\n\t" } else { &DEEPEST[..DEEPEST.len().min(indent + 1)] });
    }
}
