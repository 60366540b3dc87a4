//! One function's code, variables and calls.

use std::ops::Range;
use std::sync::Arc;

use gimli::{AttributeValue, DebuggingInformationEntry};
use heatline_base::{FileAddress, FxHashMap};
use heatline_type_graph::{Arguments, Base, Callee, Language, Location, TypeId, Variable};

use super::DwarfTypes;
use super::entry::Entry;
use super::location::{FrameBase, for_each_piece, frame_base};

/// No architecture has a general register with a higher number.
const LAST_REGISTER: u16 = 31;

#[derive(Clone, Debug, Default)]
pub struct FunctionInfo {
    pub entry: FileAddress,
    /// In order of address.
    pub ranges: Vec<Range<FileAddress>>,
    /// Those of inlined calls too, from the outermost scope in.
    pub variables: Vec<Variable>,
    pub returns: Option<TypeId>,
    /// The register in which the first parameter starts on entry.
    pub first_argument: Option<u16>,
    pub language: Language,
    pub is_assembly: bool,
    /// Its unit describes more than functions and lines.
    pub has_types: bool,
    is_from_gcc: bool,
    /// The callee of each call that names one, by return address.
    callees: FxHashMap<u64, TypeId>,
}

type Identity = (Option<Arc<str>>, TypeId);

/// Where a function's parameters are on entry.
struct Parameters {
    variables: Vec<Variable>,
    /// The register in which the first of them starts.
    first: Option<u16>,
}

struct Walk<'s, 'a> {
    types: &'s DwarfTypes<'a>,
    frame_base: FrameBase,
    /// The code of the scopes that are open, each with its depth.
    scopes: Vec<(isize, Vec<Range<u64>>)>,
    /// By abstract origin, which all inlined copies of a variable share.
    identities: FxHashMap<TypeId, Option<Identity>>,
    /// In Go, the types of the variables that have one name and one depth.
    namesakes: FxHashMap<(Option<Arc<str>>, isize), Vec<TypeId>>,
    function: FunctionInfo,
}

impl<'a> DwarfTypes<'a> {
    /// Where the function starts whose code includes `address`.
    pub fn entry_of(&self, address: FileAddress) -> Option<FileAddress> {
        Some(FileAddress(self.unit_at(address)?.function_at(address.0)?.ranges().next()?.start))
    }

    /// The function whose code includes `address`.
    pub fn function_at(&self, address: FileAddress) -> Option<FunctionInfo> {
        let root = self.unit_at(address)?.function_at(address.0)?;
        let (unit, mut walk) = (root.unit, Walk::new(self, &root)?);
        let mut entries = unit.unit.entries_raw(Some(root.raw.offset)).ok()?;
        let mut entry = Entry { unit, raw: DebuggingInformationEntry::null() };
        entries.read_entry(&mut entry.raw).ok()?;
        let mut nested_function = None;
        while entries.next_depth() > 0
            && let Ok(is_entry) = entries.read_entry(&mut entry.raw)
        {
            nested_function = nested_function.filter(|&depth| entry.raw.depth > depth);
            if is_entry && nested_function.is_none() {
                nested_function =
                    (entry.tag() == gimli::DW_TAG_subprogram).then_some(entry.raw.depth);
                walk.visit(&entry);
            }
        }
        walk.drop_cases();
        let first_argument = self.parameters(&root, walk.function.entry).and_then(|it| it.first);
        // After gcc's link-time optimisation, the types are in other units.
        let has_types = unit.index().has_types || !walk.function.variables.is_empty();
        Some(FunctionInfo { first_argument, has_types, ..walk.function })
    }

    /// `is_clone` says whether the target's symbol is that of a copy with another signature.
    pub fn callee(
        &self,
        caller: &FunctionInfo,
        return_address: u64,
        target: Option<FileAddress>,
        is_clone: bool,
    ) -> Option<Callee> {
        let named = caller.callees.get(&return_address).and_then(|&id| self.entry(id));
        // gcc gives a function a new symbol if it changes its signature. LLVM does not.
        let is_settled = !is_clone && caller.is_from_gcc && named.is_some();
        // Opening the callee's unit costs too much in a file as large as a kernel.
        let concrete = target.filter(|_| !is_settled).and_then(|target| {
            let unit = self.unit_at(if self.is_searched() { target } else { caller.entry })?;
            unit.function_at(target.0)
        });
        let declared = self.with_origins(named.or(concrete.clone())?).last()?;
        let located = concrete.and_then(|it| self.parameters(&it, target?));
        let is_intact = caller.is_from_gcc || declared.flag(gimli::DW_AT_external);
        let is_c = matches!(declared.unit.language, Language::C | Language::Cpp);
        let first_argument = located.as_ref().and_then(|it| it.first);
        let arguments = match located {
            Some(Parameters { variables, .. }) if is_clone || !caller.is_from_gcc => {
                Arguments::Located(variables)
            }
            _ if is_intact && is_c && !is_clone => Arguments::ByAbi,
            _ => Arguments::Located(Vec::new()),
        };
        Some(Callee { signature: self.signature(&declared), arguments, first_argument })
    }

    /// `None` for code that is not optimised, whose locations hold only after its prologue.
    fn parameters(&self, function: &Entry<'_, 'a>, entry: FileAddress) -> Option<Parameters> {
        let mut walk = Walk::new(self, function)?;
        let (mut is_optimised, mut ends) = (false, Vec::new());
        let is_early = |it: &Entry<'_, 'a>| it.tag() != gimli::DW_TAG_inlined_subroutine;
        for child in function.children().take_while(is_early) {
            if child.tag() == gimli::DW_TAG_formal_parameter {
                let location = child.value(gimli::DW_AT_location);
                is_optimised |= location.is_none_or(|it| it.exprloc_value().is_none());
                walk.variable(&child);
                walk.function.variables.retain(|it| it.code.start == entry.0);
                ends.push(walk.function.variables.len());
            }
        }
        let variables = walk.function.variables;
        is_optimised |= variables.iter().any(|it| matches!(it.location, Location::Value(..)));

        // An instance may leave out a dead parameter, and a Rust closure its environment.
        let declared = self.with_origins(function.clone()).last()?;
        let lists_all = self.signature(&declared).parameters.len() == ends.len()
            && !declared.name_bytes()?.starts_with(b"{");
        let start = |it: &Variable| match it.location {
            Location::Value(Base::Register(register), 0)
            | Location::Memory(Base::Register(register), 0) => {
                it.piece.as_ref().is_none_or(|piece| piece.start == 0).then_some(register)
            }
            _ => None,
        };
        let first_end = ends.first().filter(|_| lists_all);
        let first = first_end.and_then(|&end| variables[..end].iter().find_map(start));
        is_optimised.then_some(Parameters { variables, first })
    }
}

impl<'s, 'a> Walk<'s, 'a> {
    fn new(types: &'s DwarfTypes<'a>, root: &Entry<'_, 'a>) -> Option<Self> {
        let (unit, ranges): (_, Vec<_>) = (root.unit, root.ranges().collect());
        let base = root.value(gimli::DW_AT_frame_base).and_then(|it| it.exprloc_value());
        let mut function = FunctionInfo {
            entry: FileAddress(ranges.first()?.start),
            ranges: ranges.iter().map(|it| FileAddress(it.start)..FileAddress(it.end)).collect(),
            returns: types.result_type(root),
            language: unit.language,
            is_from_gcc: unit.is_from_gcc,
            is_assembly: unit.is_assembly,
            ..FunctionInfo::default()
        };
        function.ranges.sort_unstable_by_key(|range| range.start);
        function.ranges.dedup_by(|next, kept| next.start < kept.end);
        Some(Walk {
            types,
            frame_base: base.and_then(|base| frame_base(base, unit.unit.encoding())),
            scopes: vec![(0, ranges)],
            identities: FxHashMap::default(),
            namesakes: FxHashMap::default(),
            function,
        })
    }

    fn visit(&mut self, entry: &Entry<'_, 'a>) {
        while self.scopes.pop_if(|(depth, _)| *depth >= entry.raw.depth).is_some() {}
        match entry.tag() {
            gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                self.scopes.push((entry.raw.depth, entry.ranges().collect()));
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => _ = self.variable(entry),
            gimli::DW_TAG_call_site => {
                self.call(entry, gimli::DW_AT_call_return_pc, gimli::DW_AT_call_origin)
            }
            gimli::DW_TAG_GNU_call_site => {
                self.call(entry, gimli::DW_AT_low_pc, gimli::DW_AT_abstract_origin)
            }
            _ => {}
        }
    }

    /// Each case of a type switch has its own variable, which Go locates outside that case too.
    fn drop_cases(&mut self) {
        for ((name, _), types) in &self.namesakes {
            if types.iter().any(|&ty| ty != types[0]) {
                self.function.variables.retain(|it| it.name != *name || !types.contains(&it.ty));
            }
        }
    }

    fn call(&mut self, entry: &Entry<'_, 'a>, return_address: gimli::DwAt, callee: gimli::DwAt) {
        let call = entry.address(return_address).zip(self.types.reference(entry, callee));
        self.function.callees.extend(call);
    }

    fn variable(&mut self, entry: &Entry<'_, 'a>) -> Option<()> {
        let (location, types) = (entry.value(gimli::DW_AT_location), self.types);
        let may_be_case =
            entry.unit.language == Language::Go && entry.tag() == gimli::DW_TAG_variable;
        (location.is_some() || may_be_case).then_some(())?;
        let identify = |entry: Entry<'_, 'a>| {
            let typed =
                types.with_origins(entry).find(|it| it.value(gimli::DW_AT_type).is_some())?;
            Some((typed.name().map(Arc::from), types.type_of(&typed)))
        };
        let (name, ty) = match types.reference(entry, gimli::DW_AT_abstract_origin) {
            Some(origin) if entry.value(gimli::DW_AT_type).is_none() => self
                .identities
                .entry(origin)
                .or_insert_with(|| identify(types.entry(origin)?))
                .clone()?,
            _ => identify(entry.clone())?,
        };
        if may_be_case {
            self.namesakes.entry((name.clone(), entry.raw.depth)).or_default().push(ty);
        }
        let (location, unit, variables) = (location?, entry.unit, &mut self.function.variables);
        let mut add = |code: Range<u64>, expression| {
            for_each_piece(expression, unit.unit.encoding(), self.frame_base, |location, piece| {
                if !matches!(location, Location::Value(Base::Register(number), _) if number > LAST_REGISTER)
                {
                    variables.push(Variable {
                        name: name.clone(),
                        ty,
                        code: code.clone(),
                        location,
                        piece,
                    });
                }
            });
        };
        if let AttributeValue::Exprloc(expression) = location {
            self.scopes.last()?.1.iter().for_each(|code| add(code.clone(), expression));
        } else {
            entry.locations(location)?.for_each(|(code, expression)| add(code, expression));
        }
        Some(())
    }
}
