//! The tests of this crate, in one binary.

mod alias;
mod dependence;
