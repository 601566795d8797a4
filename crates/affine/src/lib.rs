//! Exact integer reasoning about one loop nest, and the run-time test that it needs.
//!
//! Scalar evolution says what is always so, modulo 2^width. This crate asks what would have to be so:
//!
//! ```text
//!   for i in 0..n, j in 0..=i:  check i * w + j < len
//!
//!   lift      len - 1 - w*i - j >= 0              and provisos that rule out wrapping
//!   domain    0 <= j <= i,  0 <= i <= n - 1
//!   require   len - 1 - (w + 1)*i >= 0            with j at its limit
//!             len + w - w*n - n >= 0              with i at its limit: a clause
//!   emit      in 64 bits, and false if that overflows
//! ```
//!
//! Invariants:
//! - **A value is poison, or congruent to its [`Poly`] modulo 2^width**, wherever its provisos hold.
//! - A [`Poly`] never wraps. Only the [`Emitter`] goes back to machine words, and it checks for overflow.
//! - All reasoning is about the program as it stands, and no check of the nest is a witness to itself.
//! - All work has a budget. Running out makes an answer "unknown", never wrong.
//! - Nothing here edits a function, or knows about aliasing: the client says what is [invariant](Invariants).

mod clamped;
mod clause;
mod domain;
mod emit;
mod established;
mod exact;
mod goal;
mod lift;
mod poly;
mod polyhedron;
mod prover;
mod require;
mod symbols;
mod system;

pub use clause::{Clause, Clauses, Extent};
pub use emit::{Code, Comparison, Emitter};
pub use goal::Goal;
pub use poly::{Atom, Poly, gcd};
pub use polyhedron::Polyhedron;
pub use prover::{Hoists, Invariant, Invariants, Prover, Purpose};
pub use require::Proof;
pub use symbols::{Span, Symbols};
pub use system::{Bounds, OutOfBudget, System};
