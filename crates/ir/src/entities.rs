//! The small integer handles by which everything is named.
//!
//! Each release of `cranelift-entity` is incompatible with the last, so its traits stay out of the documented
//! interface, and a handle has methods of its own for all that a user needs.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::ReservedValue;
use std::fmt;
use std::num::NonZeroU32;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(
            /// One more than the index, so that an absent handle takes no more room.
            NonZeroU32,
        );

        impl $name {
            /// The handle with this index, which must be below `u32::MAX`.
            #[inline]
            pub fn new(index: usize) -> Self {
                debug_assert!(index < u32::MAX as usize);
                Self(NonZeroU32::MIN.saturating_add(index as u32))
            }

            /// Its number, for indexing a table of one's own.
            #[inline]
            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }

            /// [`new`](Self::new), from 32 bits.
            #[inline]
            pub fn from_u32(index: u32) -> Self {
                Self::new(index as usize)
            }

            /// [`index`](Self::index), in 32 bits.
            #[inline]
            pub fn as_u32(self) -> u32 {
                self.0.get() - 1
            }
        }

        #[doc(hidden)]
        impl EntityRef for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self::new(index)
            }

            #[inline]
            fn index(self) -> usize {
                self.index()
            }
        }

        #[doc(hidden)]
        impl ReservedValue for $name {
            #[inline]
            fn reserved_value() -> Self {
                Self(NonZeroU32::MAX)
            }

            #[inline]
            fn is_reserved_value(&self) -> bool {
                self.0 == NonZeroU32::MAX
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), self.index())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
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
    #[inline]
    fn index(self) -> usize {
        Block::index(self)
    }

    fn from_index(index: usize) -> Self {
        Self::new(index)
    }
}
