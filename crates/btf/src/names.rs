//! Finding types by name.

use std::hash::BuildHasher;

use heatline_base::FxHashMap;

use crate::{Btf, Kind, Type, TypeId};

/// A chained hash table of a table's own types, in two flat arrays of ids. 0 ends a chain.
pub(crate) struct NameIndex {
    heads: Vec<u32>,
    next: Vec<u32>,
}

impl NameIndex {
    fn new(btf: &Btf) -> NameIndex {
        let ids = btf.own_ids();
        let heads = vec![0; ids.len().next_power_of_two()];
        let mut index = NameIndex { heads, next: vec![0; ids.len()] };
        for id in ids.clone().rev() {
            let ty = btf.type_at(TypeId(id));
            if !ty.is_anonymous() {
                let bucket = index.bucket(ty.name());
                index.next[(id - ids.start) as usize] =
                    std::mem::replace(&mut index.heads[bucket], id);
            }
        }
        index
    }

    fn bucket(&self, name: &str) -> usize {
        FxHashMap::<(), ()>::default().hasher().hash_one(name) as usize & (self.heads.len() - 1)
    }
}

impl Btf {
    /// The types of this name: the table's own in order of id, then the base's. The first call
    /// builds an index.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = Type<'a>> {
        let candidates = self.tables().flat_map(move |table| {
            let index = table.names.get_or_init(|| NameIndex::new(table));
            let link = |id: u32| (id != 0).then_some(id);
            std::iter::successors(link(index.heads[index.bucket(name)]), move |id| {
                link(index.next[(id - table.own_ids().start) as usize])
            })
        });
        candidates.map(|id| self.type_at(TypeId(id))).filter(move |ty| ty.name() == name)
    }

    /// The types of this name, in order of id. For a single question it is quicker than the index.
    pub fn scan_for<'a>(&'a self, name: &str) -> impl Iterator<Item = Type<'a>> + use<'a> {
        let ending = [name, "\0"].concat();
        let mut offsets = Vec::new();
        for table in self.tables().filter(|_| !name.is_empty()) {
            let found = memchr::memmem::find_iter(table.own_strings().as_bytes(), &ending);
            offsets.extend(found.map(|at| table.string_range().start + at as u32));
        }
        offsets.sort_unstable();
        self.types().filter(move |ty| offsets.binary_search(&ty.word(0)).is_ok())
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Btf> {
        std::iter::successors(Some(self), |table| table.base().map(|base| &**base))
    }

    /// The first of [`Self::named`] that is of this kind.
    pub fn find(&self, kind: Kind, name: &str) -> Option<Type<'_>> {
        self.named(name).find(|ty| ty.kind() == kind)
    }
}
