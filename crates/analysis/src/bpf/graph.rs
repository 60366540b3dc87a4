//! The types that a BPF program's JIT code really uses.
//!
//! Its BTF describes the source. On loading, accesses to the context and through CO-RE are
//! rewritten for the kernel's own structs, so those take the place of the program's.

use std::sync::Arc;

use heatline_base::{FxHashMap, FxHashSet};
use heatline_bpf::Program;
use heatline_btf::{self as btf, Btf, Lowered};
use heatline_type_graph::{Kind, Member, Pointer, Record, RecordKind, Type, TypeGraph, TypeId};

const FIRST_OF_KERNEL: u64 = 1 << 32;
const FIRST_MADE: u64 = 2 << 32;

pub(super) struct ProgramGraph {
    pub(super) own: Lowered,
    pub(super) kernel: Option<Lowered>,
    /// What stands in for some of the program's structs.
    replaced: FxHashMap<TypeId, TypeId>,
    /// The structs in maps and global variables, whose layout is the program's to decide.
    stored: FxHashSet<btf::TypeId>,
    made: Vec<Type>,
}

impl ProgramGraph {
    pub(super) fn new(program: &Program, kernel: Option<Arc<Btf>>) -> Option<ProgramGraph> {
        let own = program.btf.as_ref()?;
        let mut graph = ProgramGraph {
            own: Lowered::new(own.clone(), 0),
            kernel: kernel.map(|kernel| Lowered::new(kernel, FIRST_OF_KERNEL)),
            replaced: FxHashMap::default(),
            stored: stored_types(program, own),
            made: Vec::new(),
        };
        for ty in own.types().filter(|ty| ty.kind().is_composite() && !ty.is_anonymous()) {
            // CO-RE ignores what follows three underscores.
            let name = ty.name().split("___").next().unwrap_or_default();
            let replacement = match behind_context(name, program.kind) {
                Some(real) => Some(graph.kernel_struct(real, |_| true).unwrap_or_else(|| {
                    graph.make(Some(real.into()), Kind::Declaration(RecordKind::Struct))
                })),
                None if graph.stored.contains(&ty.id()) => None,
                None => graph.kernel_struct(name, |theirs| resembles(ty, theirs)),
            };
            graph.replaced.extend(replacement.map(|it| (graph.own.id(ty.id()), it)));
        }
        Some(graph)
    }

    /// `None` unless the kernel has exactly one that fits.
    pub(super) fn kernel_struct(
        &self,
        name: &str,
        fits: impl Fn(btf::Type) -> bool,
    ) -> Option<TypeId> {
        let kernel = self.kernel.as_ref()?;
        let mut found = kernel.btf().named(name).filter(|&it| it.kind().is_composite() && fits(it));
        Some(kernel.id(found.next().filter(|_| found.next().is_none())?.id()))
    }

    /// A recording does not say which accesses CO-RE moved, so any other struct may have been one.
    pub(super) fn has_sure_layout(&self, id: TypeId) -> bool {
        let own = self.own.source(id).map(|ty| ty.resolved());
        own.is_none_or(|ty| {
            !ty.kind().is_composite()
                || self.stored.contains(&ty.id())
                || self.replaced.contains_key(&self.own.id(ty.id()))
        })
    }

    pub(super) fn pointer_to(&mut self, target: TypeId) -> TypeId {
        self.make(None, Kind::Pointer { target, size: 8, style: Pointer::Raw })
    }

    /// A tracing program's context: the arguments of what it is attached to, a word each.
    pub(super) fn traced_arguments(&mut self, target: btf::TypeId) -> Option<TypeId> {
        let kernel = self.kernel.as_ref()?;
        let target = kernel.btf().get(target)?;
        let (name, prototype, hidden) = match target.name().strip_prefix("btf_trace_") {
            Some(tracepoint) => (tracepoint, target.resolved().target(), 1),
            // An iterator's context is a struct of its own.
            None if target.name().starts_with("bpf_iter_") => return None,
            None => (target.name(), target.target(), 0),
        };
        let is_word =
            |it: &btf::Parameter| kernel.btf().type_at(it.ty).size().is_some_and(|it| it <= 8);
        let member = |(parameter, index): (btf::Parameter, u64)| {
            let name =
                if parameter.name.is_empty() { &format!("arg{index}") } else { parameter.name };
            Member::field(name, kernel.id(parameter.ty), 8 * index)
        };
        let members: Vec<_> =
            prototype.parameters().skip(hidden).take_while(is_word).zip(0..).map(member).collect();
        let (name, size) = (format!("{name}_args"), 8 * members.len() as u64);
        (size > 0).then(|| {
            self.make(Some(name), Kind::Record(Record { size, members, ..Record::default() }))
        })
    }

    fn make(&mut self, name: Option<String>, kind: Kind) -> TypeId {
        self.made.push(Type::c(name, kind));
        TypeId(FIRST_MADE + self.made.len() as u64 - 1)
    }
}

impl TypeGraph for ProgramGraph {
    fn get(&self, id: TypeId) -> &Type {
        let id = self.replaced.get(&id).copied().unwrap_or(id);
        let found = match id.0 {
            FIRST_MADE.. => self.made.get((id.0 - FIRST_MADE) as usize),
            FIRST_OF_KERNEL.. => self.kernel.as_ref().map(|kernel| kernel.get(id)),
            _ => Some(self.own.get(id)),
        };
        found.unwrap_or(Type::UNKNOWN)
    }
}

/// The kernel's struct that a struct of the BPF interface is a view of.
fn behind_context(name: &str, program_kind: Option<&str>) -> Option<&'static str> {
    Some(match name {
        "__sk_buff" if program_kind == Some("flow_dissector") => "bpf_flow_dissector",
        "__sk_buff" => "sk_buff",
        "xdp_md" => "xdp_buff",
        "sk_msg_md" => "sk_msg",
        "sk_reuseport_md" => "sk_reuseport_kern",
        "bpf_sock" => "sock",
        "bpf_tcp_sock" => "tcp_sock",
        "bpf_xdp_sock" => "xdp_sock",
        "bpf_sock_addr" => "bpf_sock_addr_kern",
        "bpf_sock_ops" => "bpf_sock_ops_kern",
        "bpf_sockopt" => "bpf_sockopt_kern",
        "bpf_sk_lookup" => "bpf_sk_lookup_kern",
        "bpf_sysctl" => "bpf_sysctl_kern",
        "bpf_perf_event_data" => "bpf_perf_event_data_kern",
        _ => return None,
    })
}

/// Tells a program's view of a kernel struct from a struct of its own that shares the name.
fn resembles(ours: btf::Type, theirs: btf::Type) -> bool {
    let (ours, theirs) = (member_names(ours), member_names(theirs));
    2 * ours.intersection(&theirs).count() > ours.len()
}

fn member_names(record: btf::Type<'_>) -> FxHashSet<&str> {
    let (mut names, mut seen, mut pending) =
        (FxHashSet::default(), FxHashSet::default(), vec![record]);
    while let Some(record) = pending.pop() {
        for member in record.members() {
            if !member.name.is_empty() {
                names.insert(member.name);
            } else if seen.insert(member.ty) {
                pending.push(record.btf().type_at(member.ty).resolved());
            }
        }
    }
    names
}

fn stored_types(program: &Program, own: &Btf) -> FxHashSet<btf::TypeId> {
    let mut pending: Vec<_> =
        program.maps.iter().flat_map(|map| [map.key, map.value]).flatten().collect();
    let mut stored = FxHashSet::default();
    while let Some(ty) = pending.pop().and_then(|id| own.get(id)) {
        if ty.kind() != btf::Kind::Pointer && stored.insert(ty.id()) {
            ty.for_each_reference(|part| pending.push(part));
        }
    }
    stored
}
