//! How many iterations lie between two accesses to the same bytes.

use loopwright_affine::Bounds;
use std::fmt;

/// For one loop, the second access's iteration less the first's: any number in a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Distance {
    min: i128,
    max: i128,
}

/// Further than any two iterations are apart.
const FAR: i128 = i128::MAX;

impl Distance {
    /// Nothing is known.
    pub const ANY: Self = Self { min: -FAR, max: FAR };

    /// Whether the distance may be `distance`.
    pub fn allows(self, distance: i128) -> bool {
        (self.min..=self.max).contains(&distance)
    }

    /// Whether the second access may come in a later iteration: the direction `<`.
    pub fn may_be_forward(self) -> bool {
        self.max > 0
    }

    /// Whether the second access may come in an earlier iteration: the direction `>`.
    pub fn may_be_backward(self) -> bool {
        self.min < 0
    }

    /// The distance, if there is only one.
    pub fn exact(self) -> Option<i128> {
        (self.min == self.max).then_some(self.min)
    }

    /// The distance from the second access to the first.
    pub fn reversed(self) -> Self {
        Self { min: -self.max, max: -self.min }
    }

    pub(super) fn between((min, max): Bounds) -> Self {
        Self { min: min.unwrap_or(-FAR), max: max.unwrap_or(FAR) }
    }
}

/// The distance if it is exact, and otherwise the direction.
impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (min, max) if min == max => write!(f, "{min}"),
            (1.., _) => f.write_str("<"),
            (0, _) => f.write_str("<="),
            (_, ..0) => f.write_str(">"),
            (_, 0) => f.write_str(">="),
            _ => f.write_str("*"),
        }
    }
}
