//! What type tags say about two accesses.

use crate::{Globals, TypeNode, TypeTag, TypeTagData};
use std::iter::successors;

/// The most levels of a type that are looked at.
const MAX_DEPTH: usize = 64;

impl Globals {
    /// Whether accesses with these tags cannot touch the same byte, unless a store has given it another type since.
    pub fn types_differ(&self, a: TypeTag, b: TypeTag) -> bool {
        if a == b {
            return false;
        }
        let (a, b) = (&self[a], &self[b]);
        let Some(common) = common_type(self, a, b) else { return false };
        !meets_inside(self, a, b, common).or_else(|| meets_inside(self, b, a, common)).unwrap_or(false)
    }

    /// Whether bytes that a load with `tag` has read keep their type if a store with it writes them back. They may have had
    /// another if there is no tag, if other types derive from the tag's, if it is that of a field too, or if some tag
    /// belongs to another language.
    pub fn is_one_type(&self, tag: Option<TypeTag>) -> bool {
        let Some(own @ TypeTagData { base, access, .. }) = tag.map(|tag| &self[tag]) else {
            return self.type_tags().len() == 0;
        };
        let extends =
            |fields: &[(u64, TypeNode)]| fields == [(0, *access)] || fields.iter().any(|(_, ty)| ty == base);
        !self.type_nodes().any(|(_, fields)| extends(fields))
            && self.type_tags().all(|(_, other)| common_type(self, own, other).is_some())
    }
}

/// The nearest type from which both access types derive. Without one, the tags belong to different languages.
fn common_type(globals: &Globals, a: &TypeTagData, b: &TypeTagData) -> Option<TypeNode> {
    let generalizations = |ty: TypeNode| {
        successors(Some(ty), |&ty| globals[ty].first().map(|&(_, parent)| parent)).take(MAX_DEPTH)
    };
    generalizations(a.access).find(|&ty| generalizations(b.access).any(|other| other == ty))
}

/// If the path of `outer` leads through the object type of `inner`, whether the accesses may meet there.
fn meets_inside(
    globals: &Globals,
    outer: &TypeTagData,
    inner: &TypeTagData,
    common: TypeNode,
) -> Option<bool> {
    if outer.base == outer.access && outer.access == common {
        return Some(true);
    }
    let (mut ty, mut offset) = (outer.base, outer.offset);
    for _ in 0..MAX_DEPTH {
        if ty == inner.base {
            return Some(offset == inner.offset || ty == outer.access || inner.base == inner.access);
        }
        let fields = &globals[ty];
        let (start, field) = fields[fields.partition_point(|&(start, _)| start <= offset).checked_sub(1)?];
        (ty, offset) = (field, offset - start);
    }
    Some(true)
}
