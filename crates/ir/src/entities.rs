//! The small integer handles by which everything is named.

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        cranelift_entity::entity_impl!($name, $prefix);
    )*};
}

handles! {
    /// A basic block of one function.
    Block "block";
    /// An instruction of one function.
    Inst "inst";
    /// A block parameter, an instruction result or a constant of one function.
    Value "v";
    /// One way from a terminator to a block, with its arguments.
    Edge "edge";
    /// A list of payloads, kept by one function. Inlining appends the caller's list to the callee's.
    Chain "chain";
    /// A function or a global variable of the module.
    Symbol "symbol";
    /// Something that only the bridge understands. Equal handles mean equal things, in the whole module.
    Payload "payload";
    /// The [`Attributes`](crate::Attributes) of an instruction's result, in the module's table.
    Facts "facts";
    /// A source-language type, for type-based alias analysis.
    TypeNode "type";
    /// The type through which memory is accessed.
    TypeTag "tag";
    /// The alias scopes that an access is in, and those that it is apart from.
    ScopeSet "scopes";
}

impl loopwright_cfg::Node for Block {
    fn index(self) -> usize {
        self.0 as usize
    }

    fn from_index(index: usize) -> Self {
        Self(index as u32)
    }
}
