//! What seeds the inference of types in a BPF function: its arguments, and what helpers return.

use std::sync::Arc;

use heatline_base::{FileAddress, RuntimeAddress};
use heatline_btf as btf;
use heatline_debug_info::Symbol;
use heatline_type_graph::{Base, FrameRules, Location, TypeGraph, TypeId, Variable};
use heatline_type_inference::{
    DataType, Function, Inference, Program, Target, Unknown, argument_variables,
};

use super::code::BpfCode;
use super::graph::ProgramGraph;
use super::lookups::{self, Fetched};
use crate::code::Code;
use crate::types::{Accesses, TypeSource};

pub(super) struct BpfTypes<'a> {
    code: &'a BpfCode,
    graph: ProgramGraph,
    variables: Vec<Variable>,
    /// LLVM may drop or replace a static function's parameters, and its BTF does not tell.
    has_doubtful_arguments: bool,
}

/// JIT code comes with no image, and no table of what its addresses are.
struct NoImage;

impl Program for NoImage {}

impl<'a> BpfTypes<'a> {
    pub(super) fn new(code: &'a BpfCode) -> Option<Self> {
        let declaration = code.program.declaration(code.function())?;
        let graph = ProgramGraph::new(&code.program, code.kernel_btf.clone())?;
        let takes_pointers = (declaration.target().parameters())
            .any(|it| declaration.btf().type_at(it.ty).resolved().kind() == btf::Kind::Pointer);
        let has_doubtful_arguments =
            takes_pointers && code.index > 0 && declaration.linkage() == Some("static");
        let mut types = BpfTypes { code, graph, variables: Vec::new(), has_doubtful_arguments };
        types.add_arguments(declaration);
        types.add_helper_results();
        Some(types)
    }

    fn add_arguments(&mut self, declaration: btf::Type) -> Option<()> {
        let parameter = |it: btf::Parameter| (Some(Arc::from(it.name)), self.graph.own.id(it.ty));
        let mut parameters: Vec<_> = declaration.target().parameters().map(parameter).collect();
        let attached = self.code.program.loaded.as_ref().and_then(|it| it.traced);
        if let (0, [(_, context)], Some(target)) = (self.code.index, &mut parameters[..], attached)
            && let Some(arguments) = self.graph.traced_arguments(target)
        {
            *context = self.graph.pointer_to(arguments);
        }
        let entry = FileAddress(self.code.function().address?.0);
        self.variables = argument_variables(&self.graph, self.code.arch?, entry, &parameters);
        Some(())
    }

    fn add_helper_results(&mut self) -> Option<()> {
        let (code, function) = (self.code, self.code.function());
        let mut disassembler = (code as &dyn Code).disassembler(Default::default())?;
        let end = function.address? + function.size;
        for (index, line) in function.lines.iter().enumerate() {
            let Some(fetched) = lookups::fetched_at(line) else { continue };
            let next = function.lines.get(index + 1).map_or(Some(end), |next| next.address)?;
            let start = FileAddress(line.address?.0);
            let bytes = code.bytes_from(start)?.get(..(next - line.address?).try_into().ok()?)?;
            let place = lookups::result(
                &fetched,
                code.arch?,
                &disassembler.decode_all(bytes, start),
                bytes,
            );
            if let Some(((address, register), target)) = place.zip(self.pointee(&fetched)) {
                self.variables.push(Variable {
                    name: None,
                    ty: self.graph.pointer_to(target),
                    code: address.0..address.0.saturating_add(1),
                    location: Location::Value(Base::Register(register), 0),
                    piece: None,
                });
            }
        }
        Some(())
    }

    fn pointee(&self, fetched: &Fetched) -> Option<TypeId> {
        match fetched {
            Fetched::CurrentTask => self.graph.kernel_struct("task_struct", |_| true),
            Fetched::ValueOf { map } => Some(
                self.graph.own.id(self
                    .code
                    .program
                    .maps
                    .iter()
                    .find(|it| it.name == *map)?
                    .value?),
            ),
        }
    }

    /// An answer that rests on a doubt stands only if the instruction's source line names the field.
    fn is_trusted(&self, address: FileAddress, data: &DataType) -> bool {
        if !self.has_doubtful_arguments && data.id.is_none_or(|id| self.graph.has_sure_layout(id)) {
            return true;
        }
        fn words(text: &str) -> impl Iterator<Item = &str> {
            let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            words.filter(|word| word.starts_with(|first: char| !first.is_ascii_digit()))
        }
        let line = self.code.function().lines_through(RuntimeAddress(address.0)).last();
        let mut names =
            data.fields.iter().flat_map(|it| &it.paths).filter_map(|path| words(path).last());
        line.is_some_and(|line| names.any(|name| words(&line.text).any(|word| word == name)))
    }
}

impl TypeSource for BpfTypes<'_> {
    fn graph(&self) -> &dyn TypeGraph {
        &self.graph
    }

    fn accesses(&self, inference: &mut Inference<'_>, symbol: Symbol<'_>) -> Accesses {
        let function = Function {
            arch: self.code.arch.ok_or(Unknown::Architecture)?,
            entry: symbol.start,
            parts: vec![(symbol.start, self.code.bytes_from(symbol.start).ok_or(Unknown::NoCode)?)],
            variables: self.variables.clone(),
            frame: FrameRules::default(),
        };
        let mut accesses = inference.accesses(&NoImage, &function).ok_or(Unknown::Architecture)?;
        for access in &mut accesses {
            if matches!(&access.target, Target::Data(data) if !self.is_trusted(access.address, data))
            {
                access.target = Target::Unknown(Unknown::UntypedPointer);
            }
        }
        Ok(accesses.into())
    }
}
