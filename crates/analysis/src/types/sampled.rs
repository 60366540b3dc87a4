//! What each sampled instruction touches, and the layouts of those types. All views of one
//! recording share it.

use std::cmp::Reverse;

use heatline_base::{FileAddress, FxHashMap, FxHashSet, FxIndexMap, Id, Stage, parallel};
use heatline_debug_info::{Declared, Symbol};
use heatline_disasm::{Flow, Syntax};
use heatline_profile::{Location, Module};
use heatline_type_graph::{Field, Language, Layout, RecordKind, TypeGraph};
use heatline_type_inference::{Access, DataType, Inference, Target, Touched, Unknown};

use super::{TypeSource, access_at};
use crate::Result;
use crate::code::Code;
use crate::db::Db;
use crate::loaded::{Loaded, loaded};
use crate::selection::Source;

#[derive(Default)]
pub(crate) struct Typed {
    pub(crate) meanings: FxHashMap<Id<Location>, Meaning>,
    /// By instruction and the distance from it to a data address that was sampled.
    pub(crate) globals: FxHashMap<(Id<Location>, i32), DataType>,
    /// By identity.
    pub(crate) records: FxIndexMap<u64, TypedRecord>,
}

#[derive(Clone, Debug)]
pub(crate) enum Meaning {
    Access(Access),
    NoMemory,
    /// Nothing is known of the whole function.
    Unknown(Unknown),
}

pub(crate) struct TypedRecord {
    /// Expanded as far as the samples reach.
    pub(crate) layout: Layout,
    /// The row of each field that was touched, by its offset and paths.
    pub(crate) rows: FxHashMap<Touched, usize>,
    /// The alignment of each row. Empty if the members cannot be reordered.
    pub(crate) alignments: Vec<u64>,
    pub(crate) language: Language,
    pub(crate) module: Id<Module>,
    pub(crate) declaration: Option<(Declared, Vec<(String, Declared)>)>,
}

type Samples = Vec<(FileAddress, Id<Location>)>;

#[salsa::tracked(no_eq, returns(as_ref), lru = 4)]
pub(crate) fn typed<'db>(db: &'db dyn Db, source: Source<'db>) -> Result<Typed> {
    let loaded = loaded(db, source)?;
    let leaves: FxHashSet<_> = loaded.profile.costs.keys().map(|entry| entry.leaf).collect();
    let stage = db.shared().task.stage("inferring types", leaves.len() as u64);
    let mut by_module = vec![Vec::new(); loaded.found.len()];
    leaves.into_iter().for_each(|leaf| by_module[loaded.module_of(leaf).index()].push(leaf));

    let mut typed = Typed::default();
    for (module, leaves) in by_module.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let module = Id::new(module);
        let code = loaded.code(module);
        let Some((code, types)) = code.and_then(|code| Some((code, code.types()?))) else {
            typed
                .meanings
                .extend(leaves.into_iter().map(|it| (it, Meaning::Unknown(Unknown::NoDebugInfo))));
            continue;
        };
        let address =
            |leaf| code.address_of(loaded.profile.locations[leaf].offset).unwrap_or_default();
        let mut samples: Samples = leaves.into_iter().map(|leaf| (address(leaf), leaf)).collect();
        samples.sort_unstable();
        let meanings = meanings(code, &*types, &samples, &stage);
        let globals = sampled_globals(loaded, module, &*types, &meanings.iter().cloned().collect());
        let inferred = meanings.iter().filter_map(|(_, meaning)| match meaning {
            Meaning::Access(Access { target: Target::Data(data), .. }) => Some(data),
            _ => None,
        });
        typed.add_records(&*types, module, inferred.chain(globals.values()));
        typed.meanings.extend(meanings);
        typed.globals.extend(globals);
    }
    Ok(typed)
}

fn meanings(
    code: &dyn Code,
    types: &dyn TypeSource,
    samples: &Samples,
    stage: &Stage<'_>,
) -> Vec<(Id<Location>, Meaning)> {
    let symbols: Vec<_> =
        samples.iter().map(|&(address, leaf)| (code.symbol_at(address), address, leaf)).collect();
    let start = |symbol: Option<Symbol<'_>>| symbol.map(|symbol| symbol.start);
    let mut functions: Vec<_> = symbols.chunk_by(|a, b| start(a.0) == start(b.0)).collect();
    functions.sort_by_key(|samples| Reverse(samples[0].0.map(|symbol| symbol.end - symbol.start)));
    let found = parallel::map_with(
        &functions,
        || (Inference::new(types.graph()), code.disassembler(Syntax::default())),
        |(inference, disassembler), samples| {
            stage.advance(samples.len() as u64);
            let mut without_memory = |address| {
                let (bytes, disassembler) = code.bytes_from(address).zip(disassembler.as_mut())?;
                match disassembler.decode(bytes, address).flow {
                    Flow::Invalid => Some(Meaning::Unknown(Unknown::Undecodable)),
                    _ => {
                        (!disassembler.accesses_memory(bytes, address)).then_some(Meaning::NoMemory)
                    }
                }
            };
            // Many functions are sampled only where they compute.
            let mut accesses = None;
            let meaning = |&(symbol, address, leaf): &(Option<Symbol<'_>>, _, _)| {
                let meaning = without_memory(address).unwrap_or_else(|| {
                    let infer = || types.accesses(inference, symbol.ok_or(Unknown::NoDebugInfo)?);
                    match accesses.get_or_insert_with(infer) {
                        Ok(accesses) => access_at(accesses, address)
                            .map_or(Meaning::Unknown(Unknown::Undecodable), |it| {
                                Meaning::Access(it.clone())
                            }),
                        Err(why) => Meaning::Unknown(*why),
                    }
                });
                (leaf, meaning)
            };
            samples.iter().map(meaning).collect::<Vec<_>>()
        },
    );
    found.into_iter().flatten().collect()
}

/// A file's code and data move together, so a distance from an instruction finds its globals.
fn sampled_globals(
    loaded: &Loaded,
    module: Id<Module>,
    types: &dyn TypeSource,
    meanings: &FxHashMap<Id<Location>, Meaning>,
) -> FxHashMap<(Id<Location>, i32), DataType> {
    let mut inference = Inference::new(types.graph());
    let mut global = |leaf: Id<Location>, distance: i32| {
        let user = loaded.code(module)?.address_of(loaded.profile.locations[leaf].offset)?;
        let size = match meanings.get(&leaf)? {
            Meaning::Access(access) => access.size,
            _ => 1,
        };
        let address = user + i64::from(distance).cast_unsigned();
        match inference.in_global(&types.global(user, address)?, address.0.cast_signed(), size) {
            Target::Data(data) => Some(data),
            _ => None,
        }
    };
    let sampled =
        loaded.profile.memory.keys().filter_map(|(entry, it)| Some((entry.leaf, it.distance?)));
    let sampled = sampled.filter(|&(leaf, _)| loaded.module_of(leaf) == module);
    sampled
        .filter_map(|(leaf, distance)| Some(((leaf, distance), global(leaf, distance)?)))
        .collect()
}

impl Typed {
    fn add_records<'a>(
        &mut self,
        types: &dyn TypeSource,
        module: Id<Module>,
        touched: impl Iterator<Item = &'a DataType>,
    ) {
        let mut by_type = FxIndexMap::<u64, (&DataType, FxIndexMap<Touched, ()>)>::default();
        for data in touched {
            let (_, fields) = by_type.entry(data.identity).or_insert((data, FxIndexMap::default()));
            for field in data.fields.iter() {
                if !fields.contains_key(field) {
                    fields.insert(field.clone(), ());
                }
            }
        }
        let by_type: Vec<_> = by_type.into_values().collect();
        let records = parallel::map(&by_type, |(data, fields)| {
            // A type that two modules share has the fields that either touches.
            let earlier =
                self.records.get(&data.identity).into_iter().flat_map(|it| it.rows.keys());
            let earlier = earlier.filter(|field| !fields.contains_key(*field));
            (
                data.identity,
                TypedRecord::new(
                    types,
                    module,
                    data,
                    &fields.keys().chain(earlier).collect::<Vec<_>>(),
                ),
            )
        });
        self.records.extend(records);
    }
}

impl TypedRecord {
    fn new(
        source: &dyn TypeSource,
        module: Id<Module>,
        data: &DataType,
        touched: &[&Touched],
    ) -> Self {
        let types: &dyn TypeGraph = source.graph();
        let is_reached = |field: &Field| {
            let below = |path: &str| {
                path.strip_prefix(&field.path).is_some_and(|rest| rest.starts_with('.'))
            };
            touched.iter().any(|touched| below(&touched.paths[0]))
        };
        let layout = data.id.map(|id| types.layout(id, &is_reached)).unwrap_or_default();
        let mut layout = Layout { name: data.name.to_string(), size: data.size, ..layout };
        for touched in touched {
            add_alternatives(&mut layout, touched);
        }
        let row = |touched: &&Touched| {
            Some(((*touched).clone(), row_of(&layout, &row_path(touched), touched)?))
        };
        let kind = data.id.and_then(|id| Some(types.record(id)?.kind));
        let is_movable = matches!(kind, Some(RecordKind::Struct | RecordKind::Class));
        let alignment = |field: &Field| if field.depth == 0 { types.align(field.ty) } else { 1 };
        TypedRecord {
            rows: touched.iter().filter_map(row).collect(),
            alignments: layout
                .fields
                .iter()
                .filter(|_| is_movable && layout.cache_lines() > 1)
                .map(alignment)
                .collect(),
            language: data.id.map(|id| types.peel(id).1.language).unwrap_or_default(),
            declaration: data.id.filter(|_| kind.is_some()).and_then(|id| source.declaration(id)),
            module,
            layout,
        }
    }
}

/// A layout shows an array as one row.
fn before_index(path: &str) -> &str {
    path.split('[').next().unwrap_or(path)
}

fn row_path(touched: &Touched) -> String {
    let mut paths: Vec<_> =
        touched.paths.iter().map(|path| before_index(path).to_owned()).collect();
    paths.dedup();
    Touched { paths, ..*touched }.label()
}

/// A base class may have a member of the same name, at another offset.
fn row_of(layout: &Layout, path: &str, touched: &Touched) -> Option<usize> {
    layout.fields.iter().rposition(|field| field.path == path && field.offset <= touched.offset)
}

/// Members that the code does not tell apart get a row together, above the first of them.
fn add_alternatives(layout: &mut Layout, touched: &Touched) {
    let path = row_path(touched);
    if row_of(layout, &path, touched).is_none()
        && let Some(first) = row_of(layout, before_index(&touched.paths[0]), touched)
    {
        let member = &mut layout.fields[first];
        let parent = member.path.rfind('.').map_or("", |dot| &member.path[..=dot]);
        let names: Vec<_> =
            path.split(" | ").map(|it| it.strip_prefix(parent).unwrap_or(it)).collect();
        let (name, type_name) = (Some(names.join(" | ")), "(one of these)".to_owned());
        let row = Field { path, name, type_name, expanded: false, ..member.clone() };
        member.hole_before = heatline_type_graph::Gap::default();
        layout.fields.insert(first, row);
    }
}
