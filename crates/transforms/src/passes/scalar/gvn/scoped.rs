//! A table for a walk of the dominator tree in preorder, whose entries hold below the block that made them.

use loopwright_cfg::DomTree;
use loopwright_ir::Block;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::hash::Hash;

/// Where the walk is.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub dom: &'a DomTree<Block>,
    pub block: Block,
}

/// An entry whose block does not dominate the present one never will again, so it is dropped when met.
pub struct Scoped<K, V>(FxHashMap<K, SmallVec<[(Block, V); 1]>>);

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash, V: Copy> Scoped<K, V> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(FxHashMap::with_capacity_and_hasher(capacity, Default::default()))
    }

    /// The newest entry that holds here.
    pub fn get(&mut self, scope: Scope<'_>, key: &K) -> Option<V> {
        newest(self.0.get_mut(key)?, scope)
    }

    pub fn insert(&mut self, scope: Scope<'_>, key: K, value: V) {
        let stack = self.0.entry(key).or_default();
        newest(stack, scope);
        stack.push((scope.block, value));
    }

    /// The newest entry that holds here; if there is none, `value` becomes it.
    pub fn get_or_insert(&mut self, scope: Scope<'_>, key: K, value: V) -> Option<V> {
        let stack = self.0.entry(key).or_default();
        let found = newest(stack, scope);
        if found.is_none() {
            stack.push((scope.block, value));
        }
        found
    }
}

fn newest<V: Copy>(stack: &mut SmallVec<[(Block, V); 1]>, scope: Scope<'_>) -> Option<V> {
    loop {
        let &(block, value) = stack.last()?;
        if scope.dom.dominates(block, scope.block) {
            return Some(value);
        }
        stack.pop();
    }
}
