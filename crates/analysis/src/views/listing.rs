//! A function's instructions, with their costs, source lines and inline frames.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::{FileAddress, FxHashMap, FxHashSet, Id, Interner, parallel};
use heatline_debug_info::locate::Missing;
use heatline_debug_info::{SourceFrame, Symbol, demangle};
use heatline_profile::Module;
use heatline_type_inference::{Access, Target, Unknown};

use super::overview::overview;
use crate::code::{self, Code, ElfCode};
use crate::db::Db;
use crate::frames::{Detail, FunctionKind, frames};
use crate::loaded::{Loaded, loaded};
use crate::recording::recorded;
use crate::selected::selected;
use crate::selection::View;
use crate::tally::Keys;
use crate::{
    AnnotationRequest, Costs, Database, Error, Overview, Result, Selection, SourceText, Syntax,
    names, sources, types,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListingRequest {
    /// A function's full name, or the same without its qualifiers and parameters.
    pub symbol: String,
    pub syntax: Syntax,
    /// Infer what each instruction touches.
    pub with_types: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// `None` for a binary listed without a recording.
    pub overview: Option<Overview>,
    /// Each function of that name, by self cost descending.
    pub functions: Vec<FunctionListing>,
    /// The overview's, or else what the binary lacks.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionListing {
    pub symbol: String,
    pub dso: String,
    pub start: FileAddress,
    pub instructions: Vec<InstructionRow>,
    /// The text of those files in the frames that were found.
    pub sources: BTreeMap<Arc<Path>, Arc<SourceText>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstructionRow {
    pub address: FileAddress,
    pub text: String,
    /// The total of a call includes its callee.
    pub costs: Costs,
    /// It reads or writes memory.
    pub memory: bool,
    /// What it touches there, if types were asked for.
    pub access: Option<Access>,
    pub is_branch_target: bool,
    /// Innermost first. All but the last were inlined.
    pub frames: Vec<ListingFrame>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListingFrame {
    pub symbol: Option<Arc<str>>,
    pub file: Option<Arc<Path>>,
    pub line: Option<u32>,
    pub inlined: bool,
    pub approximate: bool,
}

impl InstructionRow {
    /// The frames that differ from those of the instruction above, from the outermost, each with
    /// its depth.
    pub fn frames_since(
        &self,
        previous: &[ListingFrame],
    ) -> impl Iterator<Item = (usize, &ListingFrame)> + use<'_> {
        let same_line = |(a, b): &(&ListingFrame, &ListingFrame)| {
            (&a.symbol, &a.file, a.line) == (&b.symbol, &b.file, b.line)
        };
        let frames = self.frames.iter().rev();
        let mut unchanged = frames.clone().zip(previous.iter().rev()).take_while(same_line).count();
        // On the way out of inlined code, the line that it returns to is said again.
        if self.frames.len() < previous.len() {
            unchanged = unchanged.min(self.frames.len().saturating_sub(1));
        }
        frames.enumerate().skip(unchanged)
    }
}

impl FunctionListing {
    pub fn self_cost(&self) -> heatline_base::Cost {
        self.instructions.iter().map(|row| row.costs.own).sum()
    }
}

impl Listing {
    /// For each function, its hot instructions with their context, joined where they meet.
    pub fn excerpts(&self, request: &AnnotationRequest) -> Vec<Vec<Range<usize>>> {
        let all = |function: &FunctionListing| 0..function.instructions.len();
        let (Some(overview), Some(context)) = (&self.overview, request.context) else {
            return self.functions.iter().map(|function| vec![all(function)]).collect();
        };
        let mut hot = Vec::new();
        for (function, listed) in self.functions.iter().enumerate() {
            let rows = listed.instructions.iter().map(|row| row.costs.total).enumerate();
            hot.extend(rows.filter(|it| !it.1.is_zero()).map(|(row, heat)| (function, row, heat)));
        }
        request.keep_hottest(&mut hot, |it| it.2, overview.whole);
        hot.sort_unstable();
        let mut excerpts = vec![Vec::<Range<usize>>::new(); self.functions.len()];
        for (function, row, _) in hot {
            let start = row.saturating_sub(context as usize);
            let end = all(&self.functions[function]).end.min(row + context as usize + 1);
            match excerpts[function].last_mut().filter(|last| start <= last.end + 1) {
                Some(last) => last.end = end,
                None => excerpts[function].push(start..end),
            }
        }
        excerpts
    }
}

impl Database {
    pub fn listing(&self, selection: &Selection, request: &ListingRequest) -> Result<Listing> {
        let view = selection.view(self);
        let loaded = loaded(self, view.source(self))?;
        let (profile, entries) = (&loaded.profile, &selected(self, view)?.entries);
        let overview = overview(self, view, Detail::Symbols)?.clone();
        let origins = &recorded(self, view.source(self).recordings(self))?.origins;

        let (mut functions, mut first_error) = (Vec::new(), None);
        for (module, code, symbol) in find_functions(self, view, loaded, &request.symbol)? {
            let folders = origins[module.index()].folder.as_slice();
            let mut function =
                match list(self, code, symbol, profile.modules[module].name(), folders, request) {
                    Ok(function) => function,
                    Err(error) => {
                        first_error.get_or_insert(error);
                        continue;
                    }
                };
            let row_at = |address| {
                function.instructions.partition_point(|row| row.address <= address).checked_sub(1)
            };
            let keys = Keys::new(profile.locations.values().map(|location| {
                let address =
                    (location.module == module).then(|| code.address_of(location.offset)).flatten();
                [address.filter(|address| symbol.range().contains(address)).and_then(row_at)]
            }));
            for (key, costs) in keys.tally(profile, entries) {
                function.instructions[keys.distinct[key]].costs = costs;
            }
            functions.push(function);
        }
        if functions.is_empty() {
            let hint =
                overview.warnings.first().map_or("prof-report lists the sampled ones", |it| it);
            return Err(first_error
                .unwrap_or(Error(format!("no function is named '{}'; {hint}", request.symbol))));
        }
        functions.sort_by_cached_key(|function| Reverse(function.self_cost()));
        Ok(Listing { warnings: overview.warnings.clone(), overview: Some(overview), functions })
    }

    /// Lists a function of an ELF file, with no recording.
    pub fn binary_listing(&self, binary: &Path, request: &ListingRequest) -> Result<Listing> {
        let code =
            ElfCode::new(code::given_image(self, binary).map_err(|missing| match missing {
                Missing::NotFound => Error::in_file(binary, "no such file"),
                _ => Error(missing.to_string()),
            })?);
        let mut symbols = names::best(named_symbols(&code, &request.symbol));
        // A function comes before its clones, whose names add to its own.
        symbols.sort_by_key(|symbol| symbol.name.len());
        if symbols.is_empty() {
            return Err(Error::in_file(
                binary,
                format!("no function is named '{}'", request.symbol),
            ));
        }
        let dso = binary.file_name().unwrap_or_default().to_string_lossy();
        let functions = symbols
            .into_iter()
            .map(|symbol| list(self, &code, symbol, dso.to_string(), &[], request));
        let functions = functions.collect::<Result<_>>()?;
        let lack = super::binaries::lack_of_lines(&code).map(|lack| format!("{dso}: {lack}"));
        Ok(Listing { overview: None, functions, warnings: lack.into_iter().collect() })
    }
}

type Located<'a> = (Id<Module>, &'a dyn Code, Symbol<'a>);

/// Sampled functions of that name; else any of that name; else those that it was inlined into.
fn find_functions<'db>(
    db: &'db dyn Db,
    view: View<'db>,
    loaded: &'db Loaded,
    wanted: &str,
) -> Result<Vec<Located<'db>>> {
    let among_frames = |detail| -> Result<Vec<Located<'db>>> {
        let frames = frames(db, view.source(db), detail)?;
        let fits = frames
            .functions
            .iter()
            .map(|(id, it)| (id, it.mangled.as_ref().and_then(|name| fit(name, wanted))));
        let named: FxHashSet<_> = names::best(fits).into_iter().collect();
        let mut hosts = Interner::default();
        for chain in frames
            .chains()
            .filter(|chain| chain.iter().any(|frame| named.contains(&frame.function)))
        {
            hosts.intern(chain[chain.len() - 1].function);
        }
        let locate = |&host| {
            let function: &crate::frames::Function = &frames.functions[host];
            let FunctionKind::Symbol { start } = function.kind else { return None };
            let code = loaded.code(function.module)?;
            Some((function.module, code, code.symbol_at(start)?))
        };
        Ok(hosts.values().filter_map(locate).collect())
    };
    let mut found = among_frames(Detail::Symbols)?;
    if found.is_empty() {
        found = among_frames(Detail::Lines)?;
    }
    if found.is_empty() {
        let modules = loaded
            .profile
            .modules
            .iter()
            .filter_map(|(module, _)| Some((module, loaded.code(module)?)));
        found = names::best(modules.flat_map(|(module, code)| {
            named_symbols(code, wanted).map(move |(symbol, fit)| ((module, code, symbol), fit))
        }));
    }
    Ok(found)
}

pub(crate) fn named_symbols<'a>(
    code: &'a dyn Code,
    wanted: &str,
) -> impl Iterator<Item = (Symbol<'a>, Option<names::Fit>)> {
    code.symbols().map(|symbol| (symbol, fit(symbol.name, wanted)))
}

/// A function's clones and cold part fit as well as it does, since they may hold all of its cost.
/// Its stub fits worse.
fn fit(mangled: &[u8], wanted: &str) -> Option<names::Fit> {
    if mangled == wanted.as_bytes() {
        return Some(names::Fit::Plain);
    }
    // Demangling is slow, and a plain identifier appears in the mangled name as it is.
    let last = wanted
        .rsplit("::")
        .next()
        .filter(|last| last.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'));
    memchr::memmem::find(mangled, last.unwrap_or_default().as_bytes())?;
    let best = if mangled.ends_with(b"@plt") { names::Fit::Unqualified } else { names::Fit::Plain };
    Some(names::fit(&demangle(mangled), wanted)?.max(best))
}

/// The listing, as yet without costs.
fn list(
    db: &dyn Db,
    code: &dyn Code,
    symbol: Symbol<'_>,
    dso: String,
    folders: &[PathBuf],
    request: &ListingRequest,
) -> Result<FunctionListing> {
    let name = demangle(symbol.name);
    let bytes = code.bytes_from(symbol.start).ok_or_else(|| {
        Error(format!("the code of {name} in {dso} is not at hand; pass its binary with --symfs, or a vmlinux with -k"))
    })?;
    let mut disassembler = (code.disassembler(request.syntax)).ok_or_else(|| {
        Error(format!("{dso} is for an architecture that heatline cannot disassemble"))
    })?;
    let body = code.body(symbol, &mut *disassembler).unwrap_or_default();
    let addresses: Vec<_> =
        body.instructions().iter().map(|instruction| instruction.address).collect();
    let targets: FxHashSet<_> =
        body.instructions().iter().filter_map(|instruction| instruction.target()).collect();
    let bytes_at = |address: FileAddress| &bytes[(address - symbol.start) as usize..];
    let mut describe = || {
        let text = |&address| disassembler.text(bytes_at(address), address, &|it| label(code, it));
        let texts: Vec<_> = addresses.iter().map(text).collect();
        (texts, code.source_frames(&addresses).unwrap_or_else(|| vec![Vec::new(); addresses.len()]))
    };
    let ((texts, lines), accesses) = match request.with_types {
        true => parallel::join(describe, || Some(types::accesses(code, symbol))),
        false => (describe(), None),
    };

    let mut paths = Interner::<&str>::default();
    lines
        .iter()
        .flatten()
        .filter_map(|frame| frame.file.as_deref())
        .for_each(|path| _ = paths.intern(path));
    let (mut files, renumbered) = sources::locate(
        db,
        &paths.values().map(|&path| (path, Some(code))).collect::<Vec<_>>(),
        folders,
    );
    sources::add_quotations(&mut files, paths.values().copied(), &renumbered, [code].into_iter());
    let mut demangled = FxHashMap::<*const [u8], Arc<str>>::default();
    let mut frame = |frame: &SourceFrame<'_>, function: Option<&[u8]>, inlined| ListingFrame {
        symbol: function
            .map(|name| demangled.entry(name).or_insert_with(|| demangle(name).into()).clone()),
        file: frame.file.as_deref().and_then(|path| {
            Some(files[renumbered[paths.find(&path)?.index()].index()].path.clone())
        }),
        line: frame.line,
        inlined,
        approximate: frame.approximate,
    };
    let row = |((&address, text), lines): ((&FileAddress, String), &Vec<SourceFrame<'_>>)| {
        let mut frames = Vec::new();
        for (depth, line) in lines.iter().enumerate() {
            let inlined = depth + 1 < lines.len();
            frames.push(frame(
                line,
                if inlined { line.function } else { Some(symbol.name) },
                inlined,
            ));
        }
        let memory = disassembler.accesses_memory(bytes_at(address), address);
        let access = accesses.as_ref().filter(|_| memory).map(|it| access_or_unknown(it, address));
        InstructionRow {
            address,
            text,
            costs: Costs::default(),
            memory,
            access,
            is_branch_target: targets.contains(&address),
            frames,
        }
    };
    let instructions = addresses.iter().zip(texts).zip(&lines).map(row).collect();
    let sources = files
        .iter()
        .filter_map(|file| Some((file.path.clone(), file.compiled_text(db, code.image())?)))
        .collect();
    Ok(FunctionListing { symbol: name, dso, start: symbol.start, instructions, sources })
}

/// What the instruction at `address` touches, given the accesses of its function.
pub(crate) fn access_or_unknown(accesses: &types::Accesses, address: FileAddress) -> Access {
    let found = accesses
        .as_ref()
        .map_err(|why| *why)
        .and_then(|all| types::access_at(all, address).ok_or(Unknown::Undecodable));
    found.cloned().unwrap_or_else(|why| {
        let target = Target::Unknown(why);
        Access { address, size: 0, reads: false, writes: false, on_stack: false, target }
    })
}

/// An address as an operand names it.
pub(crate) fn label(code: &dyn Code, address: FileAddress) -> Option<String> {
    let target = code.symbol_at(address).or_else(|| code.image()?.data_label_at(address))?;
    let name = names::short(&demangle(target.name));
    Some(if address == target.start {
        name
    } else {
        format!("{name}+{:#x}", address - target.start)
    })
}
