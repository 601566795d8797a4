//! Modules: function bodies, and the tables that they share.

use crate::{
    Attributes, Effects, Facts, Function, Payload, ScopeSet, ScopeSetData, Symbol, Type, TypeNode, TypeTag,
    TypeTagData, Value, ValueDef,
};
use cranelift_entity::PrimaryMap;
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

/// Function bodies and what they refer to. The fields are apart so that functions can be edited in
/// parallel while the tables are read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Module {
    /// The symbols and tables.
    pub globals: Globals,
    /// The functions that have a body, in the order of the input.
    pub functions: Vec<Function>,
}

impl Module {
    /// An empty module for a little-endian target with pointers of this many bits.
    pub fn new(pointer_bits: u32) -> Self {
        Self { globals: Globals { pointer_bits, ..Globals::default() }, functions: Vec::new() }
    }

    /// Adds an exported function whose body is an empty entry block with these parameters.
    pub fn define(&mut self, name: &str, params: &[Type], returns: &[Type]) -> &mut Function {
        let symbol = self.globals.declare(SymbolData::new(name, SymbolKind::Function(Callable::default())));
        self.functions.push_mut(Function::new(&self.globals, symbol, params, returns))
    }

    /// The function of this name, if it has a body.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|func| func.name() == name)
    }
}

/// What the functions of a module share. Index it with a handle to read an entry.
#[derive(Clone, Debug)]
pub struct Globals {
    pointer_bits: u32,
    big_endian: bool,
    symbols: PrimaryMap<Symbol, SymbolData>,
    facts: PrimaryMap<Facts, Attributes>,
    type_nodes: PrimaryMap<TypeNode, Vec<(u64, TypeNode)>>,
    type_tags: PrimaryMap<TypeTag, TypeTagData>,
    scope_sets: PrimaryMap<ScopeSet, ScopeSetData>,
    vectors: BTreeMap<Type, (Type, u32)>,
}

impl Default for Globals {
    fn default() -> Self {
        Self {
            pointer_bits: 64,
            big_endian: false,
            symbols: PrimaryMap::new(),
            facts: PrimaryMap::new(),
            type_nodes: PrimaryMap::new(),
            type_tags: PrimaryMap::new(),
            scope_sets: PrimaryMap::new(),
            vectors: BTreeMap::new(),
        }
    }
}

macro_rules! tables {
    ($($field:ident: $handle:ty => $entry:ty, $(#[$doc:meta])* $add:ident;)*) => {$(
        impl Globals {
            $(#[$doc])*
            pub fn $add(&mut self, entry: $entry) -> $handle {
                self.$field.push(entry)
            }

            /// The whole table, in the order of its handles.
            pub fn $field(&self) -> impl ExactSizeIterator<Item = ($handle, &$entry)> {
                self.$field.iter()
            }
        }

        impl Index<$handle> for Globals {
            type Output = $entry;

            fn index(&self, handle: $handle) -> &$entry {
                &self.$field[handle]
            }
        }
    )*};
}

tables! {
    symbols: Symbol => SymbolData,
    /// Adds a function or a variable.
    declare;
    facts: Facts => Attributes,
    /// Adds promises that instructions can make about their result.
    add_facts;
    type_nodes: TypeNode => Vec<(u64, TypeNode)>,
    /// Adds a type, given as earlier types by rising offset: a structure's fields, a scalar's more general
    /// type at offset 0, or nothing for the root of a type system.
    add_type_node;
    type_tags: TypeTag => TypeTagData,
    /// Adds the type of an access.
    add_type_tag;
    scope_sets: ScopeSet => ScopeSetData,
    /// Adds the alias scopes of an access.
    add_scope_set;
}

impl IndexMut<Symbol> for Globals {
    fn index_mut(&mut self, symbol: Symbol) -> &mut SymbolData {
        &mut self.symbols[symbol]
    }
}

impl Globals {
    /// The width of pointers and of their offsets.
    pub fn pointer_bits(&self) -> u32 {
        self.pointer_bits
    }

    /// Whether the most significant byte of a number comes first in memory.
    pub fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    /// Sets the byte order.
    pub fn set_big_endian(&mut self, big_endian: bool) {
        self.big_endian = big_endian;
    }

    /// The type and number of the lanes, if the bridge has said that the opaque type `ty` is a vector.
    pub fn lanes(&self, ty: Type) -> Option<(Type, u32)> {
        self.vectors.get(&ty).copied()
    }

    /// Says that the opaque type `vector` lies in memory as `count` values of type `lane`, without gaps.
    pub fn set_lanes(&mut self, vector: Type, lane: Type, count: u32) {
        self.vectors.insert(vector, (lane, count));
    }

    /// The traits of `func`.
    pub fn traits(&self, func: &Function) -> Traits {
        self[func.symbol()].callable().map_or(Traits::empty(), |callable| callable.traits)
    }

    /// What is promised of a parameter of `func`, or of the first result of one of its instructions.
    pub fn attributes(&self, func: &Function, value: Value) -> Option<&Attributes> {
        match func.def(value) {
            ValueDef::Param(block, index) if block == func.entry() => {
                self[func.symbol()].callable()?.params.get(index)
            }
            ValueDef::Result(inst, 0) => func.notes(inst).facts.map(|facts| &self[facts]),
            _ => None,
        }
    }
}

/// A function or a global variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SymbolData {
    /// Its name, without sigil or quotes.
    pub name: String,
    /// What it is.
    pub kind: SymbolKind,
    /// Who else can see or replace it.
    pub linkage: Linkage,
    /// Whether something that is no operand refers to it, such as a payload or an unmodelled initializer.
    pub hidden_uses: bool,
}

impl SymbolData {
    /// An exported symbol.
    pub fn new(name: &str, kind: SymbolKind) -> Self {
        Self { name: name.to_owned(), kind, linkage: Linkage::Exported, hidden_uses: false }
    }

    /// What is known of it as a function.
    pub fn callable(&self) -> Option<&Callable> {
        if let SymbolKind::Function(callable) = &self.kind { Some(callable) } else { None }
    }

    /// What is known of it as a function, for editing.
    pub fn callable_mut(&mut self) -> Option<&mut Callable> {
        if let SymbolKind::Function(callable) = &mut self.kind { Some(callable) } else { None }
    }

    /// What is known of it as a variable.
    pub fn data(&self) -> Option<&Data> {
        if let SymbolKind::Data(data) = &self.kind { Some(data) } else { None }
    }

    /// What it always holds, if it is a constant for which the linker cannot pick another definition.
    pub fn fixed_contents(&self) -> Option<&Initializer> {
        self.data().filter(|data| data.constant && self.linkage != Linkage::Replaceable)?.initializer.as_ref()
    }
}

/// What a symbol names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// Code. The body, if any, is in [`Module::functions`].
    Function(Callable),
    /// A variable: an object of its own.
    Data(Data),
    /// An address that may lie in any other symbol, such as an alias.
    Unknown,
}

/// Who else can see or replace a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Linkage {
    /// Only this module sees it. If it has no uses, it may be removed.
    Internal,
    /// Others see it, and the definition, if it is here, is the one that runs.
    Exported,
    /// The linker may pick another compilation of the same source. The body may be inlined, but what it
    /// happens not to do proves nothing about a call.
    Equivalent,
    /// Like `Equivalent`, and each module that uses it has a copy. If it has no uses, it may be removed.
    Discardable,
    /// The linker may pick any other definition, or none, in which case the address is null.
    Replaceable,
}

impl Linkage {
    /// Whether a definition may be removed once its own module has no use for it.
    pub fn is_removable(self) -> bool {
        matches!(self, Self::Internal | Self::Discardable)
    }
}

/// What is known of a function without its body.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Callable {
    /// What a call may do.
    pub effects: Effects,
    /// Promises about the leading parameters.
    pub params: Vec<Attributes>,
    /// How it wants to be treated.
    pub traits: Traits,
    /// The processor and modes that its code needs. It is inlined only where these are equal.
    pub target: Option<Payload>,
    /// The routine that runs its exception handlers.
    pub personality: Option<Payload>,
}

impl Callable {
    /// Whether it has a `byval` parameter.
    pub fn copies_an_argument(&self) -> bool {
        self.params.iter().any(|param| param.byval.is_some())
    }

    /// The effects of a call that lists none: the callee's, and the reading of the arguments that it copies.
    pub(crate) fn call_effects(&self) -> Effects {
        self.effects | if self.copies_an_argument() { Effects::READS_ARGS } else { Effects::empty() }
    }
}

impl Default for Callable {
    fn default() -> Self {
        Self {
            effects: Effects::UNKNOWN_CALL,
            params: Vec::new(),
            traits: Traits::empty(),
            target: None,
            personality: None,
        }
    }
}

bitflags::bitflags! {
    /// How a function wants to be treated.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Traits: u32 {
        /// Never inline it. Bridges also set this on bodies that depend on their own frame.
        const NO_INLINE = 1;
        /// Inline it whatever it costs.
        const ALWAYS_INLINE = 1 << 1;
        /// The source suggests inlining it.
        const INLINE_HINT = 1 << 2;
        /// Leave it as it is.
        const NO_OPTIMIZE = 1 << 3;
        /// Do not make it larger.
        const OPTIMIZE_SIZE = 1 << 4;
        /// It seldom runs.
        const COLD = 1 << 5;
        /// Running forever without an observable effect is undefined, in all its loops.
        const MUST_PROGRESS = 1 << 6;
        /// It takes further arguments after its parameters.
        const VARIADIC = 1 << 7;
        /// An object may lie at address zero.
        const NULL_IS_VALID = 1 << 8;
        /// Its guards must not be widened, as after a deoptimization.
        const NO_PREDICATE = 1 << 9;
        /// No call to `memset` or `memcpy` may be introduced.
        const NO_BUILTINS = 1 << 10;
        /// A checker watches its accesses, so none may be added, not even to memory that is known to be there.
        const WATCHED = 1 << 11;
        /// None of its calls leads back to it, so its frame may grow.
        const NO_RECURSION = 1 << 12;
    }
}

/// What is known of a global variable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Data {
    /// The number of bytes that it has at least.
    pub size: u64,
    /// Its alignment in bytes; 0 promises nothing.
    pub align: u64,
    /// Whether it is never written.
    pub constant: bool,
    /// Whether each thread has its own.
    pub thread_local: bool,
    /// Its first contents, if they are defined here and can be told as bytes and addresses.
    pub initializer: Option<Initializer>,
}

/// The first contents of a variable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Initializer {
    /// The leading bytes; the rest are zero.
    pub bytes: Vec<u8>,
    /// By rising offset: where a pointer lies, the symbol that it points into, and how far.
    pub pointers: Vec<(u64, Symbol, i64)>,
}
