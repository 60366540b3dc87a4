//! Each record as it is stored, in bpftool's raw text or its JSON.

use std::io;

use crate::text::Text;
use crate::{Int, Kind, Part, Sink, Type, TypeId};

pub fn raw(parts: &[Part], sink: Sink) -> io::Result<()> {
    let mut writer = Writer::<false>(Text::default());
    for part in parts {
        if let Some(id) = part.id {
            writer.0.put("# BTF id ").number(id).put("\n");
        }
        writer.part(part, sink, &mut true)?;
    }
    writer.0.flush(sink)
}

pub fn json(parts: &[Part], sink: Sink) -> io::Result<()> {
    let (mut writer, mut is_first) = (Writer::<true>(Text::default()), true);
    writer.0.put("{\"types\":[");
    parts.iter().try_for_each(|part| writer.part(part, sink, &mut is_first))?;
    writer.0.put("]}\n").flush(sink)
}

/// The two forms have the same keys in the same order.
struct Writer<const JSON: bool>(Text);

impl<const JSON: bool> Writer<JSON> {
    fn part(&mut self, part: &Part, sink: Sink, is_first: &mut bool) -> io::Result<()> {
        let all = if part.chosen.is_none() { part.btf.own_ids() } else { 0..0 };
        for id in all.map(TypeId).chain(part.chosen.unwrap_or_default().iter().copied()) {
            let ty = part.btf.type_at(id);
            if JSON {
                self.0.put(if std::mem::take(is_first) { "{\"id\":" } else { ",{\"id\":" });
                self.0.number(id.0);
                part.id.inspect(|&table| _ = self.number("btf_id", table));
                self.word("kind", ty.kind().label()).key("name");
            } else {
                self.0.put("[").number(id.0).put("] ").put(ty.kind().label()).put(" ");
            }
            self.name(ty.name());
            self.details(ty);
            self.0.put(if JSON { "}" } else { "\n" }).spill(sink)?;
        }
        Ok(())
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
            self.number("size", size).number("bits_offset", int.bit_offset);
            self.number("nr_bits", int.bits).word("encoding", encoding);
        } else if let Some(array) = ty.array() {
            self.number("type_id", array.element.0).number("index_type_id", array.index.0);
            self.number("nr_elems", array.length);
        }
        match ty.kind() {
            Kind::Void | Kind::Unknown | Kind::Int | Kind::Array => self,
            Kind::Struct | Kind::Union => self.members(ty),
            Kind::Enum | Kind::Enum64 => self.enumerators(ty),
            Kind::Section => self.placements(ty),
            Kind::Prototype => {
                self.number("ret_type_id", target).list("params", ty.parameters(), |this, it| {
                    this.row_name(it.name).number("type_id", it.ty.0);
                })
            }
            Kind::Forward => self.word("fwd_kind", if ty.flag() { "union" } else { "struct" }),
            Kind::Float => self.number("size", size),
            Kind::Function => self.number("type_id", target).word("linkage", linkage()),
            Kind::Variable => {
                self.number("type_id", target).0.put(if JSON { "" } else { "," });
                self.word("linkage", linkage())
            }
            Kind::DeclTag => {
                self.number("type_id", target).number("component_idx", ty.tagged_component())
            }
            _ => self.number("type_id", target),
        };
    }

    fn members(&mut self, ty: Type) -> &mut Self {
        self.number("size", ty.raw_size()).list("members", ty.members(), |this, member| {
            this.row_name(member.name).number("type_id", member.ty.0);
            this.number("bits_offset", member.bit_offset);
            if member.bits != 0 {
                this.number("bitfield_size", member.bits);
            }
        })
    }

    fn enumerators(&mut self, ty: Type) -> &mut Self {
        self.word("encoding", if ty.flag() { "SIGNED" } else { "UNSIGNED" });
        self.number("size", ty.raw_size()).list("values", ty.enumerators(), |this, it| {
            this.row_name(it.name).key("val");
            // bpftool's JSON sign-extends even an unsigned 32-bit value.
            let is_widened = JSON && ty.kind() == Kind::Enum;
            let value = if is_widened { it.value as i32 as u64 } else { it.value };
            this.0.enumerator_value(ty, value, !JSON);
        })
    }

    fn placements(&mut self, ty: Type) -> &mut Self {
        self.number("size", ty.raw_size()).list("vars", ty.placements(), |this, it| {
            this.0.put(if JSON { "\"type_id\":" } else { "type_id=" }).number(it.variable.0);
            this.number("offset", it.offset).number("size", it.size);
            if !JSON {
                let variable = ty.btf().type_at(it.variable);
                this.0.put(" (").put(variable.kind().label()).put(" ");
                this.name(variable.name()).0.put(")");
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
        self.number("vlen", rows.len());
        if JSON {
            self.key(key).0.put("[");
        }
        for (index, row) in rows.enumerate() {
            match (JSON, index) {
                (false, _) => self.0.put("\n\t"),
                (true, 0) => self.0.put("{"),
                (true, _) => self.0.put(",{"),
            };
            write(self, row);
            self.0.put(if JSON { "}" } else { "" });
        }
        self.0.put(if JSON { "]" } else { "" });
        self
    }

    #[inline(always)]
    fn key(&mut self, key: &str) -> &mut Self {
        let (before, after) = if JSON { (",\"", "\":") } else { (" ", "=") };
        self.0.put(before).put(key).put(after);
        self
    }

    #[inline(always)]
    fn number(&mut self, key: &str, number: impl itoa::Integer) -> &mut Self {
        self.key(key).0.number(number);
        self
    }

    #[inline(always)]
    fn word(&mut self, key: &str, word: &str) -> &mut Self {
        let quote = if JSON { "\"" } else { "" };
        self.key(key).0.put(quote).put(word).put(quote);
        self
    }

    #[inline(always)]
    fn row_name(&mut self, name: &str) -> &mut Self {
        self.0.put(if JSON { "\"name\":" } else { "" });
        self.name(name)
    }

    #[inline(always)]
    fn name(&mut self, name: &str) -> &mut Self {
        let name = if name.is_empty() { "(anon)" } else { name };
        if !JSON {
            self.0.put("'").put(name).put("'");
        } else if name.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
            self.0.put("\"").put(name).put("\"");
        } else {
            self.0.put(&serde_json::Value::from(name).to_string());
        }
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
