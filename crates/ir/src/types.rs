//! The types of values.

use crate::{Lane, Payload};
use std::fmt;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Type {
    /// An integer of 1 to 128 bits, without a sign of its own.
    Int(u8),
    /// IEEE 754 single precision.
    F32,
    /// IEEE 754 double precision.
    F64,
    /// A pointer into the default address space.
    Ptr,
    /// A value that cannot pass through a block parameter or a `select`.
    Token,
    /// Any other type, such as a vector of the input. It can be passed, selected, loaded and stored.
    Opaque(Payload),
    /// This many lanes, from 2 to [`Lane::MAX_COUNT`]. A vector stays within its function: no call or return
    /// passes one.
    Vector(Lane, u16),
}

impl Type {
    /// The type of conditions.
    pub const I1: Self = Self::Int(1);
    /// An 8-bit integer.
    pub const I8: Self = Self::Int(8);
    /// A 16-bit integer.
    pub const I16: Self = Self::Int(16);
    /// A 32-bit integer.
    pub const I32: Self = Self::Int(32);
    /// A 64-bit integer.
    pub const I64: Self = Self::Int(64);
    /// A 128-bit integer.
    pub const I128: Self = Self::Int(128);

    /// The width, if this is an integer type.
    pub fn int_width(self) -> Option<u32> {
        match self {
            Self::Int(width) => Some(width.into()),
            _ => None,
        }
    }

    /// Whether this is an integer type.
    pub fn is_int(self) -> bool {
        matches!(self, Self::Int(_))
    }

    /// Whether this is `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The type and the number of the lanes, if this is a vector.
    #[inline]
    pub fn lanes(self) -> Option<(Lane, u16)> {
        if let Self::Vector(lane, count) = self { Some((lane, count)) } else { None }
    }

    /// The number of bits of an integer, a float or a pointer.
    pub fn bits(self, pointer_bits: u32) -> Option<u32> {
        match self {
            Self::Int(width) => Some(width.into()),
            Self::F32 => Some(32),
            Self::F64 => Some(64),
            Self::Ptr => Some(pointer_bits),
            Self::Token | Self::Opaque(_) | Self::Vector(..) => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(width) => write!(f, "i{width}"),
            Self::F32 => f.write_str("f32"),
            Self::F64 => f.write_str("f64"),
            Self::Ptr => f.write_str("ptr"),
            Self::Token => f.write_str("token"),
            Self::Opaque(payload) => write!(f, "opaque{}", payload.as_u32()),
            Self::Vector(lane, count) => write!(f, "{}x{count}", lane.ty()),
        }
    }
}
