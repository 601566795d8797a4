//! SSA with block parameters: the representation that every Loopwright analysis and transform shares.
//!
//! Invariants:
//! - The crate knows nothing of LLVM or Cranelift. What only a bridge understands is a [`Payload`].
//! - Use lists and predecessor lists are always current; every edit goes through [`Function`].
//! - A handle is never reused, so a stale one names something removed and nothing else.
//! - The results of a terminator exist only on its own edges: they may be passed as edge arguments
//!   and used nowhere else. So every edge, an unwinding one too, can be split like any other.
//! - Debug records never influence optimization: instruction walks skip them and their operands are
//!   not uses.
//! - Poison, undef, `freeze` and the no-wrap flags mean what LLVM's language reference says.
//!   Undefined behaviour permits anything; a trap, its code and the stores before it are observable.

mod builder;
mod condition;
mod effects;
mod entities;
mod function;
mod int;
mod module;
pub mod native;
mod notes;
mod op;
pub mod semantics;
pub mod text;
mod type_tags;
mod types;
mod vector;
mod verify;

pub use builder::Builder;
pub use condition::{Condition, Logic};
pub use effects::Effects;
pub use entities::{Block, Chain, Edge, Facts, Inst, Payload, ScopeSet, Symbol, TypeNode, TypeTag, Value};
pub use function::{Constant, Function, Renumbering, Use, ValueDef};
pub use int::Int;
pub use module::{Callable, Data, Globals, Initializer, Linkage, Module, SymbolData, SymbolKind, Traits};
pub use notes::{
    Attributes, Disabled, LoopHints, LoopId, LoopRole, Notes, Request, Scope, ScopeSetData, TypeTagData,
};
pub use op::{Access, BinOp, CastOp, Flags, FloatPred, IntPred, Op, OverflowOp, RecordKind, UnOp};
pub use types::Type;
pub use vector::{Lane, VectorOp};
pub use verify::{Problem, VerifyError, verify};
