//! The `.lw` text format. [`parse`] reads it, and a [`Module`] displays as it.
//!
//! ```
//! let module = loopwright_ir::text::parse(r#"
//!     data @table [constant, align(4)] = "\01\00\00\00"
//!     fn @log(i32) [effects(observable)]
//!
//!     fn @sum(%p: ptr [noalias], %n: i64) -> i64 {
//!     entry:
//!         jump head(0, 0)
//!     head(%i: i64, %sum: i64) [must_progress]:
//!         %inside = icmp ult %i, 100
//!         guard 1, %inside                  ; leaves with code 1 if false
//!         %bytes = shl nuw %i, 2
//!         %at = ptradd inbounds %p, %bytes
//!         %x: i32 = load %at                ; a type is written where the operands do not give it
//!         store %at, i32 0 [align(1)]
//!         call @log(%x)
//!         %wide: i64 = sext %x
//!         %next_sum = add %sum, %wide
//!         %next = add nsw %i, 1
//!         %more = icmp slt %next, %n
//!         br %more, head(%next, %next_sum), exit
//!     exit:
//!         ret %next_sum
//!     }
//! "#)?;
//! assert!(module.to_string().starts_with("version 1"));
//! # Ok::<(), loopwright_ir::text::ParseError>(())
//! ```
//!
//! Printing loses only the numbering of handles, unused table entries and byte offsets. Names are made
//! unique, and each block is printed after those that reach it by forward edges.

mod attributes;
mod body;
mod items;
mod lexer;
mod literal;
mod lower;
mod names;
mod print;
mod spelling;
mod version;

pub use literal::{display_bits, parse_bits};
pub use print::{display_function, display_inst, display_value};

use crate::Module;

/// Why a text is not a valid module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ParseError {
    /// The byte offset of the fault.
    pub offset: usize,
    /// What is wrong there.
    pub message: String,
}

type Result<T> = std::result::Result<T, ParseError>;

fn error(offset: usize, message: impl Into<String>) -> ParseError {
    ParseError { offset, message: message.into() }
}

/// Reads and verifies a module.
///
/// # Errors
/// At the first mistake, or if the text is of a later version of the format.
pub fn parse(text: &str) -> std::result::Result<Module, ParseError> {
    items::parse_module(text)
}
