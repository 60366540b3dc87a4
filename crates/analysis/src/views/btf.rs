//! A file's BTF, whole or the types of some names.

use std::path::PathBuf;
use std::sync::Arc;

use globset::{Glob, GlobMatcher};
use heatline_base::FxHashSet;
use heatline_btf::ext::Ext;
use heatline_btf::{Btf, Kind, Lowered, Part, Type, TypeId};
use heatline_type_graph::{Layout, TypeGraph};

use crate::btf::btf_file;
use crate::files::file;
use crate::{Database, Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BtfRequest {
    pub file: PathBuf,
    pub base: Option<PathBuf>,
    /// One of a recording's BTF objects.
    pub id: Option<u32>,
    /// Names or globs, each perhaps after a keyword such as `struct`. With none, all types.
    pub types: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct BtfDump {
    tables: Vec<Table>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
struct Table {
    id: Option<u32>,
    btf: Arc<Btf>,
    chosen: Option<Vec<TypeId>>,
}

impl BtfDump {
    pub fn parts(&self) -> Vec<Part<'_>> {
        let has_several = self.tables.len() > 1;
        let tables = self.tables.iter();
        tables
            .map(|it| Part {
                btf: &it.btf,
                id: it.id.filter(|_| has_several),
                chosen: it.chosen.as_deref(),
            })
            .collect()
    }

    /// Of the chosen structs and unions, or of all that have names.
    pub fn layouts(&self) -> Result<Vec<Layout>> {
        let mut layouts = Vec::new();
        for Table { btf, chosen, .. } in &self.tables {
            let is_named_record = |ty: &Type| match ty.kind() {
                Kind::Typedef => ty.target().unqualified().is_anonymous(),
                kind => kind.is_composite() && !ty.is_anonymous(),
            };
            let all = || btf.own_types().filter(is_named_record).map(Type::id).collect();
            let mut ids: Vec<TypeId> = chosen.clone().unwrap_or_else(all);
            // `typedef struct a a` is one answer.
            let mut seen = FxHashSet::default();
            ids.retain(|&id| {
                let (ty, record) = (btf.type_at(id), btf.type_at(id).resolved());
                record.kind().is_composite() && seen.insert((record.id(), ty.name()))
            });
            let lowered = Lowered::new(btf.clone(), 0);
            let graph: &dyn TypeGraph = &lowered;
            layouts.extend(ids.iter().map(|&id| graph.layout(lowered.id(id), &|_| false)));
        }
        if layouts.is_empty() {
            return Err(Error("only a struct or a union has a layout, and there is none".into()));
        }
        Ok(layouts)
    }
}

impl Database {
    pub fn btf(&self, request: &BtfRequest) -> Result<BtfDump> {
        let base = request.base.as_ref().map(|path| file(self, path));
        let all = &btf_file(self, file(self, &request.file), base)?.tables;
        let fail = |cause: String| Error::in_file(&request.file, cause);
        let mut tables: Vec<_> =
            (all.iter().filter(|(id, _)| request.id.is_none() || *id == request.id))
                .map(|(id, btf)| Table { id: *id, btf: btf.clone(), chosen: None })
                .collect();
        if tables.is_empty() {
            let ids: Vec<_> =
                all.iter().filter_map(|(id, _)| Some(id.as_ref()?.to_string())).collect();
            return Err(fail(match ids.is_empty() {
                true => "only the BTF in a perf.data has ids".into(),
                false => format!("no BTF has that id; there are {}", ids.join(", ")),
            }));
        }
        for wanted in &request.types {
            let pattern = Pattern::new(wanted)?;
            let mut is_found = false;
            for table in &mut tables {
                let found = pattern.find_in(&table.btf);
                is_found |= !found.is_empty();
                table.chosen.get_or_insert_default().extend(found);
            }
            if !is_found {
                return Err(fail(format!(
                    "no type is named '{wanted}'; a glob such as '*name*' finds more"
                )));
            }
        }
        for chosen in tables.iter_mut().filter_map(|table| table.chosen.as_mut()) {
            let mut seen = FxHashSet::default();
            chosen.retain(|&id| seen.insert(id));
        }
        tables.retain(|table| table.chosen.as_ref().is_none_or(|chosen| !chosen.is_empty()));
        let unused_base = (base.is_some() && all[0].1.base().is_none())
            .then(|| format!("{} is not split BTF, so it needs no base", request.file.display()));
        Ok(BtfDump { tables, warnings: unused_base.into_iter().collect() })
    }

    /// The `.BTF.ext` of an object file, with the BTF that it refers to.
    pub fn btf_ext(&self, request: &BtfRequest) -> Result<(Arc<Btf>, Ext)> {
        let base = request.base.as_ref().map(|path| file(self, path));
        let found = btf_file(self, file(self, &request.file), base)?;
        let bytes = found.ext.as_ref().ok_or_else(|| {
            Error::in_file(
                &request.file,
                "it has no .BTF.ext section; a BPF object built with -g does",
            )
        })?;
        let btf = found.tables[0].1.clone();
        let ext = Ext::parse(bytes, &btf).map_err(|error| Error::in_file(&request.file, error))?;
        Ok((btf, ext))
    }
}

struct Pattern<'a> {
    /// Empty for any.
    kinds: &'static [Kind],
    name: &'a str,
    glob: Option<GlobMatcher>,
}

impl Pattern<'_> {
    fn new(text: &str) -> Result<Pattern<'_>> {
        let (kinds, name): (&[Kind], _) = match text.split_once(' ') {
            Some(("struct", name)) => (&[Kind::Struct], name),
            Some(("union", name)) => (&[Kind::Union], name),
            Some(("enum", name)) => (&[Kind::Enum, Kind::Enum64], name),
            Some(("typedef", name)) => (&[Kind::Typedef], name),
            Some(("func", name)) => (&[Kind::Function], name),
            _ => (&[], text),
        };
        let glob = name.contains(['*', '?', '[', '{']).then(|| Glob::new(name)).transpose();
        let glob = glob.map_err(|error| Error(error.to_string()))?.map(|it| it.compile_matcher());
        Ok(Pattern { kinds, name, glob })
    }

    fn fits(&self, name: &str) -> bool {
        self.glob.as_ref().map_or(name == self.name, |glob| glob.is_match(name))
    }

    /// The table's own types, else its base's, else the enums that have such a constant.
    fn find_in(&self, btf: &Btf) -> Vec<TypeId> {
        let is_eligible = |ty: &Type| match ty.kind() {
            Kind::DeclTag | Kind::TypeTag | Kind::Section => false,
            kind => self.kinds.is_empty() || self.kinds.contains(&kind),
        };
        let is_named = |ty: &Type| !ty.is_anonymous() && self.fits(ty.name());
        let mut found: Vec<Type> = match self.glob {
            Some(_) => btf.types().filter(is_eligible).filter(is_named).collect(),
            None => btf.scan_for(self.name).filter(is_eligible).collect(),
        };
        if found.is_empty() {
            let has_constant = |ty: &Type| ty.enumerators().any(|it| self.fits(it.name));
            found.extend(btf.types().filter(is_eligible).filter(has_constant));
        }
        let defined = found.iter().filter(|ty| ty.kind().is_composite());
        let defined: FxHashSet<_> = defined.map(|ty| ty.name()).collect();
        found.retain(|ty| ty.kind() != Kind::Forward || !defined.contains(ty.name()));
        let is_own = |ty: &Type| btf.own_ids().contains(&ty.id().0);
        if found.iter().any(is_own) {
            found.retain(is_own);
        }
        found.into_iter().map(Type::id).collect()
    }
}
