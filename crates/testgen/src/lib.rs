//! Generates loop programs, and checks Loopwright on them. Seeded tests and fuzz targets share this code.
//!
//! Invariants:
//! - A [`Case`] is a function of its bytes, and any bytes give one.
//! - Programs are defined, and end unless they are meant not to, by construction: the generator picks the
//!   arguments of the calls while it builds the code. The few runs that are not are counted in the [`Tally`].
//! - Passes and their options come from the pass table, so a new pass is covered at once.
//! - A case prints as a file test that fails in the same way.

mod case;
mod dice;
mod generate;
mod properties;
mod recipe;
mod regions;
mod shrink;
mod tally;
mod tidy;

pub use case::Case;
#[doc(hidden)]
pub use dice::Dice;
pub use dice::bytes_from_seed;
pub use properties::{Failure, FailureKind, Property, check_parsers, damage};
pub use tally::Tally;
