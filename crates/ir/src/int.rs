//! Two's-complement integers of any supported width.

use crate::Type;
use std::{fmt, ops};

/// An integer of 1 to 128 bits. The operators wrap, and take the width of their left operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Int {
    bits: u128,
    width: u8,
}

impl Int {
    /// The low `width` bits of `bits`. The width is clamped to 1..=128.
    #[inline]
    pub fn new(width: u32, bits: u128) -> Self {
        let width = width.clamp(1, 128);
        Self { bits: bits & (u128::MAX >> (128 - width)), width: width as u8 }
    }

    /// `value`, wrapped to `width` bits.
    pub fn from_signed(width: u32, value: i128) -> Self {
        Self::new(width, value as u128)
    }

    /// The greatest unsigned number, which is also -1.
    pub fn unsigned_max(width: u32) -> Self {
        Self::new(width, u128::MAX)
    }

    /// The greatest signed number.
    pub fn signed_max(width: u32) -> Self {
        Self::new(width, Self::unsigned_max(width).bits >> 1)
    }

    /// The least signed number.
    pub fn signed_min(width: u32) -> Self {
        !Self::signed_max(width)
    }

    /// Another number of the same width.
    #[inline]
    pub fn with(self, bits: u128) -> Self {
        Self::new(self.width(), bits)
    }

    /// The number of bits.
    pub fn width(self) -> u32 {
        self.width.into()
    }

    /// The integer type of this width.
    #[inline]
    pub fn ty(self) -> Type {
        Type::Int(self.width)
    }

    /// The bits, read without a sign.
    pub fn unsigned(self) -> u128 {
        self.bits
    }

    /// The bits, read with a sign.
    #[inline]
    pub fn signed(self) -> i128 {
        let spare = 128 - self.width();
        (self.bits << spare) as i128 >> spare
    }

    /// Whether this is 0.
    pub fn is_zero(self) -> bool {
        self.bits == 0
    }

    /// Whether this is 1.
    pub fn is_one(self) -> bool {
        self.bits == 1
    }

    /// Whether this is -1.
    pub fn is_all_ones(self) -> bool {
        self.signed() == -1
    }

    /// Whether the top bit is set.
    pub fn is_negative(self) -> bool {
        self.signed() < 0
    }

    /// Whether this is the least signed number.
    pub fn is_signed_min(self) -> bool {
        self == Self::signed_min(self.width())
    }

    /// The number of zero bits below the lowest one; the width for 0.
    pub fn trailing_zeros(self) -> u32 {
        self.bits.trailing_zeros().min(self.width())
    }

    /// The number of zero bits above the highest one; the width for 0.
    pub fn leading_zeros(self) -> u32 {
        self.bits.leading_zeros() - (128 - self.width())
    }

    /// Zero-extended or truncated to `width`.
    pub fn zext(self, width: u32) -> Self {
        Self::new(width, self.bits)
    }

    /// Sign-extended or truncated to `width`.
    pub fn sext(self, width: u32) -> Self {
        Self::from_signed(width, self.signed())
    }
}

macro_rules! wrapping_operators {
    ($($trait:ident $method:ident $implementation:path;)*) => {$(
        impl ops::$trait for Int {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with($implementation(self.bits, other.bits))
            }
        }
    )*};
}

wrapping_operators! {
    Add add u128::wrapping_add;
    Sub sub u128::wrapping_sub;
    Mul mul u128::wrapping_mul;
    BitAnd bitand ops::BitAnd::bitand;
    BitOr bitor ops::BitOr::bitor;
    BitXor bitxor ops::BitXor::bitxor;
}

impl ops::Neg for Int {
    type Output = Self;

    fn neg(self) -> Self {
        self.with(self.bits.wrapping_neg())
    }
}

impl ops::Not for Int {
    type Output = Self;

    fn not(self) -> Self {
        self.with(!self.bits)
    }
}

impl From<bool> for Int {
    fn from(truth: bool) -> Self {
        Self::new(1, truth.into())
    }
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.width == 1 { (self.bits == 1).fmt(f) } else { self.signed().fmt(f) }
    }
}
