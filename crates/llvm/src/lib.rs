//! Reads and writes LLVM IR as text, without linking LLVM.
//!
//! Invariants:
//! - The reader adds and removes no blocks, so an analysis sees the graph that LLVM sees.
//! - Only function bodies are rewritten. All other text is copied, and parsed just as far as the
//!   optimizer needs it.
//! - What the IR does not model is a payload: a piece of the input's text with holes for its operands.
//!   Equal text is the same payload.
//! - The writer accepts any function that passes the IR's verifier, and meets LLVM's further rules itself.
//! - The output does not depend on the number of threads.
//!
//! ```
//! let text = "define i8 @twice(i8 %x) {\n  %y = shl nuw i8 %x, 1\n  ret i8 %y\n}\n";
//! let (module, source) = loopwright_llvm::read(text)?;
//! assert_eq!(module.functions[0].size(), 2);
//!
//! let mut out = Vec::new();
//! loopwright_llvm::write(&module, &source, &mut out)?;
//! assert_eq!(out, text.as_bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attribute_rules;
mod debug_calls;
mod error;
mod layout;
mod lexer;
mod metadata;
mod processor;
mod read;
mod restore;
mod source;
mod spelling;
mod types;
mod write;

pub use error::{ReadError, WriteError};
pub use metadata::Position;
pub use processor::Processor;
pub use read::{interface, read, read_for};
pub use source::Source;
pub use write::write;

/// The longest input, in bytes.
pub const MAX_INPUT: usize = u32::MAX as usize;

/// How deep types and constants may nest.
pub const MAX_NESTING: usize = 256;
