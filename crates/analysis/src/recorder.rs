//! What a recorder needs to know: how a program's stacks can be walked, and what was run last.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use heatline_base::{Arch, cache};
use heatline_debug_info::Symbol;
use heatline_disasm::{Flow, Syntax};

use crate::code::{Code, ElfCode, given_image};
use crate::recording::recorded;
use crate::{Database, Result, Selection, real_path};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// Nearly all of its functions that make calls link their frames.
    pub keeps_frame_pointers: bool,
    /// Rust's frames are large, so its stacks need a longer copy.
    pub is_rust: bool,
}

impl Database {
    pub fn has_samples(&self, selection: &Selection) -> Result<bool> {
        Ok(!recorded(self, selection.view(self).source(self).recordings(self))?
            .profile
            .costs
            .is_empty())
    }

    /// `None` for a script, or anything else that is no ELF file.
    pub fn program(&self, path: &Path) -> Option<Program> {
        const MOST_EXAMINED: usize = 400;
        let image = given_image(self, path).ok()?;
        let code: &dyn Code = &ElfCode::new(image.clone());
        let symbols: Vec<Symbol<'_>> =
            code.symbols().filter(|it| !it.name.ends_with(b".cold")).collect();
        let is_rust = symbols.iter().any(|it| it.name.ends_with(b"rust_eh_personality"));
        // Start-up code and Rust's standard library are built apart, and say nothing of the program.
        let is_precompiled = |name: &[u8]| {
            let crates = [
                "3std",
                "4core",
                "5alloc",
                "5gimli",
                "9addr2line",
                "14rustc_demangle",
                "11miniz_oxide",
            ];
            matches!(name, b"_start" | b"_init" | b"__do_global_dtors_aux")
                || is_rust
                    && crates.iter().any(|it| memchr::memmem::find(name, it.as_bytes()).is_some())
        };
        let own: Vec<_> = symbols.iter().filter(|it| !is_precompiled(it.name)).collect();
        let mut disassembler =
            code.disassembler(Syntax::Att).filter(|_| code.arch() == Some(Arch::X86_64));
        let mut links_frame = |symbol: &Symbol<'_>| {
            const MOVE_RSP_TO_RBP: &[u8] = &[0x48, 0x89, 0xe5];
            let body = code.body(*symbol, disassembler.as_deref_mut()?)?;
            let first_call =
                body.instructions().iter().position(|it| matches!(it.flow, Flow::Call(_)))?;
            let mut prologue = body.instructions()[..first_call]
                .iter()
                .filter_map(|it| code.bytes_from(it.address));
            Some(prologue.any(|bytes| bytes.starts_with(MOVE_RSP_TO_RBP)))
        };
        let examined: Vec<bool> = own
            .iter()
            .step_by(own.len() / MOST_EXAMINED + 1)
            .filter_map(|it| links_frame(it))
            .collect();
        let linked = examined.iter().filter(|&&links| links).count();
        Some(Program {
            keeps_frame_pointers: image.binary().is_go()
                || linked > 1 && linked * 10 >= examined.len() * 9,
            is_rust,
        })
    }
}

/// How `heatline record` made a recording. It is kept in the user's cache and not read from the
/// recording, which may be a stranger's and could name any command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub folder: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Recipe {
    pub fn of(recording: &Path) -> Option<Recipe> {
        let (key, path) = Recipe::place(recording)?;
        let bytes = fs::read(path).ok()?;
        let mut fields = bytes.split(|&byte| byte == 0).map(OsStr::from_bytes);
        fields.next().filter(|&it| it == key)?;
        Some(Recipe {
            folder: fields.next()?.into(),
            arguments: fields.map(OsString::from).collect(),
        })
    }

    pub fn save(&self, recording: &Path) -> io::Result<()> {
        let (key, path) = Recipe::place(recording).ok_or(io::ErrorKind::NotFound)?;
        let fields = [key.as_os_str(), self.folder.as_os_str()]
            .into_iter()
            .chain(self.arguments.iter().map(OsString::as_os_str));
        let bytes = fields.map(OsStr::as_bytes).collect::<Vec<_>>().join(&0);
        cache::write(path.parent().unwrap_or(&path), &path, &bytes, None)
    }

    /// The recording's one true path, and the file that holds its recipe.
    fn place(recording: &Path) -> Option<(PathBuf, PathBuf)> {
        let key = real_path(&std::path::absolute(recording).ok()?);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&key);
        Some((key, cache::home()?.join(format!("heatline/recipes/{hash:016x}"))))
    }
}
