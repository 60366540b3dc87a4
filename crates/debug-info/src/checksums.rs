//! The MD5 digests of source files, which clang puts in DWARF 5 line tables.

use gimli::{DebugLineOffset, SectionId};
use heatline_base::FxHashSet;

use crate::DebugInfo;

/// The digests of the compiled files, and those files' names without their folders.
#[derive(Default)]
pub struct Checksums {
    names: FxHashSet<Box<[u8]>>,
    digests: FxHashSet<[u8; 16]>,
}

impl Checksums {
    pub fn cover(&self, file_name: &[u8]) -> bool {
        self.names.contains(file_name)
    }

    pub fn contain(&self, digest: &[u8; 16]) -> bool {
        self.digests.contains(digest)
    }

    pub(crate) fn read(info: &DebugInfo) -> Checksums {
        // gcc writes none. Start-up files from it may still come before clang's own.
        const MOST_WITHOUT: usize = 16;
        let dwarf =
            info.dwarf(&[SectionId::DebugLine, SectionId::DebugLineStr, SectionId::DebugStr]);
        let (mut checksums, mut offset) = (Checksums::default(), 0);
        let address_size = if info.elf.is_64_bit { 8 } else { 4 };
        for tables in 0.. {
            let table = dwarf.debug_line.program(DebugLineOffset(offset), address_size, None, None);
            let is_hopeless = tables == MOST_WITHOUT && checksums.names.is_empty();
            let (Ok(table), false) = (table, is_hopeless) else { break };
            let header = table.header();
            offset += usize::from(header.format().initial_length_size()) + header.unit_length();
            for file in header.file_names().iter().filter(|_| header.file_has_md5()) {
                if checksums.digests.insert(*file.md5())
                    && let Ok(path) = dwarf.attr_line_string(file.path_name())
                {
                    checksums
                        .names
                        .extend(path.slice().rsplit(|&byte| byte == b'/').next().map(Box::from));
                }
            }
        }
        checksums
    }
}
