//! Each sampled binary: its share, what was found for it, and what to do about what was not.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use heatline_base::{Cost, Id};
use heatline_profile::{Module, ModuleKind, Profile};

use super::overview::overview;
use crate::code::{Code, KernelTree, Lack, Provenance};
use crate::db::Db;
use crate::frames::{Detail, FunctionKind, frames};
use crate::loaded::loaded;
use crate::recording::recorded;
use crate::selected::{Selected, selected};
use crate::selection::View;
use crate::tally::Keys;
use crate::{Costs, Database, Overview, Result, Selection};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binaries {
    pub overview: Overview,
    /// By self cost and then total cost, descending.
    pub rows: Vec<BinaryRow>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct BinaryRow {
    pub dso: String,
    /// As recorded.
    pub path: String,
    pub build_id: Option<String>,
    #[serde(flatten)]
    pub costs: Costs,
    /// The part of the self cost that has no function.
    pub unnamed: Cost,
    /// What names its functions: `elf`, `kallsyms`, `perf-map`, `jitdump` or `recording`.
    pub symbols: Option<&'static str>,
    pub lines: bool,
    pub file: Option<String>,
    /// The separate debug file, and those that it refers to.
    pub debug_files: Vec<String>,
    /// How many `.dwo` files were read.
    pub dwo_files: usize,
    /// What is lacking, and what to do about it.
    pub problem: Option<String>,
}

impl Database {
    pub fn binaries(&self, selection: &Selection) -> Result<Binaries> {
        let view = selection.view(self);
        let (loaded, selected) = (loaded(self, view.source(self))?, selected(self, view)?);
        let frames = frames(self, view.source(self), Detail::Lines)?;
        let diagnoses = diagnose(self, view, Detail::Lines)?;
        let text = |path: &Path| {
            std::path::absolute(path).unwrap_or_else(|_| PathBuf::from(path)).display().to_string()
        };
        let row = |(id, costs): (Id<Module>, Costs)| {
            let (module, code) = (&loaded.profile.modules[id], loaded.code(id));
            let (image, diagnosis) = (code.and_then(Code::image), &diagnoses[id.index()]);
            let info = image.and_then(|image| image.debug_info());
            let debug_files = [
                image.and_then(|image| image.debug_file()),
                info.and_then(|info| info.supplement()),
                info.and_then(|info| info.package()),
            ];
            let provenance = code.map(Code::provenance);
            let build_id =
                module.build_id.as_ref().or(image.and_then(|it| it.binary().build_id.as_ref()));
            BinaryRow {
                dso: module.name(),
                path: module.path.clone(),
                build_id: build_id.map(ToString::to_string),
                costs,
                unnamed: diagnosis.unnamed,
                symbols: provenance.map(Provenance::name),
                lines: frames.has_lines[id.index()],
                // The running kernel's vdso is read from memory.
                file: provenance.and_then(Provenance::file).filter(|it| *it != "[vdso]").map(text),
                debug_files: debug_files.into_iter().flatten().map(|it| text(it.path())).collect(),
                dwo_files: info.map_or(0, |info| info.objects().count()),
                problem: diagnosis.problem.as_ref().map(|(message, _)| message.clone()),
            }
        };
        Ok(Binaries {
            overview: overview(self, view, Detail::Lines)?.clone(),
            rows: module_costs(&loaded.profile, selected).into_iter().map(row).collect(),
        })
    }
}

/// The modules on any selected stack, the costliest first.
pub(crate) fn module_costs(profile: &Profile, selected: &Selected) -> Vec<(Id<Module>, Costs)> {
    let keys = Keys::new(profile.locations.values().map(|location| [Some(location.module)]));
    let costs = keys.tally(profile, &selected.entries).into_iter();
    let mut costs: Vec<_> = costs.map(|(key, costs)| (keys.distinct[key], costs)).collect();
    costs.sort_by_key(|&(_, costs)| Reverse(costs));
    costs
}

#[derive(Clone, Default)]
struct Diagnosis {
    own: Cost,
    unnamed: Cost,
    /// With whether it matters enough for a warning.
    problem: Option<(String, bool)>,
}

/// By module.
fn diagnose<'db>(db: &'db dyn Db, view: View<'db>, detail: Detail) -> Result<Vec<Diagnosis>> {
    const NOTABLE_PERCENT: f64 = 1.0;
    // Most profiles have some time in a kernel whose lines nobody is after.
    const NOTABLE_KERNEL_PERCENT: f64 = 10.0;
    let source = view.source(db);
    let (loaded, selected) = (loaded(db, source)?, selected(db, view)?);
    let (frames, origins) =
        (frames(db, source, detail)?, &recorded(db, source.recordings(db))?.origins);
    let mut diagnoses = vec![Diagnosis::default(); loaded.found.len()];
    for &(entry, cost) in &selected.entries {
        let diagnosis = &mut diagnoses[loaded.module_of(entry.leaf).index()];
        diagnosis.own += cost;
        let real =
            frames.chain(entry.leaf).last().map(|frame| frames.functions[frame.function].kind);
        if let Some(FunctionKind::Unknown { .. }) = real {
            diagnosis.unnamed += cost;
        }
    }
    for ((id, module), diagnosis) in loaded.profile.modules.iter().zip(&mut diagnoses) {
        let Diagnosis { own, unnamed, .. } = *diagnosis;
        let reaches = |cost: Cost, percent| cost.percent_of(selected.whole) >= percent;
        let is_notable = reaches(own, NOTABLE_PERCENT);
        let lines = (detail == Detail::Lines).then(|| frames.has_lines[id.index()]);
        let remedy = |code: &dyn Code, lack| {
            let own = code.remedy(lack).or_else(|| unreadable_debug_file(code));
            own.unwrap_or_else(|| usual_remedy(module, lack))
        };
        let of_code = |code: &dyn Code| {
            let all_unnamed = !own.is_zero() && unnamed == own;
            if module.in_kernel() && all_unnamed {
                return Some((remedy(code, Lack::Names), is_notable));
            }
            let of_lines = match lines {
                Some(false) if module.in_kernel() => {
                    Some((remedy(code, Lack::Lines), reaches(own, NOTABLE_KERNEL_PERCENT)))
                }
                Some(false) => {
                    Some((remedy(code, Lack::Lines), is_notable && module.kind != ModuleKind::Vdso))
                }
                Some(true) => {
                    let folders = origins[id.index()].folder.as_slice();
                    let tree = || KernelTree::find(db, code.kernel_of()?, folders);
                    gap_in_debug_info(code)
                        .or_else(|| tree()?.mismatch())
                        .map(|it| (it, is_notable))
                }
                None => None,
            };
            let lacks_names = !module.in_kernel() && reaches(unnamed, NOTABLE_PERCENT);
            of_lines.or_else(|| lacks_names.then(|| (remedy(code, Lack::Names), true)))
        };
        diagnosis.problem = match &loaded.found[id.index()].problem {
            Some(problem) => Some((problem.message.clone(), problem.is_refusal || is_notable)),
            None => loaded.code(id).and_then(of_code),
        };
    }
    Ok(diagnoses)
}

fn usual_remedy(module: &Module, lack: Lack) -> String {
    let remedy = match (&module.kind, lack) {
        (ModuleKind::Kernel { .. }, Lack::Lines) => {
            "no source lines; pass -k with a vmlinux that has debug info"
        }
        (ModuleKind::KernelModule { .. }, Lack::Lines) => {
            "no source lines; install the kernel's debug package, or pass --search with its build tree"
        }
        (ModuleKind::KernelSymbol { .. } | ModuleKind::Vdso, Lack::Lines) => {
            "the kernel supplies this code without source lines"
        }
        (_, Lack::Names) if module.in_kernel() => {
            "the kernel's symbols are hidden or from another boot; run as root, or pass --kallsyms or -k"
        }
        (_, Lack::Lines) => {
            "no debug info, so no source lines; build with -g (Rust: debug = true), install its debug package, or set DEBUGINFOD_URLS"
        }
        (_, Lack::Names) => {
            "some symbols were stripped; use an unstripped build or install its debug package"
        }
    };
    remedy.into()
}

/// Why the lines that have been asked of an ELF file were not all there.
pub(super) fn lack_of_lines(code: &dyn Code) -> Option<String> {
    match code.image()?.debug_info() {
        Some(_) => gap_in_debug_info(code),
        None => {
            unreadable_debug_file(code).or_else(|| Some("no debug info, so no source lines".into()))
        }
    }
}

fn unreadable_debug_file(code: &dyn Code) -> Option<String> {
    let image = code.image().filter(|image| image.debug_info().is_none())?;
    Some(format!("its debug file cannot be used: {}", image.unreadable_debug_file.as_ref()?))
}

fn gap_in_debug_info(code: &dyn Code) -> Option<String> {
    const REMEDY: &str = "so inlined calls are missing; pass --search with a folder that has it";
    let info = code.image()?.debug_info()?;
    if let Some(link) = info.missing_supplement() {
        return Some(format!("its dwz file {} was not found, {REMEDY}", link.path.display()));
    }
    if let Some(file) = info.damaged_file() {
        return Some(format!(
            "the debug info in {} is damaged or of an unknown kind, so lines are missing; build, copy or install it again",
            file.display()
        ));
    }
    let missing = info.missing_objects();
    let (first, rest) = missing.split_first()?;
    let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
    Some(format!("{}{more} was not found or is of another build, {REMEDY}", first.display()))
}

/// What is lacking for the modules that matter, the costliest first.
pub(super) fn warnings<'db>(
    db: &'db dyn Db,
    view: View<'db>,
    detail: Detail,
) -> Result<Vec<String>> {
    const MOST: usize = 5;
    let (profile, whole) = (&loaded(db, view.source(db))?.profile, selected(db, view)?.whole);
    let mut modules: Vec<_> = profile.modules.values().zip(diagnose(db, view, detail)?).collect();
    modules.sort_by_key(|(_, diagnosis)| Reverse((diagnosis.own, diagnosis.unnamed)));
    let warning = |(module, diagnosis): (&Module, Diagnosis)| {
        let (message, _) = diagnosis.problem.filter(|&(_, matters)| matters)?;
        Some(format!("{} ({:.1}%): {message}", module.name(), diagnosis.own.percent_of(whole)))
    };
    let mut warnings: Vec<String> = modules.into_iter().filter_map(warning).collect();
    if warnings.len() > MOST + 1 {
        let more = warnings.drain(MOST..).count();
        warnings.push(format!(
            "{more} more binaries lack symbols or lines; `heatline binaries` lists them"
        ));
    }
    let origins = &recorded(db, view.source(db).recordings(db))?.origins;
    warnings.extend(crate::code::search_warnings(db, origins));
    warnings.extend_from_slice(crate::db::notices(db));
    Ok(warnings)
}
