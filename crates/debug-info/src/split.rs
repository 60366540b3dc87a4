//! Debug info that is spread over more files: dwz's supplement, `.dwo` files and a `.dwp`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use gimli::{DwoId, Section, SectionId};
use heatline_base::{BuildId, Cursor, FxIndexMap, map_file};

use crate::dwarf::{Dwarf, Reader, headers, reader, sections};
use crate::locate::{suffixes, under};
use crate::{DebugInfo, Elf};

type Unit<'a> = gimli::Unit<Reader<'a>>;

#[derive(Default)]
pub(crate) struct Companions {
    /// What dwz moved out of several debug files, because they shared it.
    pub(crate) supplement: Option<Elf>,
    /// Every `.dwp` that may be the binary's. Each unit is checked by its id.
    pub(crate) packages: Vec<Elf>,
    pub(crate) symfs: Option<PathBuf>,
    /// Where `.dwo` files may have moved to.
    pub(crate) folders: Vec<PathBuf>,
    /// There can be thousands of `.dwo` files, so each is opened on first use, into the next slot.
    pub(crate) objects: OnceLock<Box<[OnceLock<Option<Elf>>]>>,
    pub(crate) slots: Mutex<FxIndexMap<DwoId, PathBuf>>,
    pub(crate) opened: AtomicUsize,
}

/// The file that holds what dwz took out of a debug file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SupplementLink {
    pub path: PathBuf,
    pub id: BuildId,
}

impl Elf {
    pub(crate) fn supplement_link(&self) -> Option<SupplementLink> {
        let gnu = || {
            let mut link = Cursor::new(self.section(".gnu_debugaltlink")?, self.endian);
            Some((link.c_string()?, link.rest()))
        };
        let (path, id) = gnu().or_else(|| self.debug_sup(false))?;
        Some(SupplementLink { path: OsStr::from_bytes(path).into(), id: BuildId::new(id)? })
    }

    /// The build id, or the checksum that stands for it in a DWARF 5 supplement.
    pub(crate) fn identity(&self) -> Option<BuildId> {
        self.build_id.clone().or_else(|| BuildId::new(self.debug_sup(true)?.1))
    }

    /// The path and checksum in `.debug_sup`, which both a supplement and its users have.
    fn debug_sup(&self, of_supplement: bool) -> Option<(&[u8], &[u8])> {
        let mut link = Cursor::new(self.section(".debug_sup")?, self.endian).at(2)?;
        (link.u8()? == u8::from(of_supplement)).then_some(())?;
        let (path, length) = (link.c_string()?, link.u8()?);
        Some((path, link.bytes(length.into())?))
    }
}

impl DebugInfo {
    /// The unit in a `.dwo` or `.dwp` that a skeleton stands for. `None` for an ordinary unit.
    pub fn split_unit<'a>(
        &'a self,
        parent: &Dwarf<'a>,
        skeleton: &Unit<'a>,
    ) -> Option<(Dwarf<'a>, Unit<'a>)> {
        let id = skeleton.dwo_id?;
        let name = skeleton.dwo_name().ok()?.and_then(|it| parent.attr_string(skeleton, it).ok());
        let (dwarf, mut unit) = self.find_split(parent, id, skeleton.comp_dir, name)?;
        unit.copy_relocated_attributes(skeleton);
        Some((dwarf, unit))
    }

    /// The supplement, if one is named and was not found.
    pub fn missing_supplement(&self) -> Option<SupplementLink> {
        self.elf.supplement_link().filter(|_| self.companions.supplement.is_none())
    }

    /// The `.dwo` files that have been needed so far and were not found, or are of another build.
    pub fn missing_objects(&self) -> Vec<PathBuf> {
        let Companions { objects, slots, .. } = &self.companions;
        let slots = slots.lock().unwrap_or_else(|poison| poison.into_inner());
        let mut missing: Vec<_> = (slots.values().zip(objects.get().into_iter().flatten()))
            .filter(|(_, object)| matches!(object.get(), Some(None)))
            .map(|(path, _)| path.clone())
            .collect();
        missing.sort();
        missing
    }

    /// The supplement and the packages that were found, and how many `.dwo` files have been read.
    pub fn companions(&self) -> (impl Iterator<Item = &Path>, usize) {
        let Companions { supplement, packages, opened, .. } = &self.companions;
        (supplement.iter().chain(packages).map(Elf::path), opened.load(Ordering::Relaxed))
    }

    pub(crate) fn find_split<'a>(
        &'a self,
        parent: &Dwarf<'a>,
        id: DwoId,
        build_folder: Option<Reader<'a>>,
        name: Option<Reader<'a>>,
    ) -> Option<(Dwarf<'a>, Unit<'a>)> {
        let packaged = |package| {
            let load = |id: SectionId| Ok(reader(package, id.dwo_name().unwrap_or_default()));
            let empty = parent.debug_info.reader().range(0..0);
            let package = gimli::DwarfPackage::load::<_, gimli::Error>(load, empty).ok()?;
            with_unit(package.find_cu(id, parent).ok()??, id)
        };
        self.companions.packages.iter().find_map(packaged).or_else(|| {
            let path = |text: Reader<'a>| Path::new(OsStr::from_bytes(text.slice()));
            let built = build_folder.map_or(Path::new(""), path).join(path(name?));
            let mut dwarf = sections(self.object(id, &built)?, SectionId::dwo_name);
            dwarf.make_dwo(parent);
            with_unit(dwarf, id)
        })
    }

    fn object(&self, id: DwoId, built: &Path) -> Option<&Elf> {
        let Companions { objects, slots, symfs, folders, opened, .. } = &self.companions;
        let objects = objects
            .get_or_init(|| self.unit_starts(false).iter().map(|_| OnceLock::new()).collect());
        let (slot, _) = slots.lock().ok()?.insert_full(id, built.to_owned());
        let open = || {
            let moved = folders.iter().flat_map(|folder| suffixes(built).map(|it| folder.join(it)));
            let in_symfs = symfs.iter().map(|root| under(root, built));
            let object = (in_symfs.chain([built.to_owned()]).chain(moved))
                .filter_map(|path| Elf::parse(&path, map_file(&path).ok()?).ok())
                .find(|elf| with_unit(sections(elf, SectionId::dwo_name), id).is_some())?;
            opened.fetch_add(1, Ordering::Relaxed);
            Some(object)
        };
        objects.get(slot)?.get_or_init(open).as_ref()
    }
}

/// A `.dwo` from another build has another id, and its offsets would lead to wrong names.
fn with_unit(dwarf: Dwarf<'_>, id: DwoId) -> Option<(Dwarf<'_>, Unit<'_>)> {
    let unit = headers(&dwarf)
        .filter_map(|header| dwarf.unit(header).ok())
        .find(|unit| unit.dwo_id == Some(id))?;
    Some((dwarf, unit))
}
