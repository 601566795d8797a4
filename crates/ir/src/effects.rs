//! What an instruction may do besides computing its results.

bitflags::bitflags! {
    /// What an instruction may do. Each bit takes a liberty away, so more bits are always safe, and an
    /// instruction with none can be deleted, merged with its twin, moved and speculated.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Effects: u32 {
        /// Reads memory through its pointer operands.
        const READS_ARGS = 1;
        /// Reads any memory whose address has escaped.
        const READS_OTHER = 1 << 1;
        /// Writes or frees memory through its pointer operands.
        const WRITES_ARGS = 1 << 2;
        /// Writes or frees any memory whose address has escaped.
        const WRITES_OTHER = 1 << 3;
        /// Does input or output, or changes hidden state. Such instructions keep their number and order.
        const OBSERVABLE = 1 << 4;
        /// May stop the program with a trap, which shows all earlier stores.
        const MAY_TRAP = 1 << 5;
        /// May leave by an exception.
        const MAY_UNWIND = 1 << 6;
        /// May run forever, exit, or leave by `longjmp`.
        const MAY_NOT_RETURN = 1 << 7;
        /// May be undefined where it does not stand: it can be deleted but not speculated.
        const MAY_BE_UNDEFINED = 1 << 8;
        /// Each execution has a result of its own, so it is neither merged nor hoisted.
        const UNIQUE = 1 << 9;
        /// Carries information for optimizers. It is kept though unused. Dropping it is harmless, unless it
        /// declares an alias scope that accesses still use.
        const MARKER = 1 << 10;
        /// Must not be copied.
        const NO_DUPLICATE = 1 << 11;
        /// Must not come to depend on more or other branches.
        const CONVERGENT = 1 << 12;
        /// May return again later, as `setjmp` does.
        const RETURNS_TWICE = 1 << 13;
        /// A collector may move objects here, so no address that a transform derives may live across it.
        const SAFEPOINT = 1 << 14;

        /// Reads memory.
        const READS = Self::READS_ARGS.bits() | Self::READS_OTHER.bits();
        /// Writes memory.
        const WRITES = Self::WRITES_ARGS.bits() | Self::WRITES_OTHER.bits();
        /// The next instruction may not be reached.
        const MAY_LEAVE = Self::MAY_TRAP.bits() | Self::MAY_UNWIND.bits() | Self::MAY_NOT_RETURN.bits();
        /// A call to an ordinary function of which nothing is known.
        const UNKNOWN_CALL = Self::READS.bits() | Self::WRITES.bits() | Self::OBSERVABLE.bits()
            | Self::MAY_LEAVE.bits() | Self::MAY_BE_UNDEFINED.bits();
    }
}

impl Effects {
    /// Whether memory may be read.
    pub fn reads(self) -> bool {
        self.intersects(Self::READS)
    }

    /// Whether memory may be written.
    pub fn writes(self) -> bool {
        self.intersects(Self::WRITES)
    }

    /// Whether the next instruction may not be reached.
    pub fn may_leave(self) -> bool {
        self.intersects(Self::MAY_LEAVE)
    }

    /// Whether the program could tell if the instruction did not run, its results aside.
    pub fn has_side_effects(self) -> bool {
        self.intersects(Self::WRITES | Self::OBSERVABLE | Self::MAY_LEAVE | Self::RETURNS_TWICE)
    }

    /// Whether the results depend on the operands alone, and nothing else happens. It may still be
    /// undefined for some operands.
    pub fn is_pure(self) -> bool {
        Self::MAY_BE_UNDEFINED.contains(self)
    }
}
