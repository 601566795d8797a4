//! The editing tools that all passes share.

pub(crate) mod blame;
pub(crate) mod body;
pub(crate) mod clauses;
pub(crate) mod clone;
pub(crate) mod cost;
pub(crate) mod expand;
pub(crate) mod fold;
pub(crate) mod form;
pub(crate) mod known;
pub(crate) mod linear;
pub(crate) mod promises;
pub(crate) mod prune;
pub(crate) mod recipe;
pub(crate) mod reduction;
pub(crate) mod ssa;
pub(crate) mod version;
