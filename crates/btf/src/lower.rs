//! BTF as the type graph that DWARF lowers to as well.

use std::sync::{Arc, OnceLock};

use heatline_type_graph as graph;

use crate::{Btf, Kind, Member, Type, TypeId};

const PAGE: usize = 64;

type Page = Box<[OnceLock<graph::Type>; PAGE]>;

/// Lowers each type when it is first asked for. Ids keep their numbers, plus a first id that lets
/// several tables share one graph.
pub struct Lowered {
    btf: Arc<Btf>,
    first: u64,
    /// A kernel has over 100,000 types, of which a question touches a few.
    pages: Vec<OnceLock<Page>>,
}

impl Lowered {
    pub fn new(btf: Arc<Btf>, first: u64) -> Lowered {
        let pages = (0..btf.id_count()).step_by(PAGE).map(|_| OnceLock::new()).collect();
        Lowered { btf, first, pages }
    }

    pub fn btf(&self) -> &Arc<Btf> {
        &self.btf
    }

    pub fn id(&self, id: TypeId) -> graph::TypeId {
        graph::TypeId(self.first + u64::from(id.0))
    }

    /// The record behind an id of the graph, if it is this table's.
    pub fn source(&self, id: graph::TypeId) -> Option<Type<'_>> {
        self.btf.get(TypeId(id.0.checked_sub(self.first)?.try_into().ok()?))
    }

    pub fn signature(&self, prototype: Type) -> graph::Signature {
        let types = || prototype.parameters().map(|parameter| parameter.ty);
        let id = |id| (id != TypeId::VOID).then(|| self.id(id));
        graph::Signature {
            returns: id(prototype.target_id()),
            parameters: types().filter_map(id).collect(),
            variadic: types().last() == Some(TypeId::VOID),
        }
    }

    fn lower(&self, ty: Type) -> graph::Type {
        use graph::{Encoding, Kind as To, RecordKind};
        let (size, target) = (u64::from(ty.raw_size()), self.id(ty.target_id()));
        let record_kind = |is_union| if is_union { RecordKind::Union } else { RecordKind::Struct };
        let qualified = |qualifier| To::Qualified { qualifier, inner: target };
        let kind = match (ty.kind(), ty.array()) {
            (_, Some(array)) => To::Array {
                element: self.id(array.element),
                count: (array.length > 0).then_some(array.length.into()),
            },
            (Kind::Void, _) => To::Void,
            (Kind::Int, _) => To::Scalar { size, encoding: Encoding::Integer },
            (Kind::Float, _) => To::Scalar { size, encoding: Encoding::Float },
            (Kind::Enum | Kind::Enum64, _) => To::Scalar { size, encoding: Encoding::Enumeration },
            (Kind::Pointer, _) => To::Pointer {
                target,
                size: self.btf.pointer_size().into(),
                style: graph::Pointer::Raw,
            },
            (Kind::Struct | Kind::Union, _) => {
                let mut members: Vec<_> = ty.members().map(|it| self.member(it)).collect();
                members.sort_by_key(|member| member.bit_offset);
                let kind = record_kind(ty.kind() == Kind::Union);
                To::Record(graph::Record { kind, size, members, ..Default::default() })
            }
            (Kind::Forward, _) => To::Declaration(record_kind(ty.flag())),
            (Kind::Typedef, _) => To::Alias(target),
            (Kind::Const, _) => qualified("const"),
            (Kind::Volatile, _) => qualified("volatile"),
            (Kind::Restrict, _) => qualified("restrict"),
            (Kind::TypeTag, _) => return graph::Type::c(None, qualified("")),
            (Kind::Prototype, _) => To::Function(self.signature(ty)),
            _ => To::Unknown,
        };
        graph::Type::c(named(ty.name()), kind)
    }

    fn member(&self, member: Member) -> graph::Member {
        // The first BTF gave a bit field's place in its integer type instead.
        let ty = self.btf.type_at(member.ty).resolved();
        let narrowed = ty.int().filter(|int| u64::from(int.bits) < 8 * u64::from(ty.raw_size()));
        let narrowed = narrowed.filter(|int| member.bits == 0 && int.encoding != crate::Int::BOOL);
        graph::Member {
            name: named(member.name),
            ty: self.id(member.ty),
            bit_offset: u64::from(member.bit_offset)
                + narrowed.map_or(0, |it| it.bit_offset.into()),
            bit_size: narrowed
                .map(|it| it.bits.into())
                .or((member.bits > 0).then_some(member.bits)),
            role: graph::Role::Field,
        }
    }
}

fn named(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.to_owned())
}

impl graph::TypeGraph for Lowered {
    fn get(&self, id: graph::TypeId) -> &graph::Type {
        let Some(ty) = self.source(id) else { return graph::Type::UNKNOWN };
        let index = ty.id().index();
        let page =
            self.pages[index / PAGE].get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        page[index % PAGE].get_or_init(|| self.lower(ty))
    }
}
