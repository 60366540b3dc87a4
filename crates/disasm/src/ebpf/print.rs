//! The text of one instruction.

use super::{Instruction, LOAD_WIDE, LOCAL, helpers};

/// The verifier rewrites calls, so their fields mean something else afterwards.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Compiled,
    Loaded {
        /// The symbol of the program's function with this index.
        local: &'a dyn Fn(i32) -> Option<String>,
        /// The kernel's symbol this far from `__bpf_call_base`.
        kernel: &'a dyn Fn(i32) -> Option<String>,
    },
}

impl Instruction {
    pub fn text(&self, stage: Stage) -> String {
        let text = match self.opcode & 7 {
            0 => self.special_load(),
            1..=3 => self.memory(),
            4 | 7 => self.arithmetic(),
            _ => self.jump(stage),
        };
        text.unwrap_or_else(|| "(unknown)".to_owned())
    }

    fn has_source_register(&self) -> bool {
        self.opcode & 8 != 0
    }

    fn bits(&self) -> u32 {
        [32, 16, 8, 64][usize::from(self.opcode >> 3 & 3)]
    }

    fn arithmetic(&self) -> Option<String> {
        const OPERATORS: [&str; 13] =
            ["+=", "-=", "*=", "/=", "|=", "&=", "<<=", ">>=", "", "%=", "^=", "=", "s>>="];
        let &Instruction { destination: to, source: from, offset, immediate, .. } = self;
        let is_wide = self.opcode & 7 == 7;
        let r = if is_wide { 'r' } else { 'w' };
        let operation = usize::from(self.opcode >> 4);
        let is_move = operation == 0xb && self.has_source_register();
        let sign = if matches!(operation, 0x3 | 0x9) && offset == 1 { "s" } else { "" };
        Some(match (operation, offset) {
            (0x8, _) if self.has_source_register() => return None,
            (0xd, _) if is_wide && self.has_source_register() => return None,
            (0xd, _) if !matches!(immediate, 16 | 32 | 64) => return None,
            (0x8, 0) => format!("{r}{to} = -{r}{to}"),
            (0xd, 0) if is_wide => format!("r{to} = bswap{immediate} r{to}"),
            (0xd, 0) if self.has_source_register() => format!("r{to} = be{immediate} r{to}"),
            (0xd, 0) => format!("r{to} = le{immediate} r{to}"),
            (_, 1) if is_move && is_wide => {
                let (target, origin) = (immediate as u32 >> 16, immediate as u16);
                format!("r{to} = addr_space_cast(r{from}, {target}, {origin})")
            }
            (_, -1) if is_move && is_wide => format!("r{to} = &(void __percpu *)(r{from})"),
            (_, 8 | 16 | 32) if is_move && (is_wide || offset < 32) => {
                format!("{r}{to} = (s{offset}){r}{from}")
            }
            // The offset is what tells newer operations from these.
            _ if offset != 0 && sign.is_empty() => return None,
            _ => {
                let operator = OPERATORS.get(operation)?;
                match self.has_source_register() {
                    true => format!("{r}{to} {sign}{operator} {r}{from}"),
                    false => format!("{r}{to} {sign}{operator} {immediate}"),
                }
            }
        })
    }

    fn memory(&self) -> Option<String> {
        let &Instruction { destination: to, source: from, offset, immediate, .. } = self;
        let bits = self.bits();
        let address = |sign: char, base: u8| format!("({sign}{bits} *)(r{base} {offset:+})");
        let (target, wide) = (address('u', to), if bits == 64 { "64" } else { "" });
        Some(match (self.opcode & 0xe7, immediate) {
            (0x61, _) => format!("r{to} = *{}", address('u', from)),
            (0x81, _) if bits < 64 => format!("r{to} = *{}", address('s', from)),
            (0x62, _) => format!("*{target} = {immediate}"),
            (0xc2, _) => "nospec".to_owned(),
            (0x63, _) => format!("*{target} = r{from}"),
            (0xc3, 0x100) => format!("r{to} = load_acquire({})", address('u', from)),
            (0xc3, 0x110) => format!("store_release({target}, r{from})"),
            (0xc3, _) if bits < 32 => return None,
            (0xc3, 0xe1) => format!("r{from} = atomic{wide}_xchg({target}, r{from})"),
            (0xc3, 0xf1) => format!("r0 = atomic{wide}_cmpxchg({target}, r0, r{from})"),
            (0xc3, _) => {
                let (operator, name) = match immediate & !1 {
                    0x00 => ('+', "add"),
                    0x40 => ('|', "or"),
                    0x50 => ('&', "and"),
                    0xa0 => ('^', "xor"),
                    _ => return None,
                };
                match immediate & 1 {
                    0 => format!("lock *{target} {operator}= r{from}"),
                    _ => format!("r{from} = atomic{wide}_fetch_{name}({target}, r{from})"),
                }
            }
            _ => return None,
        })
    }

    /// Wide constants, and classic BPF's reads from a packet.
    fn special_load(&self) -> Option<String> {
        let &Instruction { destination: to, source, immediate, high, .. } = self;
        let bits = self.bits();
        Some(match (self.opcode, source) {
            (LOAD_WIDE, 1) => format!("r{to} = map[id:{immediate}]"),
            (LOAD_WIDE, 2) => format!("r{to} = map[id:{immediate}][0]+{high}"),
            (LOAD_WIDE, 3) => format!("r{to} = var[btf_id:{immediate}]"),
            (LOAD_WIDE, 4) => format!("r{to} = subprog[{immediate:+}]"),
            (LOAD_WIDE, 5) => format!("r{to} = map[idx:{immediate}]"),
            (LOAD_WIDE, 6) => format!("r{to} = map[idx:{immediate}]+{high}"),
            (LOAD_WIDE, 0) => {
                format!("r{to} = {:#x}", u64::from(high) << 32 | u64::from(immediate as u32))
            }
            (0x20 | 0x28 | 0x30, _) => format!("r0 = *(u{bits} *)skb[{immediate}]"),
            (0x40 | 0x48 | 0x50, _) => format!("r0 = *(u{bits} *)skb[r{source} + {immediate}]"),
            _ => return None,
        })
    }

    fn jump(&self, stage: Stage) -> Option<String> {
        const TESTS: [&str; 14] =
            ["", "==", ">", ">=", "&", "!=", "s>", "s>=", "", "", "<", "<=", "s<", "s<="];
        let &Instruction { destination: left, source: right, offset, immediate, .. } = self;
        Some(match self.opcode {
            0x05 => format!("goto pc{offset:+}"),
            0x06 => format!("gotol pc{immediate:+}"),
            0x0d => format!("gotox r{left}"),
            0x85 => self.call(stage),
            0x8d => format!("callx r{left}"),
            0x95 => "exit".to_owned(),
            0xe5 => format!("may_goto pc{offset:+}"),
            opcode => {
                let test = TESTS.get(usize::from(opcode >> 4)).filter(|test| !test.is_empty())?;
                let r = if opcode & 7 == 5 { 'r' } else { 'w' };
                match self.has_source_register() {
                    true => format!("if {r}{left} {test} {r}{right} goto pc{offset:+}"),
                    false => format!("if {r}{left} {test} {immediate:#x} goto pc{offset:+}"),
                }
            }
        })
    }

    fn call(&self, stage: Stage) -> String {
        let &Instruction { source, offset, immediate, .. } = self;
        let helper = helpers::name(immediate).filter(|_| source == 0);
        let name = match (stage, helper) {
            (_, Some(helper)) => Some(format!("bpf_{helper}")),
            (Stage::Compiled, _) if source == LOCAL => return format!("call pc{immediate:+}"),
            (Stage::Compiled, _) => None,
            (Stage::Loaded { local, .. }, _) if source == LOCAL => {
                let name = local(immediate).map(|name| format!("#{name}"));
                return format!("call pc{offset:+}{}", name.unwrap_or_default());
            }
            (Stage::Loaded { kernel, .. }, _) => kernel(immediate),
        };
        format!("call {}#{immediate}", name.as_deref().unwrap_or("unknown"))
    }
}

#[cfg(test)]
mod tests {
    use super::{Instruction, Stage};

    fn text((opcode, source, offset, immediate): (u8, u8, i16, i32)) -> String {
        Instruction { opcode, destination: 1, source, offset, immediate, high: 0 }
            .text(Stage::Compiled)
    }

    #[test]
    fn a_wide_load_of_an_address_is_no_constant() {
        assert_eq!(text((0x18, 3, 0, 70)), "r1 = var[btf_id:70]");
        assert_eq!(text((0x18, 5, 0, 2)), "r1 = map[idx:2]");
    }

    #[test]
    fn what_rfc_9669_leaves_undefined_is_unknown() {
        let arithmetic = [(0x0f, 2, 1, 0), (0x3f, 2, 2, 0), (0x8f, 2, 0, 0), (0xbc, 2, 32, 0)];
        let swaps = [(0xdf, 0, 0, 16), (0xd4, 0, 0, 8)];
        let memory = [(0x99, 2, 0, 0), (0xd3, 2, 0, 0), (0x18, 7, 0, 0)];
        for fields in [&arithmetic[..], &swaps, &memory].concat() {
            assert_eq!(text(fields), "(unknown)", "{fields:x?}");
        }
    }
}
