//! The BTF in a file of any kind, on its base.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::{Bytes, Cursor, Endian};
use heatline_btf::{Btf, is_btf, is_split};
use heatline_debug_info::{Elf, unpack_file};
use heatline_perf_data::Features;

use crate::db::Db;
use crate::files::{self, File};
use crate::recording::{contents, open_perf_data};
use crate::{Error, Result};

pub(crate) struct BtfFile {
    /// Never empty. Only a perf.data has several, and ids for them.
    pub(crate) tables: Vec<(Option<u32>, Arc<Btf>)>,
    pub(crate) ext: Option<Bytes>,
}

/// Split BTF goes on `base`, else on its own distilled base, else on the kernel beside it.
#[salsa::tracked(no_eq, returns(as_ref))]
pub(crate) fn btf_file(db: &dyn Db, file: File, base: Option<File>) -> Result<BtfFile> {
    let path = file.path(db);
    let stored = match stored(db, file)? {
        Contents::One(stored) => stored,
        Contents::Many(tables) => return Ok(BtfFile { tables, ext: None }),
    };
    let in_file = |error| Error::in_file(path, error);
    let on_base = |base: File| {
        let btf = stored.on(standalone(db, base)?.clone());
        let base = base.path(db).display();
        btf.map_err(|error| Error::in_file(path, format!("{error} (the base is {base})")))
    };
    let btf = match (base, &stored.distilled) {
        _ if !is_split(&stored.btf) => Btf::parse(stored.btf.clone()).map_err(in_file)?,
        (Some(base), _) => on_base(base)?,
        (None, Some(distilled)) => stored.on_distilled(distilled).map_err(in_file)?,
        (None, None) => on_base(kernel_beside(db, path).ok_or_else(|| {
            Error::in_file(
                path,
                format!(
                    "{}; pass --base with its kernel's vmlinux, vmlinuz or /sys/kernel/btf/vmlinux",
                    heatline_btf::Error::NeedsBase
                ),
            )
        })?)?,
    };
    Ok(BtfFile { tables: vec![(None, stored.finish(btf))], ext: stored.ext })
}

/// The BTF of a file that needs no base, such as a kernel.
#[salsa::tracked(no_eq, returns(as_ref))]
pub(crate) fn standalone(db: &dyn Db, file: File) -> Result<Arc<Btf>> {
    let path = file.path(db);
    let Contents::One(stored) = stored(db, file)? else {
        return Err(Error::in_file(path, "a perf.data holds no kernel's BTF"));
    };
    Ok(stored.finish(Btf::parse(stored.btf.clone()).map_err(|it| Error::in_file(path, it))?))
}

pub(crate) fn is_for_module(db: &dyn Db, file: File) -> Result<bool> {
    Ok(matches!(stored(db, file)?, Contents::One(stored) if is_split(&stored.btf)))
}

/// A module's BTF, on that of a kernel which may be no file of its own.
pub(crate) fn on_kernel(db: &dyn Db, file: File, kernel: Arc<Btf>) -> Result<Btf> {
    match stored(db, file)? {
        Contents::One(stored) => stored.on(kernel).map_err(|it| Error::in_file(file.path(db), it)),
        Contents::Many(_) => {
            Err(Error::in_file(file.path(db), "a perf.data holds no module's BTF"))
        }
    }
}

/// Each BTF object of a recording. They are copied, so that the file need not stay mapped.
pub(crate) fn recorded_objects(features: &Features) -> Result<Vec<(u32, Result<Arc<Btf>>)>> {
    let objects = features.btf_objects().ok_or(Error("its section of BTF is truncated".into()))?;
    let parse = |(id, bytes)| {
        let btf = Btf::parse(Bytes::copy_from_slice(bytes));
        (id, btf.map(Arc::new).map_err(|error| Error(format!("BTF id {id}: {error}"))))
    };
    Ok(objects.into_iter().map(parse).collect())
}

enum Contents {
    One(Stored),
    Many(Vec<(Option<u32>, Arc<Btf>)>),
}

#[derive(Default)]
struct Stored {
    btf: Bytes,
    distilled: Option<Bytes>,
    ext: Option<Bytes>,
    pointer_size: Option<u32>,
}

impl Stored {
    fn on(&self, kernel: Arc<Btf>) -> std::result::Result<Btf, heatline_btf::Error> {
        match &self.distilled {
            Some(distilled) => self.on_distilled(distilled)?.rebased(kernel),
            None => Btf::parse_split(self.btf.clone(), kernel),
        }
    }

    fn on_distilled(&self, distilled: &Bytes) -> std::result::Result<Btf, heatline_btf::Error> {
        Btf::parse_split(self.btf.clone(), Arc::new(Btf::parse(distilled.clone())?))
    }

    fn finish(&self, btf: Btf) -> Arc<Btf> {
        Arc::new(self.pointer_size.into_iter().fold(btf, Btf::with_pointer_size))
    }
}

fn stored(db: &dyn Db, file: File) -> Result<Contents> {
    let path = file.path(db);
    let fail = |cause: &str| Error::in_file(path, cause);
    if file.stamp(db).is_some_and(|stamp| stamp.is_folder) {
        return in_perf_data(db, file);
    }
    let bytes = contents(db, file)?;
    // Distributions compress their modules and their kernels.
    let payload = boot_image_payload(&bytes);
    let unpacked = unpack_file(payload.unwrap_or(&bytes)).transpose();
    let unpacked = unpacked.map_err(|error| Error::in_file(path, error))?;
    if payload.is_some() && unpacked.is_none() {
        return Err(fail(
            "the kernel is not packed with gzip, xz, zstd or bzip2; run extract-vmlinux on it",
        ));
    }
    let bytes = unpacked.map_or(bytes, Bytes::from);
    Ok(Contents::One(match &bytes[..] {
        _ if is_btf(&bytes) => Stored { btf: bytes, ..Stored::default() },
        [0x7f, b'E', b'L', b'F', ..] => {
            let elf = Elf::parse(path, bytes).map_err(|error| Error::in_file(path, error))?;
            let section = |name| elf.section(name).cloned();
            Stored {
                btf: section(".BTF").ok_or_else(|| {
                    fail("it has no .BTF section; compile BPF with -g, or add one with pahole -J")
                })?,
                distilled: section(".BTF.base"),
                ext: section(".BTF.ext"),
                pointer_size: Some(if elf.is_64_bit { 8 } else { 4 }),
            }
        }
        [b'P', b'E', b'R', b'F', ..] | [b'2', b'E', b'L', b'I', ..] => {
            return in_perf_data(db, file);
        }
        _ if bytes.starts_with(heatline_trace_dat::MAGIC) => {
            let trace = heatline_trace_dat::TraceDat::parse(&bytes)
                .map_err(|it| Error::in_file(path, it))?;
            let btf = trace.btf.ok_or_else(|| {
                fail("the trace holds no BTF; trace-cmd 3.4 saves it in files of version 7")
            })?;
            let btf = btf.unpack().ok_or_else(|| fail("the trace's BTF section is damaged"))?;
            Stored { btf, ..Stored::default() }
        }
        [] => return Err(fail("the file is empty")),
        _ => return Err(fail("not BTF, an ELF file, a perf.data or a trace.dat")),
    }))
}

/// The compressed vmlinux in an x86 `vmlinuz`, as the header of the boot protocol places it.
fn boot_image_payload(image: &[u8]) -> Option<&[u8]> {
    const SECTOR: u64 = 512;
    let at = |offset| Cursor::new(image, Endian::Little).at(offset);
    at(0x202)?.bytes(4).filter(|magic| magic == b"HdrS")?;
    let (setup_sectors, offset, length) = (at(0x1f1)?.u8()?, at(0x248)?.u32()?, at(0x24c)?.u32()?);
    let start = SECTOR * (1 + u64::from(setup_sectors)) + u64::from(offset);
    let payload = at(start)?.bytes(length.into())?;
    // It ends with the unpacked size, which only gzip counts as its own.
    if payload.starts_with(b"\x1f\x8b") {
        Some(payload)
    } else {
        Some(payload.split_last_chunk::<4>()?.0)
    }
}

fn in_perf_data(db: &dyn Db, file: File) -> Result<Contents> {
    let objects = recorded_objects(&open_perf_data(db, file)?.features).and_then(|objects| {
        if objects.is_empty() {
            return Err(Error(
                "the recording holds no BTF, as it saw no BPF program with any".into(),
            ));
        }
        objects.into_iter().map(|(id, btf)| Ok((Some(id), btf?))).collect()
    });
    objects.map(Contents::Many).map_err(|error| Error::in_file(file.path(db), error))
}

/// As in `/sys/kernel/btf`, or at the top of the tree that a module was built or installed in.
fn kernel_beside(db: &dyn Db, module: &Path) -> Option<File> {
    let module = std::path::absolute(module).ok()?;
    let levels = if module.file_name()?.to_str()?.contains(".ko") { usize::MAX } else { 1 };
    let names = |folder: &Path| ["vmlinux", "vmlinux.btf", "vmlinuz"].map(|name| folder.join(name));
    let found: PathBuf = (module.ancestors().skip(1).take(levels).flat_map(names))
        .find(|path| *path != module && path.is_file())?;
    Some(files::file(db, &found))
}
