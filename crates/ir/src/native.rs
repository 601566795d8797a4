//! What machine code needs to know of a module and no pass does: how symbols link, and how calls pass values.
//!
//! A bridge fills an [`Interface`] from a list of what it understands, and records anything else as an
//! obstacle, which a code generator must refuse. The text format holds none of this.

use crate::{Constant, Initializer, Linkage, Payload, Symbol, SymbolData, Traits};
use std::collections::BTreeMap;

/// How a module meets the linker and foreign code. The default adds nothing to what the module says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interface {
    /// A symbol without an entry links as [`Linking::implied`] says.
    pub symbols: BTreeMap<Symbol, Linking>,
    /// By the `kept` note of a call.
    pub calls: BTreeMap<Payload, Passing>,
    /// The opaque constants that are a number or an address after all.
    pub constants: BTreeMap<Payload, Constant>,
    /// The target triple, and its byte offset in the input.
    pub triple: Option<(String, usize)>,
    /// What keeps the whole module from being compiled, and its byte offset in the input.
    pub obstacle: Option<(String, usize)>,
}

/// What the linker is told of a symbol.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Linking {
    /// Its name in an object file.
    pub name: String,
    /// The byte offset of its declaration in the input.
    pub offset: Option<usize>,
    /// Which definition wins.
    pub binding: Binding,
    /// Who sees it outside the program or library that it is linked into.
    pub visibility: Visibility,
    /// Whether the dynamic linker may bind it to another library, so that code must not reach it directly.
    pub is_preemptible: bool,
    /// Whether it is emitted though nothing refers to it.
    pub is_kept: bool,
    /// Whether each thread has its own.
    pub thread_local: bool,
    /// The section that it asks for.
    pub section: Option<String>,
    /// For a variable, its first contents, if the IR does not hold them.
    pub contents: Option<Initializer>,
    /// For a function, the alignment that it asks for, or 0.
    pub align: u64,
    /// For an alias, the symbol that it points into, which is no alias, and how far.
    pub alias: Option<(Symbol, i64)>,
    /// For a function, how it takes its arguments.
    pub passing: Passing,
    /// What keeps its definition from being emitted.
    pub obstacle: Option<String>,
    /// Likewise, but only a linker or a tool that reads an object file would miss it.
    pub object_obstacle: Option<String>,
    /// For a function, whether it starts with a call of `mcount`, as `-pg` asks.
    pub is_profiled: bool,
}

impl Linking {
    /// What the IR itself says of a symbol.
    pub fn implied(symbol: &SymbolData) -> Self {
        let mut linking = Self { name: symbol.name.clone(), ..Self::default() };
        linking.binding = match symbol.linkage {
            Linkage::Internal => Binding::Local,
            Linkage::Exported => Binding::Global,
            Linkage::Equivalent | Linkage::Discardable | Linkage::Replaceable => Binding::Weak,
        };
        linking.thread_local = symbol.data().is_some_and(|data| data.thread_local);
        if let Some(callable) = symbol.callable() {
            linking.passing.is_variadic = callable.traits.contains(Traits::VARIADIC);
            linking.passing.params.extend(callable.params.iter().map(|param| {
                param.byval.map_or(Mode::Plain, |size| Mode::Copied { size, align: param.align })
            }));
        }
        linking
    }
}

/// Which of several definitions of a name the linker picks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// This one, and only for its own module.
    Local,
    /// There is exactly one.
    #[default]
    Global,
    /// Any other wins over this one. Without any, the address is null.
    Weak,
    /// A variable of zeros that is merged with its namesakes into the largest.
    Common,
    /// One in another module. The body here is only for inlining.
    Elsewhere,
}

/// Who sees a symbol outside the program or library that it is linked into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// Everyone.
    #[default]
    Default,
    /// Nobody.
    Hidden,
    /// Everyone, but nobody replaces it.
    Protected,
}

/// How a function takes its arguments, or how a call passes them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Passing {
    /// Where the values go.
    pub convention: Convention,
    /// Whether the function's type ends in `...`.
    pub is_variadic: bool,
    /// One for each parameter or argument. A call's further operands are no arguments.
    pub params: Vec<Mode>,
    /// How the result is extended.
    pub result: Mode,
    /// What is not understood of it. That matters only if foreign code is on the other side.
    pub obstacle: Option<String>,
}

/// Which registers carry the values of a call, and which the callee saves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Convention {
    /// That of C on this machine.
    #[default]
    C,
    /// That of C, but the callee saves more registers.
    Preserving,
    /// That of Windows on x86-64.
    Win64,
    /// One that is not understood, and so an obstacle.
    Other,
}

/// How one value is passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// As it is, and a narrow integer extended with zeros.
    #[default]
    Plain,
    /// A narrow integer extended with its sign.
    Signed,
    /// A pointer to bytes that are copied among the arguments.
    Copied {
        /// The number of bytes.
        size: u64,
        /// The alignment of the copy.
        align: u64,
    },
    /// A pointer to room for the result, which the callee also returns.
    Result,
}
