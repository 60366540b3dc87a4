//! What the standard containers' pointers really point to, where their declared type hides it.

use heatline_type_graph::{Kind, Leaf, Pointer, Role, TypeGraph, TypeId};

use crate::value::Extent;

pub(crate) struct Pointee {
    pub(crate) target: TypeId,
    pub(crate) extent: Extent,
}

/// Where the real type is found, given the record that holds the pointer.
enum Source {
    /// Its first type parameter.
    Parameter(Extent),
    /// The record itself: a node whose links are declared in its base.
    Itself,
    /// The target of the first of these typedefs that it declares.
    Alias(&'static [&'static str]),
    /// As declared, and one of an array.
    Elements,
    /// Only a record further out could say.
    Hidden,
}

/// The start of a record's name, the ends of the paths to its pointers, and the rule for them.
/// An empty path stands for any.
const RULES: &[(&str, &[&str], Source)] = &[
    ("alloc::raw_vec::RawVec<", &[""], Source::Parameter(Extent::Many)),
    ("alloc::raw_vec::RawVecInner<", &[""], Source::Hidden),
    ("hashbrown::raw::RawTable<", &[""], Source::Parameter(Extent::Table)),
    ("hashbrown::raw::RawTableInner", &[""], Source::Hidden),
    ("hashbrown::raw::Bucket<", &[""], Source::Elements),
    ("core::slice::iter::", &[""], Source::Elements),
    ("alloc::vec::into_iter::IntoIter<", &[""], Source::Elements),
    ("", &["data_ptr"], Source::Elements),
    ("std::_Rb_tree_node<", &["_M_left", "_M_right"], Source::Itself),
    ("std::_Rb_tree<", &["_M_header._M_parent"], Source::Alias(&["_Link_type", "_Node_ptr"])),
    ("std::__detail::_Hash_node<", &["_M_nxt"], Source::Itself),
    ("std::_Hashtable<", &["_M_nxt"], Source::Alias(&["__node_ptr", "__node_type"])),
    ("std::_List_node<", &["_M_next", "_M_prev"], Source::Itself),
    ("std::__cxx11::list<", &["_M_next", "_M_prev"], Source::Alias(&["_Node"])),
    ("std::_List_iterator<", &["_M_node"], Source::Alias(&["_Node"])),
    ("std::_List_const_iterator<", &["_M_node"], Source::Alias(&["_Node"])),
    ("std::_Rb_tree_iterator<", &["_M_node"], Source::Alias(&["_Link_type"])),
    ("std::_Rb_tree_const_iterator<", &["_M_node"], Source::Alias(&["_Link_type"])),
    ("std::_Fwd_list_node<", &["_M_next"], Source::Itself),
    ("std::", &["_M_start", "_M_finish", "_M_cur", "__begin_", "__end_"], Source::Elements),
    ("__gnu_cxx::__normal_iterator<", &["_M_current"], Source::Elements),
];

/// For a container's node, the base class that has its links.
pub(crate) fn links_of(types: &dyn TypeGraph, node: TypeId) -> Option<TypeId> {
    let name = types.peel(node).1.name.as_ref()?;
    RULES
        .iter()
        .find(|(record, _, it)| matches!(it, Source::Itself) && name.starts_with(record))?;
    types.record(node)?.members.first().filter(|it| it.role == Role::Base).map(|it| it.ty)
}

/// What the pointer at `leaf`, declared to point to `declared`, does point to. The outermost
/// record that has a rule decides.
pub(crate) fn pointee(types: &dyn TypeGraph, leaf: &Leaf, declared: TypeId) -> Option<Pointee> {
    let apply = |holder: TypeId, source: &Source| {
        let (target, extent) = match source {
            Source::Parameter(extent) => (*types.record(holder)?.parameters.first()?, *extent),
            Source::Itself => (holder, Extent::Unknown),
            Source::Alias(names) => {
                let class = types.peel(holder).0;
                let alias = names.iter().find_map(|name| types.inner_alias(class, name))?;
                (types.pointee(alias).unwrap_or(alias), Extent::Unknown)
            }
            Source::Elements => (declared, Extent::Many),
            Source::Hidden => return Some(None),
        };
        Some(Some(Pointee { target, extent }))
    };
    for &holder in &leaf.holders {
        let name = types.peel(holder).1.name.as_deref().unwrap_or_default();
        let mut fitting = RULES.iter().filter(|(record, paths, _)| {
            name.starts_with(record) && paths.iter().any(|path| leaf.path.ends_with(path))
        });
        if let Some(found) = fitting.find_map(|(.., source)| apply(holder, source)) {
            return found;
        }
    }
    let is_raw = matches!(types.kind(leaf.ty), Kind::Pointer { style: Pointer::Raw, .. });
    // A C++ reference may be to the first of an array, but Rust's may not.
    let is_rust = types.peel(leaf.ty).1.language == heatline_type_graph::Language::Rust;
    Some(Pointee {
        target: declared,
        extent: if is_raw || !is_rust { Extent::Unknown } else { Extent::One },
    })
}
