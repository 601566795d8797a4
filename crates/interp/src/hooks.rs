//! How the world outside the module takes part in a run.

use crate::{Datum, Memory, Stop};
use loopwright_ir::{Block, Edge, Function, Inst, Payload, Symbol, SymbolData, Value};

/// Runs what the module does not define. `()` is the host that supports nothing.
pub trait Host {
    /// Runs a function that has no body.
    ///
    /// # Errors
    /// To end the run. [`Stop::Unwind`] throws an exception instead, which an `invoke` can catch.
    fn call(&mut self, callee: &SymbolData, _request: Request<'_>) -> Result<Reply, Stop> {
        Err(Stop::Unsupported(format!("@{}, which has no body", callee.name)))
    }

    /// Runs an opaque instruction or terminator.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    fn opaque(&mut self, _payload: Payload, _request: Request<'_>) -> Result<Reply, Stop> {
        Err(Stop::Unsupported("an instruction that the IR does not model".to_owned()))
    }

    /// The number in a variable that the module declares but does not initialize.
    fn variable(&mut self, _name: &str) -> Option<u64> {
        None
    }
}

impl Host for () {}

/// One call or opaque instruction that a [`Host`] is asked to run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The function that it stands in.
    pub func: &'a Function,
    /// The instruction.
    pub inst: Inst,
    /// Its operands, without the callee.
    pub args: &'a [Datum],
    /// All memory.
    pub memory: &'a mut Memory,
}

/// What a [`Host`] answers. Missing results are undef, and surplus ones are dropped.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reply {
    /// The results.
    pub results: Vec<Datum>,
    /// For an opaque terminator, the index of the edge that it takes.
    pub edge: usize,
}

impl From<Datum> for Reply {
    fn from(result: Datum) -> Self {
        Self { results: vec![result], edge: 0 }
    }
}

/// Watches a run. `()` is the observer that does nothing, and costs nothing.
pub trait Observer {
    /// A block was entered and has its parameters. There is no edge into the entry block.
    fn enter(&mut self, _frame: Frame<'_>, _block: Block, _by: Option<Edge>) {}

    /// An instruction is about to run.
    fn before(&mut self, _frame: Frame<'_>, _inst: Inst) {}

    /// An instruction that is no terminator has run, or an `invoke` has returned or caught an exception.
    /// Its results, which are not in the frame yet, may be changed.
    fn after(&mut self, _frame: Frame<'_>, _inst: Inst, _results: &mut [Datum]) {}

    /// Whether a guard whose condition holds fails anyway, or a widenable condition is false.
    fn fails_early(&mut self) -> bool {
        false
    }
}

impl Observer for () {}

/// The running call, as an [`Observer`] sees it.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub(crate) func: &'a Function,
    pub(crate) values: &'a [Datum],
    pub(crate) addresses: &'a [Datum],
    pub(crate) depth: usize,
}

impl<'a> Frame<'a> {
    /// The function.
    pub fn func(self) -> &'a Function {
        self.func
    }

    /// The number of calls around this one.
    pub fn depth(self) -> usize {
        self.depth
    }

    /// A pointer to a symbol.
    pub fn address(self, symbol: Symbol) -> Datum {
        self.addresses[symbol.index()]
    }

    /// What `value` last became in this call; poison if its definition has not run.
    pub fn value(self, value: Value) -> Datum {
        self.values[value.index()]
    }
}
