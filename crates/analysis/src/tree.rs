//! A tree that grows as paths are walked from its root.

use heatline_base::{FxHashMap, Id};

pub(crate) const ROOT: usize = 0;

pub(crate) struct Node<K, V> {
    /// Only the root has none.
    pub(crate) key: Option<Id<K>>,
    pub(crate) value: V,
    pub(crate) children: Vec<usize>,
}

pub(crate) struct Tree<K, V> {
    /// A child comes after its parent.
    pub(crate) nodes: Vec<Node<K, V>>,
    edges: FxHashMap<(usize, Id<K>), usize>,
}

impl<K, V: Default> Default for Tree<K, V> {
    fn default() -> Self {
        let root = Node { key: None, value: V::default(), children: Vec::new() };
        Tree { nodes: vec![root], edges: FxHashMap::default() }
    }
}

impl<K, V: Default> Tree<K, V> {
    pub(crate) fn child(&mut self, parent: usize, key: Id<K>) -> usize {
        *self.edges.entry((parent, key)).or_insert_with(|| {
            let child = self.nodes.len();
            self.nodes[parent].children.push(child);
            self.nodes.push(Node { key: Some(key), value: V::default(), children: Vec::new() });
            child
        })
    }

    /// Each node below the root with its depth, followed by those of its children that `arrange`
    /// keeps, in the order that it gives them.
    pub(crate) fn depth_first(
        &self,
        arrange: impl Fn(&mut Vec<usize>),
    ) -> impl Iterator<Item = (usize, Id<K>, &V)> {
        let mut pending = vec![(ROOT, 0_usize)];
        let visit = std::iter::from_fn(move || {
            let (index, depth) = pending.pop()?;
            let mut children = self.nodes[index].children.clone();
            arrange(&mut children);
            pending.extend(children.into_iter().rev().map(|child| (child, depth + 1)));
            Some((depth, &self.nodes[index]))
        });
        visit.filter_map(|(depth, node)| Some((depth.checked_sub(1)?, node.key?, &node.value)))
    }
}
