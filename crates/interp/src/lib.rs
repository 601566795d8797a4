//! The reference interpreter: the executable meaning of Loopwright's IR.
//!
//! A [`Machine`] runs functions of a module. A [`Host`], such as [`Libc`], answers for what has no body,
//! and an [`Observer`] watches each step. The [`trial`] module compares two versions of a module.
//!
//! Invariants:
//! - Arithmetic comes from [`loopwright_ir::semantics`], which the constant folder uses too.
//! - A run is deterministic, addresses included, and calls do not use the host's stack.
//! - What cannot be run is [`Stop::Unsupported`], never a guess.
//! - The module must verify. Promises about aliasing (`noalias`, scopes, type tags) and about the effects
//!   of calls are not checked.

mod datum;
mod execute;
mod hooks;
mod libc;
mod machine;
mod memory;
mod stop;
pub mod trial;

pub use datum::Datum;
pub use hooks::{Frame, Host, Observer, Reply, Request};
pub use libc::Libc;
pub use machine::{Machine, Settings};
pub use memory::Memory;
pub use stop::{Stop, Trap, Undefined};
