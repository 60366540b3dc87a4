//! A map that threads fill on demand, and whose values stay where they are.

use std::hash::Hash;
use std::sync::{OnceLock, PoisonError, RwLock};

use crate::FxHashMap;

pub struct Memo<K, V> {
    places: RwLock<FxHashMap<K, usize>>,
    values: boxcar::Vec<OnceLock<V>>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo { places: RwLock::default(), values: boxcar::Vec::new() }
    }
}

impl<K: Hash + Eq, V> Memo<K, V> {
    /// `make` must not ask for its own key.
    pub fn get_or_init(&self, key: K, make: impl FnOnce() -> V) -> &V {
        let known = self.places.read().unwrap_or_else(PoisonError::into_inner).get(&key).copied();
        let place = known.unwrap_or_else(|| {
            let mut places = self.places.write().unwrap_or_else(PoisonError::into_inner);
            *places.entry(key).or_insert_with(|| self.values.push(OnceLock::new()))
        });
        self.values[place].get_or_init(make)
    }

    /// Those that have been made so far.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.values.iter().filter_map(|(_, value)| value.get())
    }
}
