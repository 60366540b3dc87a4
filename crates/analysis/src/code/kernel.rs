//! The kernel's code: from a vmlinux, a saved kallsyms, or the running kernel.

use std::path::Path;
use std::sync::Arc;

use heatline_base::{FileAddress, FileOffset, RuntimeAddress};
use heatline_debug_info::host::{self, RunningSymbols};
use heatline_debug_info::locate::Missing;
use heatline_debug_info::{Kallsyms, Symbol, SymbolTable};
use heatline_perf_data::{Feature, PerfData};
use heatline_profile::{Anchor, Module};

use super::binary::{ElfCode, Lookup, locate};
use super::search::{Beside, search_paths};
use super::{Code, Found, Problem, Provenance};
use crate::Error;
use crate::db::{Db, config};
use crate::files::{self, File};
use crate::recording::Origin;

const NO_SYMBOLS: &str =
    "the recording is not from this boot; pass --kallsyms or -k with the recorded kernel's";

/// Starts reading the running kernel's symbols if the header suggests that they will be needed.
pub(crate) fn prefetch_symbols(db: &dyn Db, data: &PerfData) {
    let config = config(db);
    let samples_kernel = data.events.iter().any(|event| !event.attr.excludes_kernel());
    let is_local = data.features.string(Feature::OS_RELEASE) == host::kernel_release();
    let is_given = config.vmlinux.is_some() || config.kallsyms.is_some();
    if samples_kernel && is_local && !is_given && !config.skips_running_kernel {
        running_symbols(db);
    }
}

fn running_symbols(db: &dyn Db) -> Arc<RunningSymbols> {
    let config = config(db);
    let mut known = db.shared().running_kernel.lock().unwrap_or_else(|poison| poison.into_inner());
    known.take_if(|symbols| config.is_long_lived && !symbols.is_current());
    let read = || Arc::new(RunningSymbols::start_reading(config.kernel_symbols.as_deref()));
    known.get_or_insert_with(read).clone()
}

/// Whether all that a recording says of its machine fits this one since it last started. The
/// address of the kernel is checked too, once its symbols have been read.
pub(super) fn is_this_boot(origin: &Origin) -> bool {
    let machine = &origin.machine;
    let same_build = |id| host::kernel_build_id().is_some_and(|running| running.matches(id));
    (machine.kernel_build_id.is_some()
        || machine.kernel_release.is_some()
        || machine.kernel_anchor.is_some())
        && machine.kernel_build_id.as_ref().is_none_or(same_build)
        && (machine.kernel_release.is_none() || machine.kernel_release == host::kernel_release())
        && (machine.host_name.is_none() || machine.host_name == host::name())
        && (origin.written.is_none() || origin.written >= host::boot_time())
}

pub(super) fn core(
    db: &dyn Db,
    module: &Module,
    anchor: Option<&Anchor>,
    origin: &Origin,
) -> Found {
    let Some(anchor) = anchor else {
        return Found::nothing(
            "the recorder could not see where the kernel was loaded; record as root",
        );
    };
    let given = config(db).vmlinux.clone();
    let lookup = given
        .clone()
        .map_or(Lookup::Vmlinux { release: origin.machine.kernel_release.clone() }, Lookup::Given);
    let refusal = match locate(db, lookup, module, origin) {
        Ok(image) => {
            match image.debug_file().unwrap_or(image.binary()).symbol_address(&anchor.symbol) {
                Some(linked) => {
                    let code =
                        ElfCode::shifted(image, linked.0.wrapping_sub(anchor.address.0), origin);
                    if origin.kernel_symbols.as_ref().is_none_or(|it| it.agree_with(&code)) {
                        return Found::code(code);
                    }
                    given
                        .map(|path| format!("{} is not the kernel that was traced", path.display()))
                }
                None => Some(format!(
                    "{} has no symbol {}",
                    image.binary().path().display(),
                    anchor.symbol
                )),
            }
        }
        Err(Missing::NotFound) => given.map(|path| format!("{} was not found", path.display())),
        Err(missing) => given.map(|_| missing.to_string()),
    };
    let found = from_list(db, origin, None);
    let refusal = refusal.map(|message| Problem { message, is_refusal: true });
    Found { problem: refusal.or(found.problem), ..found }
}

pub(super) fn module(
    db: &dyn Db,
    module: &Module,
    start: RuntimeAddress,
    origin: &Origin,
) -> Found {
    let release = origin.machine.kernel_release.clone();
    let lookup = Lookup::KernelModule { path: module.path.clone().into(), release };
    let is_checkable =
        module.build_id.is_some() || config(db).symfs.is_some() || is_this_boot(origin);
    if is_checkable
        && let Ok(image) = locate(db, lookup, module, origin)
        && image.binary().is_laid_out_as_loaded()
    {
        return Found::code(ElfCode::shifted(image, start.0.wrapping_neg(), origin));
    }
    from_list(db, origin, Some(module.name().trim_matches(['[', ']']).to_owned()))
}

fn from_list(db: &dyn Db, origin: &Origin, module: Option<String>) -> Found {
    let saved = |path: &Path| saved_list(db, files::file(db, path)).clone();
    let cached = || {
        let id = origin.machine.kernel_build_id.as_ref()?;
        let mut paths = search_paths(db, &Beside::of(origin)).cached(id, &["kallsyms"]);
        paths.find_map(|path| saved(&path).ok())
    };
    let list = match &config(db).kallsyms {
        Some(path) => match saved(path) {
            Ok(list) => List::Saved(list),
            Err(message) => return Found::refusal(message),
        },
        None if let Some(own) = &origin.kernel_symbols => List::Saved(own.list.clone()),
        None if config(db).skips_running_kernel => {
            return Found::nothing("no code or types; pass -k with a vmlinux that has debug info");
        }
        None if is_this_boot(origin) => List::Running(running_symbols(db)),
        None => match cached() {
            Some(list) => List::Saved(list),
            None => return Found::nothing(NO_SYMBOLS),
        },
    };
    Found::code(ListedCode { list, module, anchor: origin.machine.kernel_anchor.clone() })
}

/// A list of symbols as the kernel prints it, however the user has saved it.
pub(crate) fn saved_text(db: &dyn Db, path: &Path) -> crate::Result<String> {
    let _ = files::file(db, path).stamp(db);
    let bytes = heatline_base::read_file(path).map_err(|error| Error::in_file(path, error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace('\r', "\n"))
}

#[salsa::tracked(no_eq)]
fn saved_list(db: &dyn Db, file: File) -> Result<Arc<Kallsyms>, String> {
    let path = file.path(db);
    let list = Kallsyms::parse([saved_text(db, path).map_err(|error| error.to_string())?]);
    match list.core.is_empty() && list.modules.is_empty() {
        true => Err(format!("{} lists no addresses; copy /proc/kallsyms as root", path.display())),
        false => Ok(Arc::new(list)),
    }
}

enum List {
    Running(Arc<RunningSymbols>),
    Saved(Arc<Kallsyms>),
}

/// Names without code. The list is not waited for until a name is asked for.
struct ListedCode {
    list: List,
    module: Option<String>,
    anchor: Option<Anchor>,
}

impl ListedCode {
    fn list(&self) -> &Kallsyms {
        match &self.list {
            List::Running(symbols) => symbols.wait(),
            List::Saved(list) => list,
        }
    }

    fn table(&self) -> Option<&SymbolTable> {
        match &self.module {
            None => Some(&self.list().core),
            Some(name) => self.list().modules.get(name),
        }
    }
}

impl Code for ListedCode {
    fn address_of(&self, offset: FileOffset) -> Option<FileAddress> {
        let shift = self.anchor.as_ref().and_then(|anchor| {
            Some(self.list().anchor(&anchor.symbol)?.0.wrapping_sub(anchor.address.0))
        });
        // The core moves as a whole from boot to boot, but modules are placed anew.
        let fits = match self.list {
            List::Running(_) => shift == Some(0),
            List::Saved(_) => self.module.is_none() || shift.is_none_or(|shift| shift == 0),
        };
        fits.then(|| FileAddress(offset.0) + shift.unwrap_or(0))
    }

    fn symbol_at(&self, address: FileAddress) -> Option<Symbol<'_>> {
        self.table()?.containing(address)
    }

    fn symbols(&self) -> Box<dyn Iterator<Item = Symbol<'_>> + '_> {
        Box::new(self.table().into_iter().flat_map(SymbolTable::iter))
    }

    fn provenance(&self) -> Provenance<'_> {
        Provenance::Kallsyms
    }
}
