//! What a front end says about instructions, values and loops, beyond what they compute.

use crate::{Block, Chain, Facts, Payload, ScopeSet, Symbol, TypeNode, TypeTag};

/// The annotations of one instruction, sorted by what makes them untrue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Notes {
    /// The byte offset in the text that it was read from, for error messages.
    pub offset: u32,
    /// The place in the source program.
    pub location: Option<Payload>,
    /// The locations of the calls through which we inlined it, innermost first.
    pub inlined_at: Option<Chain>,
    /// What stays true of every copy, wherever it stands: a calling convention, a byte order.
    pub kept: Option<Payload>,
    /// What is promised of the result, only where the instruction stands.
    pub facts: Option<Facts>,
    /// The type of the access. It proves something only about accesses that run.
    pub type_tag: Option<TypeTag>,
    /// The alias scopes of the access, which hold within one instance of each scope.
    pub scopes: Option<ScopeSet>,
    /// The loops in which the source says that the access meets none of another iteration. That holds while
    /// the access stays in its iteration. Such a loop has [`Disabled::GROWTH`].
    pub parallel: Option<Payload>,
}

impl Notes {
    /// The position alone, for a new instruction that stands in for this one.
    pub fn position(self) -> Self {
        Self { offset: self.offset, location: self.location, inlined_at: self.inlined_at, ..Self::default() }
    }

    /// What is true of a new access that does a part of this one's work.
    pub fn part(self) -> Self {
        Self { parallel: self.parallel, ..self.position() }
    }

    /// What remains true if the instruction runs where it did not before. What an added read finds goes unused, so it
    /// makes no iteration depend on another.
    pub fn speculated(self) -> Self {
        Self { kept: self.kept, ..self.part() }
    }

    /// What remains true of a copy that belongs to another instance of its alias scopes.
    pub fn in_new_scope(self) -> Self {
        Self { scopes: None, ..self }
    }

    /// What remains true if this instruction also does the work of `other`.
    pub fn merged(self, other: Self) -> Self {
        Self {
            facts: self.facts.filter(|_| self.facts == other.facts),
            type_tag: self.type_tag.filter(|_| self.type_tag == other.type_tag),
            scopes: self.scopes.filter(|_| self.scopes == other.scopes),
            parallel: self.parallel.filter(|_| self.parallel == other.parallel),
            ..self
        }
    }
}

/// Promises about a parameter or a result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Attributes {
    /// Poison outside `start..end`, which may wrap and is neither empty nor full.
    pub range: Option<(u128, u128)>,
    /// Poison if null.
    pub nonnull: bool,
    /// Undefined behaviour if poison or undef.
    pub noundef: bool,
    /// This many bytes can be read.
    pub dereferenceable: u64,
    /// Poison unless the pointer is a multiple of this; 0 promises nothing.
    pub align: u64,
    /// For a parameter: memory that is written during the call and reached through it is reached through
    /// nothing else. For a result: it is a new allocation.
    pub noalias: bool,
    /// The function keeps no copy of the pointer, and does not return it.
    pub uncaptured: bool,
    /// The function does not write through the pointer.
    pub readonly: bool,
    /// The dereferenceable bytes can be written too.
    pub writable: bool,
    /// The function gets its own copy of this many bytes. The effects of a call must include reading them.
    pub byval: Option<u64>,
    /// The bridge's own record of the promises.
    pub payload: Option<Payload>,
}

impl Attributes {
    /// The alignment that a pass gives to its copy of this `byval` argument.
    pub fn copy_align(&self) -> u64 {
        self.align.max(16)
    }
}

/// An access of type `access` at `offset` bytes into an object of type `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TypeTagData {
    /// The type of the enclosing object.
    pub base: TypeNode,
    /// The type of the scalar that is accessed.
    pub access: TypeNode,
    /// Where the scalar lies in the object.
    pub offset: u64,
    /// The bridge's own record of the tag.
    pub payload: Option<Payload>,
}

impl TypeTagData {
    /// The tag of an access to a whole object of this type.
    pub fn scalar(ty: TypeNode) -> Self {
        Self { base: ty, access: ty, offset: 0, payload: None }
    }
}

/// An alias scope. The bridge chooses the numbers. Inlining makes further scopes, with numbers from
/// [`FIRST_INLINED`](Self::FIRST_INLINED) up that their function does not use yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    /// The family of scopes that are compared with each other.
    pub domain: u32,
    /// The scope, unique in its function.
    pub id: u32,
}

impl Scope {
    /// The least number that inlining gives to a scope or a domain.
    pub const FIRST_INLINED: u32 = 1 << 31;
}

/// Two accesses are disjoint if, in some domain, one is apart from all the scopes that the other is in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ScopeSetData {
    /// The scopes that the access is in.
    pub inside: Vec<Scope>,
    /// The scopes that it is apart from.
    pub apart: Vec<Scope>,
    /// The bridge's own record of the lists.
    pub payload: Option<Payload>,
}

/// What the source asks of a transform that has a factor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Request {
    /// The cost model decides.
    #[default]
    None,
    /// Do it, by a factor of the cost model's choice.
    Enable,
    /// Do it completely.
    Full,
    /// Do it by this factor.
    Factor(u32),
}

bitflags::bitflags! {
    /// Transforms that must leave a loop alone.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Disabled: u32 {
        /// All unrolling.
        const UNROLL = 1;
        /// Unrolling with a run-time remainder.
        const RUNTIME_UNROLL = 1 << 1;
        /// Unroll-and-jam.
        const UNROLL_AND_JAM = 1 << 2;
        /// Peeling.
        const PEEL = 1 << 3;
        /// Unswitching by cloning.
        const UNSWITCH = 1 << 4;
        /// Hoisting, sinking and promotion.
        const LICM = 1 << 5;
        /// Loop predication.
        const PREDICATE = 1 << 6;
        /// Splitting or versioning to remove range checks.
        const RCE = 1 << 7;
        /// Interchange and the distribution that it needs.
        const INTERCHANGE = 1 << 8;
        /// Tiling.
        const TILE = 1 << 9;
        /// Everything that copies the loop and that the source did not ask for. Slow versions have it.
        const GROWTH = 1 << 10;
        /// Vectorizing.
        const VECTORIZE = 1 << 11;
    }
}

/// A loop of the input, however it has since been inlined, rotated or copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId {
    /// The function in which it was written.
    pub function: Symbol,
    /// Its header there, before any pass ran.
    pub header: Block,
}

bitflags::bitflags! {
    /// What a copy of a loop is for. Roles add up, as for the remainder of a fast version.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct LoopRole: u8 {
        /// It runs when a test ahead of it has shown some assumptions to hold.
        const FAST = 1;
        /// It runs in place of the fast version when that test fails.
        const ORIGINAL = 1 << 1;
        /// It runs the iterations that an unrolled, jammed or split loop leaves over.
        const REMAINDER = 1 << 2;
        /// It steps from tile to tile.
        const TILE = 1 << 3;
        /// It runs for one outcome of an invariant condition.
        const UNSWITCHED = 1 << 4;
    }
}

/// What is known and wished of a loop. It is kept on the header block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LoopHints {
    /// Running forever without an observable effect is undefined.
    pub must_progress: bool,
    /// The wish for unrolling.
    pub unroll: Request,
    /// The wish for unroll-and-jam.
    pub unroll_and_jam: Request,
    /// The wish for vectors. A factor is the number of lanes.
    pub vectorize: Request,
    /// The wish for how many vectors an iteration does side by side.
    pub interleave: Request,
    /// What must not be done.
    pub disabled: Disabled,
    /// The hints that only the bridge understands.
    pub payload: Option<Payload>,
    /// The loop of the input that it is, or is a copy of. It is set only while passes run, and never stored.
    pub source: Option<LoopId>,
    /// What this copy of that loop is for. It lasts as long as `source`.
    pub role: LoopRole,
}
