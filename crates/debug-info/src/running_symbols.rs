//! The running kernel's symbols. The kernel takes 30 to 100 ms to list them, longer than all else
//! in a typical report. So a thread of its own starts reading at once, and a copy is kept.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::mpsc::channel;

use heatline_base::cache::{self, Draft};
use heatline_base::parallel;

use crate::Kallsyms;

pub struct RunningSymbols {
    /// Tells when a copy has gone out of date.
    generation: Option<u64>,
    list: LazyLock<Kallsyms, Box<dyn FnOnce() -> Kallsyms + Send>>,
}

impl RunningSymbols {
    /// A copy in the folder `copies` is right for the kernel and its modules, but not for BPF.
    pub fn start_reading(copies: Option<&Path>) -> RunningSymbols {
        RunningSymbols::of_machine(Path::new("/"), copies)
    }

    fn of_machine(root: &Path, copies: Option<&Path>) -> RunningSymbols {
        let generation = generation(root);
        let copy = copies.zip(generation).map(|(folder, it)| folder.join(format!("{it:016x}")));
        let source = root.join("proc/kallsyms");
        let read = move || match copy.as_ref().and_then(|copy| File::open(copy).ok()) {
            Some(kept) => Kallsyms::parse(pieces(kept).map_while(Result::ok)),
            None => read_and_keep(&source, copy.as_deref()),
        };
        RunningSymbols { generation, list: LazyLock::new(Box::new(parallel::ahead(read))) }
    }

    /// Whether the same modules are still loaded.
    pub fn is_current(&self) -> bool {
        self.generation == generation(Path::new("/"))
    }

    pub fn wait(&self) -> &Kallsyms {
        &self.list
    }
}

/// One thread does nothing but read, since all else waits for it.
fn read_and_keep(source: &Path, copy: Option<&Path>) -> Kallsyms {
    let (sender, text) = channel();
    let read = move || pieces(File::open(source).ok()?).try_for_each(|it| sender.send(it).ok());
    let parse = || {
        let mut copy = copy.and_then(|path| Copy::begin(path).ok());
        let list = Kallsyms::parse(text.into_iter().map_while(|piece| {
            let is_copied = |copy: &Copy| piece.as_ref().is_ok_and(|it| copy.add(it).is_ok());
            copy = copy.take().filter(is_copied);
            piece.ok()
        }));
        // A reader without the right to see addresses gets none, and may gain that right.
        copy.filter(|_| !list.core.is_empty()).map(Copy::keep);
        list
    };
    parallel::join(read, parse).1
}

/// Each piece holds whole lines.
fn pieces(file: File) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    const PIECE: u64 = 1 << 16;
    let mut file = BufReader::new(file);
    let mut next = move || {
        let mut piece = Vec::with_capacity(PIECE as usize + 1024);
        (&mut file).take(PIECE).read_to_end(&mut piece)?;
        file.read_until(b'\n', &mut piece)?;
        Ok((!piece.is_empty()).then_some(piece))
    };
    std::iter::from_fn(move || next().transpose())
}

/// Changes with each boot, and whenever a module is loaded or removed. A rebuilt module often has
/// the same size and address as before, but sysfs gives its folder a new number.
fn generation(root: &Path) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    fs::read(root.join("proc/sys/kernel/random/boot_id")).ok()?.hash(&mut hasher);
    // A kernel that cannot load modules has no list of them.
    let modules = fs::read_to_string(root.join("proc/modules")).unwrap_or_default();
    for name in modules.lines().filter_map(|line| line.split(' ').next()) {
        (name, root.join("sys/module").join(name).metadata().ok()?.ino()).hash(&mut hasher);
    }
    Some(hasher.finish())
}

struct Copy<'a> {
    path: &'a Path,
    folder: &'a Path,
    draft: Draft,
    file: File,
}

impl<'a> Copy<'a> {
    fn begin(path: &'a Path) -> io::Result<Copy<'a>> {
        let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
        let draft = Draft::in_cache(folder)?;
        Ok(Copy { path, folder, file: File::create(draft.path())?, draft })
    }

    fn add(&self, piece: &[u8]) -> io::Result<()> {
        (&self.file).write_all(piece)
    }

    /// It replaces those of earlier generations.
    fn keep(self) -> io::Result<()> {
        let earlier = cache::children(self.folder).filter(|it| it.is_file());
        earlier.for_each(|earlier| _ = cache::remove(self.folder, &earlier));
        self.draft.keep(self.path)
    }
}

#[cfg(test)]
mod tests {
    use heatline_base::FileAddress;

    use super::*;

    #[test]
    fn a_copy_answers_until_the_kernel_or_a_module_changes() {
        let root = tempfile::tempdir().unwrap();
        let (root, copies) = (root.path(), root.path().join("copies"));
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        };
        let name_when_listed_as = |line: &str| {
            write("proc/kallsyms", line);
            let symbols = RunningSymbols::of_machine(root, Some(&copies));
            let symbol = symbols.wait().core.containing(FileAddress(0x10));
            symbol.map(|it| String::from_utf8_lossy(it.name).into_owned()).unwrap_or_default()
        };
        write("proc/sys/kernel/random/boot_id", "one");
        write("proc/modules", "driver 4096 0 - Live 0x20\n");
        write("sys/module/driver/refcnt", "0");

        assert_eq!(name_when_listed_as("00 T withheld"), "");
        assert_eq!(name_when_listed_as("10 T first"), "first");
        write("proc/modules", "driver 4096 1 - Live 0x20\n");
        assert_eq!(name_when_listed_as("10 T unread"), "first");
        fs::rename(root.join("sys/module/driver"), root.join("removed")).unwrap();
        write("sys/module/driver/refcnt", "0");
        assert_eq!(name_when_listed_as("10 T reloaded"), "reloaded");
        write("proc/sys/kernel/random/boot_id", "two");
        assert_eq!(name_when_listed_as("10 T rebooted"), "rebooted");
        assert_eq!(cache::children(&copies).count(), 1);
    }
}
