//! A jitdump's line tables, including the two ways in which V8's depart from the format.

use std::sync::Arc;

use heatline_base::{Cursor, FxHashMap};

/// How many bytes of a script's name Node 20 loses.
const OVERWRITTEN: usize = 16;

pub(super) struct Row {
    /// From the start of the function.
    pub(super) offset: u64,
    pub(super) file: Option<Arc<str>>,
    pub(super) line: u32,
}

pub(super) struct Tables<'a> {
    /// V8 states each address as it would be in a file made by an old `perf inject`, where the
    /// code follows an ELF header. Zero for other compilers.
    bias: u64,
    function_names: Vec<&'a [u8]>,
    files: FxHashMap<&'a [u8], Option<Arc<str>>>,
}

impl<'a> Tables<'a> {
    pub(super) fn new(bias: u64, function_names: Vec<&'a [u8]>) -> Self {
        Tables { bias, function_names, files: FxHashMap::default() }
    }

    /// The rows of the table of a function of `size` bytes, in order.
    pub(super) fn rows(
        &mut self,
        mut table: Cursor<'a>,
        name: &[u8],
        size: u64,
    ) -> Option<Vec<Row>> {
        const SAME_FILE: &[u8] = b"\xff";
        let (start, count) = (table.u64()?.wrapping_add(self.bias), table.u64()?);
        let (mut rows, mut last_name) = (Vec::<Row>::new(), &[][..]);
        for _ in 0..count {
            let (address, line, _column) = (table.u64()?, table.u32()?, table.u32()?);
            let mut file_name = { table }.c_string()?;
            let is_row = |at| {
                let address = table.at(at as u64).and_then(|mut next| next.u64());
                address.is_some_and(|address| address.wrapping_sub(start) <= size)
            };
            // What overwrites a name can look like a short one, but no row or end follows that.
            let end = file_name.len() + 1;
            let is_whole = || end > OVERWRITTEN || is_row(end) || table.rest().len() <= end + 8;
            if self.bias > 0 && !(is_text(file_name) && is_whole()) {
                let next = memchr::memchr_iter(0, table.rest()).find(|&end| is_row(end + 1));
                file_name = table.rest().get(..next.unwrap_or(last_name.len()))?;
            }
            table = table.at(file_name.len() as u64 + 1)?;
            let file = match file_name {
                SAME_FILE => rows.last()?.file.clone(),
                _ => self.file(file_name, name),
            };
            rows.push(Row { offset: address.saturating_sub(start), file, line });
            last_name = file_name;
        }
        rows.sort_by_key(|row| row.offset);
        Some(rows)
    }

    fn file(&mut self, stated: &'a [u8], function: &[u8]) -> Option<Arc<str>> {
        if is_text(stated) {
            return self.files.entry(stated).or_insert_with(|| Some(path(stated))).clone();
        }
        script_like(stated, function).map(path).or_else(|| {
            let only_one = || {
                let mut scripts =
                    self.function_names.iter().filter_map(|it| script_like(stated, it));
                scripts.next().filter(|&first| scripts.all(|other| other == first)).map(path)
            };
            self.files.entry(stated).or_insert_with(only_one).clone()
        })
    }
}

fn is_text(name: &[u8]) -> bool {
    str::from_utf8(name).is_ok_and(|name| !name.is_empty() && !name.contains(char::is_control))
}

/// The V8 in Node 20 writes a script's name from memory that it has freed, so the allocator's own
/// data replaces its start. Its length and its end survive, and functions are named
/// `NAME SCRIPT:LINE:COLUMN`. This gives the function's script if it fits what is left.
fn script_like<'a>(damaged: &[u8], function: &'a [u8]) -> Option<&'a [u8]> {
    let before_line = function.rsplitn(3, |&byte| byte == b':').nth(2)?;
    let (name, script) = before_line.split_at(before_line.len().checked_sub(damaged.len())?);
    (name.ends_with(b" ") && script.get(OVERWRITTEN..) == damaged.get(OVERWRITTEN..))
        .then_some(script)
}

/// Node names an ES module by its URL.
fn path(name: &[u8]) -> Arc<str> {
    match name.strip_prefix(b"file://") {
        Some(url) => percent_encoding::percent_decode(url).decode_utf8_lossy().into(),
        None => String::from_utf8_lossy(name).into(),
    }
}

#[cfg(test)]
mod tests {
    use heatline_base::Endian;

    use super::*;

    #[test]
    fn node_20s_damaged_names_are_restored() {
        let (own, inlined) =
            (&b"JS:*get sum /srv/my shop/cart.js:1:17"[..], b"JS:~tax /srv/shop/lib/taxes.js:4:2");
        let mut table = [0x1000_u64, 4].map(u64::to_le_bytes).concat();
        let scripts = [
            "/srv/my shop/cart.js",
            "/srv/shop/lib/taxes.js",
            "/srv/nobody/knows/this.js",
            "/srv/nobody/knows/this.js",
        ];
        // The first of these reads as the name `lw`.
        let pointers = [0x5500_776c, 0x2a837, 0x2a837, 0x5500_776c];
        for ((script, pointer), row) in scripts.into_iter().zip(pointers).zip(0_u64..) {
            table.extend(
                [0x1040 + 8 * row, 10 + row, pointer, u64::MAX].map(u64::to_le_bytes).concat(),
            );
            table.extend(script[16..].bytes().chain([0]));
        }
        let mut tables = Tables::new(0x40, vec![own, inlined]);
        let rows = tables.rows(Cursor::new(&table, Endian::Little), own, 0x20).unwrap();
        let rows: Vec<_> = rows.iter().map(|it| (it.offset, it.file.as_deref(), it.line)).collect();
        assert_eq!(
            rows,
            [(0, Some(scripts[0]), 10), (8, Some(scripts[1]), 11), (16, None, 12), (24, None, 13)]
        );
    }
}
