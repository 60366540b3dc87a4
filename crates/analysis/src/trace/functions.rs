//! The functions that a trace names, with their signatures from BTF.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use heatline_base::{FxHashMap, Id};
use heatline_btf::{Btf, Kind, Type};
use heatline_trace_dat::{Kernel, Packed, Symbol, TraceDat};

use super::signature::{Convention, Signature};
use crate::db::Db;
use crate::{Error, Result, btf, files};

/// The BTF of a kernel and of some of its modules.
#[derive(Default)]
pub(super) struct Types {
    /// It is most of the work of opening a trace, so it waits until a call is met.
    embedded: Option<Packed>,
    kernel: OnceCell<std::result::Result<Arc<Btf>, String>>,
    /// With the name of the file that each came from.
    modules: Vec<(String, Btf)>,
}

impl Types {
    /// A kernel's BTF among `paths` takes the place of the `embedded` one.
    pub(super) fn load(db: &dyn Db, embedded: Option<Packed>, paths: &[PathBuf]) -> Result<Types> {
        let (mut split, mut whole) = (Vec::new(), Vec::new());
        for path in paths {
            let file = files::file(db, path);
            if btf::is_for_module(db, file)? { &mut split } else { &mut whole }.push(file);
        }
        let mut types = Types { embedded, ..Types::default() };
        match whole[..] {
            [] => {}
            [file] => types.kernel = Ok(btf::standalone(db, file)?.clone()).into(),
            [_, file, ..] => {
                return Err(Error::in_file(file.path(db), "only one --btf can be a kernel's"));
            }
        }
        for file in split {
            let path = file.path(db);
            let base = types.kernel().cloned().ok_or_else(|| {
                Error::in_file(
                    path,
                    "a module's BTF builds on its kernel's; pass that with another --btf",
                )
            })?;
            let name = path.file_name().unwrap_or_default().to_string_lossy().replace('-', "_");
            types.modules.push((name, btf::on_kernel(db, file, base)?));
        }
        Ok(types)
    }

    fn kernel(&self) -> Option<&Arc<Btf>> {
        if let Some(embedded) = &self.embedded {
            self.kernel.get_or_init(|| {
                let bytes = embedded.unpack().ok_or("its section is damaged")?;
                Btf::parse(bytes).map(Arc::new).map_err(|error| error.to_string())
            });
        }
        self.kernel.get()?.as_ref().ok()
    }

    /// What was wrong with the trace's own BTF, if that has been needed.
    pub(super) fn warning(&self) -> Option<String> {
        Some(format!("the trace's BTF is unusable: {}", self.kernel.get()?.as_ref().err()?))
    }

    /// Module BTF does not say whose it is, so the file's name does. One that is named after no
    /// module, as `module.btf`, may be any module's.
    fn candidates(&self, module: Option<&str>, loaded: &BTreeSet<String>) -> Vec<&Btf> {
        let Some(module) = module else {
            return self.kernel().map(|it| &**it).into_iter().collect();
        };
        let named = |wanted: &dyn Fn(&str) -> bool, is_wanted: bool| -> Vec<&Btf> {
            let files =
                self.modules.iter().filter(|(file, _)| file.split('.').any(wanted) == is_wanted);
            files.map(|(_, btf)| btf).collect()
        };
        let own = named(&|part| part == module, true);
        if own.is_empty() { named(&|part| loaded.contains(part), false) } else { own }
    }
}

#[derive(Debug)]
pub struct Function {
    pub id: Id<Function>,
    /// `None` if the trace has no symbol for the address.
    pub name: Option<String>,
    pub module: Option<String>,
    /// Where the tracer was called from, which is near the function's start.
    pub address: u64,
    pub signature: Option<Signature>,
}

impl Function {
    /// The name, or else the address.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("{:#x}", self.address))
    }
}

pub(super) struct Functions<'a> {
    types: &'a Types,
    convention: Convention,
    loaded_modules: BTreeSet<String>,
    /// By the boot's number and the address.
    ids: FxHashMap<(usize, u64), Id<Function>>,
    pub(super) all: Vec<Function>,
    /// The modules whose functions were met and whose BTF is not at hand. `None` is the kernel.
    pub(super) untyped: BTreeSet<Option<String>>,
}

/// A run of the kernel, within which addresses and thread ids keep their meaning.
#[derive(Clone, Copy)]
pub(super) struct Boot<'a> {
    pub(super) number: usize,
    pub(super) kernel: &'a Kernel,
}

impl<'a> Functions<'a> {
    pub(super) fn new(dat: &TraceDat, types: &'a Types) -> Self {
        let convention = Convention::new(dat.machine().unwrap_or_default(), dat.kernel.layout);
        let (ids, all, untyped) = Default::default();
        let text = if types.modules.is_empty() { &[][..] } else { dat.kernel.symbols.text() };
        let names = text
            .split(|&byte| byte == b'[')
            .skip(1)
            .filter_map(|it| it.split(|&byte| byte == b']').next());
        let loaded_modules = names.map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        Functions { types, convention, loaded_modules, ids, all, untyped }
    }

    #[inline]
    pub(super) fn at(&mut self, boot: Boot<'_>, address: u64) -> Id<Function> {
        self.ids.get(&(boot.number, address)).copied().unwrap_or_else(|| self.add(boot, address))
    }

    #[cold]
    fn add(&mut self, boot: Boot<'_>, address: u64) -> Id<Function> {
        // The symbols may still be on their way, so this goes first.
        self.types.kernel();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (name, module) = match boot.kernel.symbols.at(address) {
            Some(Symbol { name, module, .. }) => (Some(text(name)), module.map(text)),
            None => (None, None),
        };
        let candidates = self.types.candidates(module.as_deref(), &self.loaded_modules);
        if candidates.is_empty() {
            self.untyped.insert(module.clone());
        }
        let prototype = name.as_ref().and_then(|name| sole_prototype(&candidates, name));
        let signature = prototype.map(|it| self.convention.signature(it));
        let id = Id::new(self.all.len());
        self.all.push(Function { id, name, module, address, signature });
        self.ids.insert((boot.number, address), id);
        id
    }
}

/// Only the exact name counts: a clone such as `f.isra.0` may have lost or reordered the
/// parameters of `f`. Nor can static functions that share a name be told apart.
fn sole_prototype<'a>(candidates: &[&'a Btf], name: &str) -> Option<Type<'a>> {
    let mut found = candidates.iter().flat_map(|btf| {
        let is_own_function =
            |it: &Type<'_>| it.kind() == Kind::Function && btf.own_ids().contains(&it.id().0);
        btf.named(name)
            .filter(is_own_function)
            .map(move |function| (std::ptr::from_ref(*btf), function.target()))
    });
    let (owner, first) = found.next()?;
    found.all(|(btf, other)| btf == owner && other.id() == first.id()).then_some(first)
}
