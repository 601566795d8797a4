//! Run-time values.

use crate::memory::Origin;
use crate::{Stop, Undefined};
use loopwright_ir::Type;
use loopwright_ir::text::display_bits;
use std::fmt;

/// What a value or a byte holds. A value that is loaded gets the greatest state among its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum State {
    Undef,
    Defined,
    Poison,
    /// A constant or an initializer that only the bridge understands. It can be copied, but not used.
    Unknown,
}

/// The value of an operand or a result at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Datum {
    pub(crate) bits: u128,
    pub(crate) state: State,
    /// The object that a pointer may reach. Without one, it reaches whatever lies at its address.
    pub(crate) origin: Option<Origin>,
}

impl Datum {
    /// Poison.
    pub const POISON: Self = Self::of_state(State::Poison);
    /// Undef, which is also what memory holds before it is written.
    pub const UNDEF: Self = Self::of_state(State::Undef);

    pub(crate) const fn of_state(state: State) -> Self {
        Self { bits: 0, state, origin: None }
    }

    /// An integer, a float or a bare address with these bits, zero-extended.
    pub const fn new(bits: u128) -> Self {
        Self { bits, state: State::Defined, origin: None }
    }

    /// The bits, unless this is poison or undef.
    pub fn bits(self) -> Option<u128> {
        (self.state == State::Defined).then_some(self.bits)
    }

    /// Whether this is poison.
    pub fn is_poison(self) -> bool {
        self.state == State::Poison
    }

    /// The same with other bits: a pointer still belongs to its object, and poison stays poison.
    pub fn with_bits(self, bits: u128) -> Self {
        if self.state == State::Defined { Self { bits, ..self } } else { self }
    }

    /// The bits, for a use that is undefined with poison or undef.
    ///
    /// # Errors
    /// If the value is not a definite one.
    pub fn required(self) -> Result<u128, Stop> {
        match self.state {
            State::Defined => Ok(self.bits),
            State::Undef | State::Poison => Err(Undefined::Poison.into()),
            State::Unknown => Err(Stop::unknown_value()),
        }
    }

    /// The value as a literal of type `ty`.
    pub fn display(self, ty: Type) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.state {
            State::Defined => write!(f, "{}", display_bits(self.bits, ty)),
            State::Poison => f.write_str("poison"),
            State::Undef => f.write_str("undef"),
            State::Unknown => f.write_str("unknown"),
        })
    }
}

impl From<Option<u128>> for Datum {
    /// `None` is poison.
    fn from(scalar: Option<u128>) -> Self {
        scalar.map_or(Self::POISON, Self::new)
    }
}
