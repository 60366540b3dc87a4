//! Debug info that is spread over more files: dwz's supplement, `.dwo` files and a `.dwp`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gimli::{DwoId, Section, SectionId};
use heatline_base::{BuildId, Bytes, Cursor, Memo, map_file};

use crate::dwarf::{Dwarf, Reader, reader, sections};
use crate::info_section::InfoSection;
use crate::locate::{suffixes, under};
use crate::{DebugInfo, Elf};

type Unit<'a> = gimli::Unit<Reader<'a>>;

#[derive(Default)]
pub(crate) struct Companions {
    /// What dwz moved out of several debug files, because they shared it.
    pub(crate) supplement: Option<InfoSection>,
    /// Every `.dwp` that may be the binary's. Each unit is checked by its id.
    pub(crate) packages: Vec<Elf>,
    /// The first of them that had a unit which was needed.
    used_package: OnceLock<usize>,
    pub(crate) symfs: Option<PathBuf>,
    /// Where `.dwo` files may have moved to.
    pub(crate) folders: Vec<PathBuf>,
    /// There can be thousands of `.dwo` files, so each is opened on first use.
    objects: Memo<DwoId, Object>,
}

struct Object {
    id: DwoId,
    built: PathBuf,
    found: Option<Elf>,
}

/// What a `.dwo` is called in a cache, where files of one name from several folders would clash.
fn cached_name(id: DwoId) -> String {
    format!("{:016x}.dwo", id.0)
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

    /// The names that this `.dwo` is to have in a cache, one for each of its units.
    pub(crate) fn cached_names(&self) -> Vec<String> {
        let dwarf = sections(self, SectionId::dwo_name);
        units(&dwarf).filter_map(|unit| unit.dwo_id).map(cached_name).collect()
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
    pub(crate) fn split_unit<'a>(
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
    pub fn missing_objects(&self) -> Vec<&Path> {
        let missing = self.companions.objects.values().filter(|object| object.found.is_none());
        let mut missing: Vec<_> = missing.map(|object| &*object.built).collect();
        missing.sort();
        missing
    }

    /// The `.dwo` files that have been read so far, each with the name that it is to have in a cache.
    pub fn objects(&self) -> impl Iterator<Item = (String, &Elf)> {
        let objects = self.companions.objects.values();
        objects.filter_map(|object| Some((cached_name(object.id), object.found.as_ref()?)))
    }

    /// The `.dwp`, once a unit has been read from it.
    pub fn package(&self) -> Option<&Elf> {
        self.companions.packages.get(*self.companions.used_package.get()?)
    }

    /// The dwz file.
    pub fn supplement(&self) -> Option<&Elf> {
        Some(&self.companions.supplement.as_ref()?.elf)
    }

    fn find_split<'a>(
        &'a self,
        parent: &Dwarf<'a>,
        id: DwoId,
        build_folder: Option<Reader<'a>>,
        name: Option<Reader<'a>>,
    ) -> Option<(Dwarf<'a>, Unit<'a>)> {
        let packaged = |(index, package)| {
            let load = |id: SectionId| Ok(reader(package, id.dwo_name().unwrap_or_default()));
            let empty = parent.debug_info.reader().range(0..0);
            let package = gimli::DwarfPackage::load::<_, gimli::Error>(load, empty).ok()?;
            let found = with_unit(package.find_cu(id, parent).ok()??, id)?;
            self.companions.used_package.get_or_init(|| index);
            Some(found)
        };
        self.companions.packages.iter().enumerate().find_map(packaged).or_else(|| {
            let path = |text: Reader<'a>| Path::new(OsStr::from_bytes(text.slice()));
            let built = build_folder.map_or(Path::new(""), path).join(path(name?));
            let mut dwarf = sections(self.object(id, &built)?, SectionId::dwo_name);
            dwarf.make_dwo(parent);
            with_unit(dwarf, id)
        })
    }

    fn object(&self, id: DwoId, built: &Path) -> Option<&Elf> {
        let Companions { objects, symfs, folders, .. } = &self.companions;
        let open = || {
            let in_symfs = symfs.iter().map(|root| under(root, built));
            let moved = folders.iter().flat_map(|folder| suffixes(built).map(|it| folder.join(it)));
            let cached = folders.iter().map(|folder| folder.join(cached_name(id)));
            // A copy, since the next build may rewrite the file while it is in use.
            let read = |path: &Path| Some(Bytes::copy_from_slice(&map_file(path).ok()?));
            let found = (in_symfs.chain([built.to_owned()]).chain(moved).chain(cached))
                .filter_map(|path| Elf::parse(&path, read(&path)?).ok())
                .find(|elf| with_unit(sections(elf, SectionId::dwo_name), id).is_some());
            Object { id, built: built.to_owned(), found }
        };
        objects.get_or_init(id, open).found.as_ref()
    }
}

/// A `.dwo` from another build has another id, and its offsets would lead to wrong names.
fn with_unit(dwarf: Dwarf<'_>, id: DwoId) -> Option<(Dwarf<'_>, Unit<'_>)> {
    let unit = units(&dwarf).find(|unit| unit.dwo_id == Some(id))?;
    Some((dwarf, unit))
}

fn units<'a>(dwarf: &Dwarf<'a>) -> impl Iterator<Item = Unit<'a>> {
    dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok())
}
