//! Names such as `memcpy@plt` for the stubs through which shared code is called.

use heatline_base::{Arch, Cursor, FileAddress, FxHashMap};
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use crate::{Binding, Elf, SymbolTable, SymbolTableBuilder};

/// A stub, and the GOT slot that it jumps through.
struct Stub {
    start: FileAddress,
    size: u64,
    slot: u64,
}

/// `symbols` names the resolvers of indirect functions.
pub(crate) fn plt_symbols(elf: &Elf, symbols: &SymbolTable) -> SymbolTable {
    let mut stubs = FxHashMap::default();
    for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
        let (Some(start), Some(code)) = (elf.section_address(name), elf.section(name)) else {
            continue;
        };
        let found = match elf.arch {
            Some(Arch::X86_64) => x86_64_stubs(start, code),
            Some(Arch::X86) => x86_stubs(start, code, elf),
            Some(Arch::Aarch64) => aarch64_stubs(start, code),
            Some(Arch::Arm) => arm_stubs(start, code),
            Some(Arch::S390x) => s390x_stubs(start, code),
            None => Vec::new(),
        };
        stubs.extend(found.into_iter().map(|stub| (stub.slot, stub)));
    }

    let mut table = SymbolTableBuilder::default();
    let file = elf.object();
    let imports = file.dynamic_symbol_table();
    let relocations = (!stubs.is_empty()).then(|| file.dynamic_relocations()).flatten();
    for (slot, relocation) in relocations.into_iter().flatten() {
        let Some(stub) = stubs.get(&slot) else { continue };
        let name = match (relocation.target(), &imports) {
            (RelocationTarget::Symbol(index), Some(imports)) => {
                imports.symbol_by_index(index).and_then(|symbol| symbol.name_bytes()).ok()
            }
            _ => symbols.containing(FileAddress(relocation.addend() as u64)).map(|it| it.name),
        };
        if let Some(name) = name {
            table.add(
                &[name, b"@plt"].concat(),
                stub.start..stub.start + stub.size,
                Binding::Global,
            );
        }
    }
    for (slot, resolver) in static_relocations(elf) {
        if let Some((stub, symbol)) = stubs.get(&slot).zip(symbols.containing(resolver)) {
            table.add(
                &[symbol.name, b"@plt"].concat(),
                stub.start..stub.start + stub.size,
                Binding::Global,
            );
        }
    }
    // The code before the first stub calls the dynamic linker.
    if let Some((start, code)) = elf.section_address(".plt").zip(elf.section(".plt")) {
        table.add_unsized(b".plt", start, start + code.len() as u64, Binding::Local);
    }
    table.build()
}

/// A static program has stubs only for indirect functions. Gives each slot and its resolver.
fn static_relocations(elf: &Elf) -> impl Iterator<Item = (u64, FileAddress)> {
    let is_static = elf.is_64_bit && !elf.has_section(".dynsym");
    let table =
        [".rela.plt", ".rela.iplt", ".rela.dyn"].into_iter().find_map(|name| elf.section(name));
    let mut table = Cursor::new(table.filter(|_| is_static).map_or(&[], |bytes| bytes), elf.endian);
    std::iter::from_fn(move || {
        let (slot, _kind, resolver) = (table.u64()?, table.u64()?, table.u64()?);
        Some((slot, FileAddress(resolver)))
    })
}

/// Each `[endbr] [bnd] jmp *operand` at a multiple of 8, as (start, size, ModRM, operand, end of
/// the jump).
fn x86_jumps(
    start: FileAddress,
    code: &[u8],
) -> impl Iterator<Item = (FileAddress, u64, u8, i64, u64)> {
    let jump_at = move |offset: usize| {
        let entry = code.get(offset..)?;
        let jump = match entry {
            [0xf3, 0x0f, 0x1e, _, rest @ ..] => rest,
            _ => entry,
        };
        let [0xff, modrm @ (0x25 | 0xa3), a, b, c, d, rest @ ..] =
            jump.strip_prefix(&[0xf2]).unwrap_or(jump)
        else {
            return None;
        };
        let end = start + (code.len() - rest.len()) as u64;
        Some((*modrm, i64::from(i32::from_le_bytes([*a, *b, *c, *d])), end.0))
    };
    (0..code.len()).step_by(8).filter_map(move |offset| {
        let (modrm, operand, end) = jump_at(offset)?;
        let is_short = jump_at(offset + 8).is_some() || offset + 8 == code.len();
        Some((start + offset as u64, if is_short { 8 } else { 16 }, modrm, operand, end))
    })
}

fn x86_64_stubs(start: FileAddress, code: &[u8]) -> Vec<Stub> {
    x86_jumps(start, code)
        .map(|(start, size, _, operand, end)| Stub {
            start,
            size,
            slot: end.wrapping_add_signed(operand),
        })
        .collect()
}

/// Position-independent stubs address their slot from `%ebx`, which points at the GOT.
fn x86_stubs(start: FileAddress, code: &[u8], elf: &Elf) -> Vec<Stub> {
    let got = elf.section_address(".got.plt").or(elf.section_address(".got")).unwrap_or_default();
    x86_jumps(start, code)
        .map(|(start, size, modrm, operand, _)| {
            let base = if modrm == 0xa3 { got.0 } else { 0 };
            Stub { start, size, slot: base.wrapping_add_signed(operand) & 0xffff_ffff }
        })
        .collect()
}

fn words(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// `[bti c]; adrp x16, page; ldr x17, [x16, offset]; …`
fn aarch64_stubs(start: FileAddress, code: &[u8]) -> Vec<Stub> {
    const BTI_C: u32 = 0xd503_245f;
    let words = words(code);
    let stub_at = |(index, pair): (usize, &[u32])| {
        let (adrp, ldr) = (pair[0], pair[1]);
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let here = (start + 4 * index as u64).0;
        let pages = i64::from(((adrp >> 3 & 0x1f_fffc | adrp >> 29 & 3) << 11).cast_signed() >> 11);
        let slot =
            (here & !0xfff).wrapping_add_signed(pages << 12) | u64::from(ldr >> 10 & 0x1ff) << 3;
        let landing_pad = if index > 0 && words[index - 1] == BTI_C { 4 } else { 0 };
        Some(Stub {
            start: FileAddress(here.wrapping_sub(landing_pad)),
            size: 16 + landing_pad,
            slot,
        })
    };
    words.windows(2).enumerate().filter_map(stub_at).collect()
}

/// `[bx pc, in Thumb]; add ip, pc, #high; add ip, ip, #middle; ldr pc, [ip, #low]!`
fn arm_stubs(start: FileAddress, code: &[u8]) -> Vec<Stub> {
    const BX_PC: u16 = 0x4778;
    let words = words(code);
    let immediate = |word: u32| (word & 0xff).rotate_right(word >> 7 & 0x1e);
    let stub_at = |(index, stub): (usize, &[u32])| {
        if [stub[0] >> 12, stub[1] >> 12, stub[2] >> 12] != [0xe28fc, 0xe28cc, 0xe5bcf] {
            return None;
        }
        let start = start + 4 * index as u64;
        let distance =
            immediate(stub[0]).wrapping_add(immediate(stub[1])).wrapping_add(stub[2] & 0xfff);
        let slot = (start + 8 + distance.into()).0 & 0xffff_ffff;
        let thumb_entry = if index > 0 && words[index - 1] as u16 == BX_PC { 4 } else { 0 };
        Some(Stub {
            start: FileAddress(start.0.wrapping_sub(thumb_entry)),
            size: 12 + thumb_entry,
            slot,
        })
    };
    words.windows(3).enumerate().filter_map(stub_at).collect()
}

/// `larl %r1, slot; …`
fn s390x_stubs(start: FileAddress, code: &[u8]) -> Vec<Stub> {
    let stub_at = |(index, stub): (usize, &[u8; 32])| {
        let [0xc0, 0x10, a, b, c, d, ..] = *stub else { return None };
        let start = start + 32 * index as u64;
        let distance = 2 * i64::from(i32::from_be_bytes([a, b, c, d]));
        Some(Stub { start, size: 32, slot: start.0.wrapping_add_signed(distance) })
    };
    code.as_chunks().0.iter().enumerate().filter_map(stub_at).collect()
}
