//! The kernel's own list of symbols, as `/proc/kallsyms` prints it.

use heatline_base::{FileAddress, FxHashMap};

use crate::{Binding, SymbolTable, SymbolTableBuilder};

/// Code symbols at the addresses of one boot.
#[derive(Debug, Default)]
pub struct Kallsyms {
    pub core: SymbolTable,
    /// By module name, with `_` for `-`.
    pub modules: FxHashMap<String, SymbolTable>,
    anchors: FxHashMap<String, FileAddress>,
}

impl Kallsyms {
    /// Each piece holds whole lines.
    pub fn parse(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Kallsyms {
        // The list gives no sizes. This much is allowed to a symbol with nothing after it.
        const SIZE_LIMIT: u64 = 1 << 16;
        // Room that stays untouched costs nothing, and growing would copy megabytes.
        let mut core = SymbolTableBuilder::with_capacity(1 << 18);
        let mut modules = FxHashMap::<String, SymbolTableBuilder>::default();
        let mut anchors = FxHashMap::default();
        for piece in pieces {
            for line in lines(piece.as_ref()).filter_map(Line::parse) {
                if let b"_text" | b"_stext" = line.name {
                    anchors.insert(String::from_utf8_lossy(line.name).into_owned(), line.address);
                }
                let table = match line.module {
                    None => &mut core,
                    Some(name) => modules.entry(String::from_utf8_lossy(name).into()).or_default(),
                };
                let limit = FileAddress(line.address.0.saturating_add(SIZE_LIMIT));
                // Of several names for one address, perf shows the last.
                table.remove_last_at(line.address);
                table.add_unsized(line.name, line.address, limit, line.binding);
            }
        }
        let modules = modules.into_iter().map(|(name, table)| (name, table.build())).collect();
        Kallsyms { core: core.build(), modules, anchors }
    }

    /// The address of `_text` or `_stext`, by which recordings say where the kernel was loaded.
    pub fn anchor(&self, name: &str) -> Option<FileAddress> {
        self.anchors.get(name).copied()
    }
}

/// `ADDRESS TYPE NAME [MODULE]`
struct Line<'a> {
    address: FileAddress,
    binding: Binding,
    name: &'a [u8],
    module: Option<&'a [u8]>,
}

impl<'a> Line<'a> {
    /// `None` for data, and for the zero addresses that an unprivileged reader gets.
    fn parse(text: &'a [u8]) -> Option<Line<'a>> {
        let text = text.trim_ascii();
        let (digits, rest) = text.split_at(memchr::memchr2(b' ', b'\t', text)?);
        let hex = |address: u64, &digit: &u8| {
            Some(address << 4 | u64::from(char::from(digit).to_digit(16)?))
        };
        let address = digits.iter().try_fold(0, hex).filter(|&address| address != 0)?;
        let (binding, rest) = match rest.trim_ascii_start().split_first()? {
            (b'T', rest) => (Binding::Global, rest.trim_ascii_start()),
            (b't', rest) => (Binding::Local, rest.trim_ascii_start()),
            (b'W' | b'w', rest) => (Binding::Weak, rest.trim_ascii_start()),
            _ => return None,
        };
        let (name, module) = match rest.strip_suffix(b"]").and_then(|it| memchr::memrchr(b'[', it))
        {
            Some(at) => (rest[..at].trim_ascii_end(), Some(&rest[at + 1..rest.len() - 1])),
            None => (rest, None),
        };
        (*name.first()? != b'$').then_some(Line {
            address: FileAddress(address),
            binding,
            name,
            module,
        })
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}
