//! An ELF file and its DWARF as the input of inference.

use heatline_base::{FileAddress, Memo};
use heatline_debug_info::{
    Data, DataPlace, Declared, DwarfTypes, FunctionInfo, Image, Region, Relocated, Symbol,
};
use heatline_type_graph::{Callee, Global, Language, TypeGraph, TypeId};
use heatline_type_inference::{
    Function, Inference, Machinery, Program, Space, Target, Unknown, Word, goroutine_variable,
    result_variable,
};

use super::no_return::can_return;
use super::{Accesses, TypeSource};

pub(crate) struct DwarfSource<'a> {
    image: &'a Image,
    types: DwarfTypes<'a>,
    data: Data<'a>,
    returns: Memo<u64, bool>,
    /// By entry, so that a function and its cold part are solved once.
    accesses: Memo<FileAddress, Accesses>,
}

impl<'a> DwarfSource<'a> {
    pub(crate) fn new(image: &'a Image) -> Option<Self> {
        let (types, returns) = (image.debug_info()?.types(), Memo::default());
        Some(DwarfSource {
            image,
            types,
            data: Data::new(image),
            returns,
            accesses: Memo::default(),
        })
    }

    fn infer(&self, inference: &mut Inference<'_>, entry: FileAddress) -> Accesses {
        let mut info = self.types.function_at(entry).ok_or(Unknown::NoDebugInfo)?;
        let part = |range: &std::ops::Range<FileAddress>| {
            let bytes = self.image.binary().code_from(range.start)?;
            Some((range.start, bytes.get(..(range.end - range.start) as usize)?))
        };
        let arch = self.image.binary().arch.ok_or(Unknown::Architecture)?;
        let result = |ty| result_variable(&self.types, arch, entry, ty, info.first_argument);
        info.variables.extend(info.returns.and_then(result));
        // Assembly that follows the older ABI may use the goroutine's register for anything.
        let is_old = || self.image.symbol_at(entry).is_some_and(|it| it.name.ends_with(b".abi0"));
        if info.language == Language::Go && !is_old() {
            let goroutine = self.types.goroutine();
            info.variables.extend(goroutine.and_then(|ty| goroutine_variable(arch, entry, ty)));
        }
        let function = Function {
            arch,
            entry: info.entry,
            parts: info.ranges.iter().map(part).collect::<Option<_>>().ok_or(Unknown::NoCode)?,
            variables: std::mem::take(&mut info.variables),
            frame: self.image.call_frames().rules(info.ranges.iter().map(|range| range.start)),
        };
        let cause = match info {
            FunctionInfo { is_assembly: true, .. } => Some(Unknown::Assembly),
            FunctionInfo { has_types: false, .. } => Some(Unknown::NoDebugInfo),
            _ => None,
        };
        let around = Around { source: self, info };
        let mut accesses = inference.accesses(&around, &function).ok_or(Unknown::Architecture)?;
        for access in &mut accesses {
            if let Target::Unknown(why @ (Unknown::UntypedPointer | Unknown::Temporary)) =
                &mut access.target
            {
                *why = cause.unwrap_or(*why);
            }
        }
        Ok(accesses.into())
    }

    fn global_at(&self, user: FileAddress, place: DataPlace) -> Option<Global> {
        self.types.global(user, place, || self.data.symbols(place))
    }
}

impl TypeSource for DwarfSource<'_> {
    fn graph(&self) -> &dyn TypeGraph {
        &self.types
    }

    fn accesses(&self, inference: &mut Inference<'_>, symbol: Symbol<'_>) -> Accesses {
        let entry = self.types.entry_of(symbol.start).ok_or(Unknown::NoDebugInfo)?;
        self.accesses.get_or_init(entry, || self.infer(inference, entry)).clone()
    }

    fn global(&self, user: FileAddress, address: FileAddress) -> Option<Global> {
        self.data.region(address.0)?;
        self.global_at(user, DataPlace { is_thread_local: false, address: address.0 })
    }

    fn declaration(&self, record: TypeId) -> Option<(Declared, Vec<(String, Declared)>)> {
        self.types.declaration(record)
    }
}

/// The program as one function sees it.
struct Around<'s, 'a> {
    source: &'s DwarfSource<'a>,
    info: FunctionInfo,
}

impl Program for Around<'_, '_> {
    fn language(&self) -> Language {
        self.info.language
    }

    fn global(&self, space: Space, address: i64) -> Option<Global> {
        let is_thread_local = space == Space::Thread;
        let base = if is_thread_local { self.source.data.thread_block } else { 0 };
        let place =
            DataPlace { is_thread_local, address: address.wrapping_sub(base).cast_unsigned() };
        let global = self.source.global_at(self.info.entry, place)?;
        Some(Global { start: global.start.wrapping_add(base), ..global })
    }

    fn is_address(&self, constant: i64) -> bool {
        let data = &self.source.data;
        !data.is_position_independent
            && data.region(constant.cast_unsigned()).is_some_and(|it| it != Region::Code)
    }

    fn machinery(&self, address: u64) -> Option<Machinery> {
        match self.source.data.region(address)? {
            Region::Got => Some(Machinery::Linkage),
            Region::Constant | Region::Code => Some(Machinery::Literal),
            Region::Variables => None,
        }
    }

    fn bytes(&self, address: u64) -> Option<&[u8]> {
        self.source.data.bytes(address)
    }

    fn word(&self, address: u64) -> Option<Word> {
        match self.source.data.word(address)? {
            Relocated::Address(to) => Some(Word::Address(to)),
            Relocated::ThreadOffset(offset) => Some(Word::ThreadOffset(offset)),
            Relocated::ThreadIndex(_) => None,
        }
    }

    fn thread_variable(&self, descriptor: u64) -> Option<i64> {
        match self.source.data.word(descriptor)? {
            Relocated::ThreadIndex(offset) => Some(offset),
            _ => None,
        }
    }

    fn callee(&self, return_address: u64, target: Option<u64>) -> Option<Callee> {
        let (image, target) = (self.source.image, target.map(FileAddress));
        // gcc names a clone `f.isra.0`.
        let is_clone =
            target.and_then(|it| image.symbol_at(it)).is_some_and(|it| it.name.contains(&b'.'));
        self.source.types.callee(&self.info, return_address, target, is_clone)
    }

    fn returns(&self, target: u64) -> bool {
        *self.source.returns.get_or_init(target, || {
            can_return(self.source.image, &self.source.data, target).unwrap_or(true)
        })
    }
}
