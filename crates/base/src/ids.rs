//! Small typed handles to values that are stored once.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

/// The index of a `T` in an [`Interner`] or a table.
pub struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    #[inline]
    pub const fn new(index: usize) -> Self {
        Id(index as u32, PhantomData)
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

// Written out because deriving would demand the same traits of `T`.
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> std::fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// Distinct values, numbered in order of first appearance.
#[derive(Clone, Debug)]
pub struct Interner<T>(indexmap::IndexSet<T, rustc_hash::FxBuildHasher>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner(Default::default())
    }
}

impl<T: Hash + Eq> Interner<T> {
    #[inline]
    pub fn intern(&mut self, value: T) -> Id<T> {
        Id::new(self.0.insert_full(value).0)
    }

    /// Like [`Self::intern`], but copies the value only if it is new.
    pub fn intern_ref<'a, Q>(&mut self, value: &'a Q) -> Id<T>
    where
        Q: Hash + Eq + ?Sized,
        T: Borrow<Q> + From<&'a Q>,
    {
        self.find(value).unwrap_or_else(|| self.intern(value.into()))
    }

    pub fn find<Q: Hash + Eq + ?Sized>(&self, value: &Q) -> Option<Id<T>>
    where
        T: Borrow<Q>,
    {
        self.0.get_index_of(value).map(Id::new)
    }
}

impl<T> Interner<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.iter()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Id<T>, &T)> {
        self.0.iter().enumerate().map(|(index, value)| (Id::new(index), value))
    }
}

impl<T> std::ops::Index<Id<T>> for Interner<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id<T>) -> &T {
        &self.0[id.index()]
    }
}
