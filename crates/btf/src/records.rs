//! Each record as it is stored, in bpftool's raw text or its JSON.

use std::io;

use heatline_base::digits::Number;

use crate::text::Text;
use crate::{Btf, Int, Kind, Part, Sink, Type, TypeId};

/// Appends a name as a JSON string.
pub type Quote = fn(&mut Vec<u8>, &str) -> io::Result<()>;

pub fn raw(parts: &[Part], sink: Sink) -> io::Result<()> {
    let mut text = Text::default();
    for part in parts {
        if let Some(id) = part.id {
            text.put("# BTF id ").number(id).put("\n");
        }
        text = Writer::<false> { text, btf: part.btf, quote: None }.part(part, sink, &mut true)?;
    }
    text.flush(sink)
}

pub fn json(parts: &[Part], quote: Quote, sink: Sink) -> io::Result<()> {
    let (mut text, mut is_first) = (Text::default(), true);
    text.put("{\"types\":[");
    for part in parts {
        let quote = part.btf.tables().any(needs_escapes).then_some(quote);
        text = Writer::<true> { text, btf: part.btf, quote }.part(part, sink, &mut is_first)?;
    }
    text.put("]}\n").flush(sink)
}

fn needs_escapes(btf: &Btf) -> bool {
    let is_odd = |it: u8| (it != 0) & (it.wrapping_sub(b' ') >= 95) | (it == b'"') | (it == b'\\');
    // Without an early exit, this compiles to vector instructions.
    btf.own_strings().bytes().fold(false, |any, byte| any | is_odd(byte))
}

/// What goes before the value of a key, in one piece.
macro_rules! key {
    ($name:literal) => {
        if JSON { concat!(",\"", $name, "\":") } else { concat!(" ", $name, "=") }
    };
}

/// The two forms have the same keys in the same order.
struct Writer<'a, const JSON: bool> {
    text: Text,
    btf: &'a Btf,
    /// `None` where names go out as they are.
    quote: Option<Quote>,
}

impl<const JSON: bool> Writer<'_, JSON> {
    fn part(mut self, part: &Part, sink: Sink, is_first: &mut bool) -> io::Result<Text> {
        let all = if part.chosen.is_none() { part.btf.own_ids() } else { 0..0 };
        for id in all.map(TypeId).chain(part.chosen.unwrap_or_default().iter().copied()) {
            let ty = part.btf.type_at(id);
            if JSON {
                if !std::mem::take(is_first) {
                    self.text.put(",");
                }
                self.number("{\"id\":", id.0);
                part.id.inspect(|&table| _ = self.number(key!("btf_id"), table));
                self.word(key!("kind"), ty.kind().label()).text.put(key!("name"));
            } else {
                self.number("[", id.0).text.put("] ").put(ty.kind().label()).put(" ");
            }
            self.name(ty.name_offset()).details(ty);
            self.text.put(if JSON { "}" } else { "\n" }).spill(sink)?;
        }
        Ok(self.text)
    }

    #[inline]
    fn details(&mut self, ty: Type) {
        let (size, target) = (ty.raw_size(), ty.target_id().0);
        let linkage = || ty.linkage().unwrap_or("(unknown)");
        if let Some(int) = ty.int() {
            let encoding = match int.encoding {
                0 => "(none)",
                Int::SIGNED => "SIGNED",
                Int::CHAR => "CHAR",
                Int::BOOL => "BOOL",
                _ => "UNKN",
            };
            self.number(key!("size"), size).number(key!("bits_offset"), int.bit_offset);
            self.number(key!("nr_bits"), int.bits).word(key!("encoding"), encoding);
        } else if let Some(array) = ty.array() {
            self.number(key!("type_id"), array.element.0)
                .number(key!("index_type_id"), array.index.0);
            self.number(key!("nr_elems"), array.length);
        }
        match ty.kind() {
            Kind::Void | Kind::Unknown | Kind::Int | Kind::Array => self,
            Kind::Struct | Kind::Union => self.members(ty),
            Kind::Enum | Kind::Enum64 => self.enumerators(ty),
            Kind::Section => self.placements(ty),
            Kind::Prototype => self.number(key!("ret_type_id"), target).list(
                key!("params"),
                ty.rows(true),
                |this, [name, ty]| {
                    this.row_name(name).number(key!("type_id"), ty);
                },
            ),
            Kind::Forward => {
                self.word(key!("fwd_kind"), if ty.flag() { "union" } else { "struct" })
            }
            Kind::Float => self.number(key!("size"), size),
            Kind::Function => self.number(key!("type_id"), target).word(key!("linkage"), linkage()),
            Kind::Variable => {
                self.number(key!("type_id"), target).text.put(if JSON { "" } else { "," });
                self.word(key!("linkage"), linkage())
            }
            Kind::DeclTag => self
                .number(key!("type_id"), target)
                .number(key!("component_idx"), ty.tagged_component()),
            _ => self.number(key!("type_id"), target),
        };
    }

    fn members(&mut self, ty: Type) -> &mut Self {
        self.number(key!("size"), ty.raw_size()).list(
            key!("members"),
            ty.rows(true),
            |this, [name, member, place]| {
                let (bit_offset, bits) = ty.unpack_place(place);
                this.row_name(name).number(key!("type_id"), member);
                this.number(key!("bits_offset"), bit_offset);
                if bits != 0 {
                    this.number(key!("bitfield_size"), bits);
                }
            },
        )
    }

    fn enumerators(&mut self, ty: Type) -> &mut Self {
        self.word(key!("encoding"), if ty.flag() { "SIGNED" } else { "UNSIGNED" });
        self.number(key!("size"), ty.raw_size()).list(
            key!("values"),
            ty.constants(),
            |this, (name, value)| {
                this.row_name(name).text.put(key!("val"));
                // bpftool's JSON sign-extends even an unsigned 32-bit value.
                let is_widened = JSON && ty.kind() == Kind::Enum;
                let value = if is_widened { value as i32 as u64 } else { value };
                this.text.enumerator_value(ty, value, !JSON);
            },
        )
    }

    fn placements(&mut self, ty: Type) -> &mut Self {
        self.number(key!("size"), ty.raw_size()).list(key!("vars"), ty.placements(), |this, it| {
            this.text.put(if JSON { "\"type_id\":" } else { "type_id=" }).number(it.variable.0);
            this.number(key!("offset"), it.offset).number(key!("size"), it.size);
            if !JSON {
                let variable = ty.btf().type_at(it.variable);
                this.text.put(" (").put(variable.kind().label()).put(" ");
                this.name(variable.name_offset()).text.put(")");
            }
        })
    }

    #[inline(always)]
    fn list<T>(
        &mut self,
        key: &str,
        rows: impl ExactSizeIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.number(key!("vlen"), rows.len());
        if JSON {
            self.text.put(key).put("[");
        }
        for (index, row) in rows.enumerate() {
            match (JSON, index) {
                (false, _) => self.text.put("\n\t"),
                (true, 0) => self.text.put("{"),
                (true, _) => self.text.put(",{"),
            };
            write(self, row);
            self.text.put(if JSON { "}" } else { "" });
        }
        self.text.put(if JSON { "]" } else { "" });
        self
    }

    #[inline(always)]
    fn number(&mut self, key: &str, number: impl Number) -> &mut Self {
        self.text.put(key).number(number);
        self
    }

    #[inline(always)]
    fn word(&mut self, key: &str, word: &str) -> &mut Self {
        let quote = if JSON { "\"" } else { "" };
        self.text.put(key).put(quote).put(word).put(quote);
        self
    }

    #[inline(always)]
    fn row_name(&mut self, offset: u32) -> &mut Self {
        self.text.put(if JSON { "\"name\":" } else { "" });
        self.name(offset)
    }

    #[inline(always)]
    fn name(&mut self, offset: u32) -> &mut Self {
        if let Some(quote) = self.quote
            && let name = self.btf.string(offset)
            && !name.is_empty()
        {
            quote(&mut self.text.0, name).expect("writing to memory cannot fail");
            return self;
        }
        let mark = if JSON { "\"" } else { "'" };
        let start = self.text.put(mark).0.len();
        if self.text.string(self.btf, offset).0.len() == start {
            self.text.put("(anon)");
        }
        self.text.put(mark);
        self
    }
}

impl Text {
    /// `as_literal` adds C's suffix to a 64-bit value.
    #[inline]
    pub(crate) fn enumerator_value(&mut self, ty: Type, value: u64, as_literal: bool) -> &mut Self {
        match ty.flag() {
            true => self.number(value as i64),
            false => self.number(value),
        };
        if as_literal && ty.kind() == Kind::Enum64 {
            self.put(if ty.flag() { "LL" } else { "ULL" });
        }
        self
    }
}
