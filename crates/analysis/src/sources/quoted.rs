//! Source lines that the code itself carries, as BPF programs do.

use std::collections::BTreeMap;
use std::sync::Arc;

use heatline_base::{FxHashMap, Id};

use super::{SourceFile, SourceText};
use crate::code::Code;

/// By number, those lines of a file that gave rise to code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quotation(BTreeMap<u32, Arc<str>>);

impl Quotation {
    /// Whether `text` has each of the lines in its place. That is better evidence than any date.
    pub(super) fn fits(&self, text: &SourceText) -> bool {
        // A quotation may be cut short, and has `?` for a byte that is not UTF-8.
        fn essence(line: &str) -> impl Iterator<Item = u8> {
            line.bytes().filter(|&byte| byte.is_ascii_graphic() && byte != b'?').take(256)
        }
        let is_there = |(&number, quoted): (&u32, &Arc<str>)| {
            text.line(number).is_some_and(|line| essence(line).eq(essence(quoted)))
        };
        self.0.iter().all(is_there)
    }

    /// With the other lines blank.
    pub(super) fn text(&self) -> SourceText {
        let (mut text, mut written) = (String::new(), 0);
        for (&number, line) in &self.0 {
            text.extend(std::iter::repeat_n('\n', (number - 1 - written) as usize));
            text.extend(line.split(['\r', '\n']).chain(["\n"]));
            written = number;
        }
        text.into()
    }
}

/// Gives each file what `codes` quote of it. `paths` and `renumbered` are as for [`super::locate`].
pub(crate) fn add_quotations<'a>(
    files: &mut [SourceFile],
    paths: impl Iterator<Item = &'a str>,
    renumbered: &[Id<SourceFile>],
    codes: impl Iterator<Item = &'a dyn Code>,
) {
    let functions = codes.filter_map(Code::bpf_program).flat_map(|program| &program.functions);
    let mut lines = functions.flat_map(|function| &function.lines).peekable();
    if lines.peek().is_none() {
        return;
    }
    let by_path: FxHashMap<_, _> = paths.zip(renumbered).collect();
    // A compiler that cannot open a file quotes nothing.
    for line in lines.filter(|line| line.number > 0 && !line.text.is_empty()) {
        if let Some(file) = by_path.get(&*line.file) {
            let Quotation(known) = files[file.index()].quoted.get_or_insert_default();
            known.entry(line.number).or_insert_with(|| line.text.clone());
        }
    }
}
