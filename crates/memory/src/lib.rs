//! What memory an instruction, a loop or a function can touch.
//!
//! Invariants:
//! - Every answer errs toward "may". Each walk has a budget, and running out gives that answer too.
//! - [`Aliases`] compares accesses as if each SSA value had one meaning for both. Where a back edge may lie
//!   between them, ask the view that [`Aliases::across`] or [`Aliases::across_cycles`] returns.
//! - Type tags and scopes speak only of accesses that run. For an access that a transform adds or
//!   speculates, use [`Location::untagged`]. Types do not let a store overtake anything: see
//!   [`Location::untyped`].
//! - Escape is a property of the whole function: a pointer that escapes anywhere has escaped everywhere.
//! - Nothing here edits a function.

mod address;
mod alias;
mod dependence;
mod escape;
mod infer;
mod location;
mod loop_memory;
mod object;
mod safety;
mod scopes;
mod touch;

pub use alias::{Alias, AliasCache, Aliases};
pub use dependence::{
    AffineRegion, Dependence, Dependences, Distance, Meeting, Pointer, Reference, Subscripted,
};
pub use infer::{Inferred, infer_effects};
pub use location::Location;
pub use loop_memory::LoopMemory;
pub use object::{Base, Object};
