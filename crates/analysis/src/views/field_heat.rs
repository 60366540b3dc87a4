//! Types as an editor shows them: on the lines that touch them, and on their declarations.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use heatline_base::{Cost, FxIndexMap, Id};
use heatline_debug_info::Declared;
use heatline_type_graph::Language;

use super::data_types::{charges, ranked, type_cost};
use crate::code::Code;
use crate::db::Db;
use crate::frames::{Detail, Frames, frames};
use crate::loaded::{Loaded, loaded};
use crate::selection::View;
use crate::sources::{self, Owner};
use crate::types::{TypedRecord, rust_source, typed};
use crate::{Database, Result, Selection, SourceLine, TypeCost};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldHeat {
    /// What shares refer to.
    pub whole: Cost,
    pub types: Vec<DeclaredType>,
    /// What each line touches, itself or in code that is inlined there. The costliest first.
    pub lines: FxIndexMap<SourceLine, Vec<(FieldId, Cost)>>,
}

/// An index into [`FieldHeat::types`], and one into that type's layout.
pub type FieldId = (usize, Option<usize>);

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredType {
    pub cost: TypeCost,
    /// `None` if its source was not found, or is the system's.
    pub at: Option<SourceLine>,
    /// Those that the type itself declares.
    pub members: Vec<DeclaredMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredMember {
    pub name: String,
    pub at: SourceLine,
    /// The rows of the layout that are the member, are in it, or may be it.
    pub rows: Vec<usize>,
}

impl Database {
    pub fn field_heat(&self, selection: &Selection) -> Result<Arc<FieldHeat>> {
        Ok(field_heat(self, selection.view(self))?.clone())
    }
}

#[salsa::tracked(returns(as_ref), lru = 4)]
fn field_heat<'db>(db: &'db dyn Db, view: View<'db>) -> Result<Arc<FieldHeat>> {
    let source = view.source(db);
    let (charges, typed, loaded) = (charges(db, view)?, typed(db, source)?, loaded(db, source)?);
    let frames = frames(db, source, Detail::Lines)?;
    let by_type: Vec<_> = charges.typed.chunk_by(|a, b| a.record == b.record).collect();
    let records: Vec<_> = by_type.iter().map(|charges| &typed.records[charges[0].record]).collect();
    let mut stated = stated_lines(db, loaded, &records).into_iter();
    let mut rust = RustSources::new(frames);

    let (mut heat, mut touches) =
        (FieldHeat { whole: charges.whole, ..FieldHeat::default() }, Vec::new());
    for (index, (charges, record)) in by_type.into_iter().zip(records).enumerate() {
        for charge in charges {
            let positions = frames.chain(charge.location).iter().filter_map(|frame| frame.position);
            let distinct: FxIndexMap<_, _> = positions.map(|position| (position, ())).collect();
            touches.extend(distinct.into_keys().map(|at| ((at, (index, charge.row)), charge.cost)));
        }
        let declaration = stated.next().flatten().or_else(|| rust.find(db, record));
        let (at, members) =
            declaration.map_or((None, Vec::new()), |(at, members)| (Some(at), members));
        let member = |(name, at): (String, SourceLine)| {
            let is_in =
                |path: &str| path.split(" | ").any(|path| path.split('.').next() == Some(&name));
            let rows =
                record.layout.fields.iter().enumerate().filter(|(_, field)| is_in(&field.path));
            DeclaredMember { rows: rows.map(|(row, _)| row).collect(), name, at }
        };
        let members = members.into_iter().map(member).collect();
        heat.types.push(DeclaredType { cost: type_cost(typed, frames, charges), at, members });
    }
    for ((at, field), cost) in ranked(touches) {
        heat.lines.entry(frames.source_line(at)).or_default().push((field, cost));
    }
    Ok(Arc::new(heat))
}

type Declaration = (SourceLine, Vec<(String, SourceLine)>);

/// For each record, what the debug info says.
fn stated_lines(
    db: &dyn Db,
    loaded: &Loaded,
    records: &[&TypedRecord],
) -> Vec<Option<Declaration>> {
    let mut paths = FxIndexMap::<&str, Option<&dyn Code>>::default();
    for record in records {
        let binary = loaded.code(record.module);
        if let Some((at, members)) = &record.declaration {
            paths
                .extend(members.iter().map(|(_, at)| at).chain([at]).map(|at| (&*at.file, binary)));
        }
    }
    let recorded: Vec<_> = paths.iter().map(|(&path, &binary)| (path, binary)).collect();
    let (files, renumbered) = sources::locate(db, &recorded, &[]);
    let line = |at: &Declared| {
        let file = &files[renumbered[paths.get_index_of(&*at.file)?].index()];
        (file.owner != Owner::System).then(|| SourceLine { path: file.path.clone(), line: at.line })
    };
    let declaration = |record: &&TypedRecord| {
        let (at, members) = record.declaration.as_ref()?;
        let members = members.iter().filter_map(|(name, at)| Some((name.clone(), line(at)?)));
        Some((line(at)?, members.collect()))
    };
    records.iter().map(declaration).collect()
}

/// The Rust files that have samples, as starting points from which to find their crates' others.
struct RustSources<'a> {
    frames: &'a Frames,
    /// Each with the name of a function in it.
    sampled: FxIndexMap<(Id<sources::SourceFile>, &'a str), ()>,
    parsed: FxIndexMap<PathBuf, Vec<rust_source::Item>>,
}

impl<'a> RustSources<'a> {
    fn new(frames: &'a Frames) -> Self {
        let sampled = frames.chains().flatten().filter_map(|frame| {
            let id = frame.position?.file;
            let file = frames.file(id);
            (file.owner != Owner::System && file.path.extension()? == "rs").then_some(())?;
            Some(((id, &**frames.name(frame.function)?), ()))
        });
        RustSources { frames, sampled: sampled.collect(), parsed: FxIndexMap::default() }
    }

    /// A declaration counts only if it has the type's path and all of its members.
    fn find(&mut self, db: &dyn Db, record: &TypedRecord) -> Option<Declaration> {
        const MOST_FOLDERS_UP: usize = 5;
        let name =
            record.layout.name.split('<').next().filter(|_| record.language == Language::Rust)?;
        let path: Vec<_> = name.split("::").collect();
        let [package, modules @ .., _] = &path[..] else { return None };
        let prefix = format!("{package}::");
        let is_near =
            |name: &str| name.trim_start_matches('<').starts_with(&prefix) || !name.contains("::");
        let near =
            self.sampled.keys().filter(|(_, name)| is_near(name)).map(|&(file, _)| (file, ()));
        let near: Vec<_> = near
            .collect::<FxIndexMap<_, _>>()
            .into_keys()
            .map(|it| &*self.frames.file(it).path)
            .collect();
        let folders: Vec<_> =
            near.iter().flat_map(|file| file.ancestors().skip(1).take(MOST_FOLDERS_UP)).collect();

        // Each file, with how many parts of the path it stands for.
        let mut candidates = FxIndexMap::<PathBuf, usize>::default();
        for depth in (0..=modules.len()).rev() {
            for folder in &folders {
                let module = folder.join(modules[..depth].iter().collect::<PathBuf>());
                let files = match depth {
                    0 => [module.join("lib.rs"), module.join("main.rs")],
                    _ => [module.with_extension("rs"), module.join("mod.rs")],
                };
                candidates.extend(
                    files.into_iter().filter(|file| file.is_file()).map(|file| (file, depth + 1)),
                );
            }
        }
        near.iter().for_each(|&file| _ = candidates.entry(file.to_owned()).or_insert(1));
        candidates.into_iter().find_map(|(file, depth)| {
            let items = self.parsed.entry(file.clone()).or_insert_with(|| {
                let sampled = self.frames.files.iter().find(|it| *it.path == *file);
                let text = sampled
                    .and_then(|it| it.compiled_text(db, None))
                    .or_else(|| sources::text(db, &file));
                text.map(|text| rust_source::items(text.as_str())).unwrap_or_default()
            });
            let names = || {
                record
                    .layout
                    .members()
                    .filter_map(|it| it.name.as_ref())
                    .filter(|it| !it.contains(['<', '|']))
            };
            let item = items.iter().find(|item| {
                item.path == path[depth..]
                    && names().all(|name| item.members.iter().any(|(it, _)| it == name))
            })?;
            let path: Arc<Path> = file.into();
            let at = |line| SourceLine { path: path.clone(), line };
            Some((
                at(item.line),
                item.members.iter().map(|(name, line)| (name.clone(), at(*line))).collect(),
            ))
        })
    }
}
