//! A pointer as a base, scaled indices and a constant, all modulo the pointer's width.
//!
//! This is the cheap path of alias analysis, and does not use the affine library. It serves every load and store
//! of a function, in passes that edit as they go and so have neither loops nor scalar evolution. And it never
//! needs a whole number: equality modulo the width is what decides whether two addresses meet.

use crate::Base;
use loopwright_ir::{BinOp, CastOp, Constant, Flags, Function, Op, Value};
use smallvec::{SmallVec, smallvec};

/// The most additions to a pointer that are undone.
const MAX_STEPS: usize = 12;
/// The most operations of one offset that are undone.
const MAX_OPERATIONS: usize = 10;

/// How a narrow index reaches the pointer's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extension {
    None,
    Zero,
    Sign,
}

#[derive(Clone, Copy, Debug)]
struct Term {
    index: Value,
    extension: Extension,
    scale: i64,
}

/// `base + Σ scale * index + offset`.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub base: Base,
    pub offset: i64,
    terms: SmallVec<[Term; 2]>,
}

/// How far one address lies past another: `bytes` plus any multiple of `modulus`, a power of two or zero.
pub(crate) struct Distance {
    pub bytes: i64,
    pub modulus: u64,
}

impl Address {
    pub fn of(func: &Function, mut pointer: Value) -> Self {
        let mut address = Self { base: Base::Value(pointer), offset: 0, terms: SmallVec::new() };
        if func.pointer_bits() > 64 {
            return address;
        }
        for _ in 0..MAX_STEPS {
            let Some((Op::PtrAdd, &[base, bytes])) = func.def_op(pointer) else { break };
            address.add_offset(func, bytes);
            pointer = base;
        }
        address.base = Base::Value(pointer);
        if let Some(Constant::Address(symbol, offset)) = func.as_constant(pointer) {
            address.base = Base::Symbol(symbol);
            address.offset = address.offset.wrapping_add(offset);
        }
        address.offset = wrap(func, address.offset);
        address
    }

    /// Whether the address is its base plus a constant.
    pub fn is_fixed(&self) -> bool {
        self.terms.is_empty()
    }

    /// How far `self` lies past `other`. `is_stable` says which values are the same for both.
    pub fn past(&self, other: &Self, func: &Function, is_stable: impl Fn(Value) -> bool) -> Option<Distance> {
        if self.base != other.base || matches!(self.base, Base::Value(base) if !is_stable(base)) {
            return None;
        }
        let mut difference = self.clone();
        let mut scales = 0;
        for &term in &other.terms {
            if is_stable(term.index) {
                difference.add_term(Term { scale: term.scale.wrapping_neg(), ..term });
            } else {
                scales |= term.scale;
            }
        }
        let scales = wrap(func, difference.terms.iter().fold(scales, |all, term| all | term.scale)) as u64;
        // Only the power of two in the scales survives wrapping.
        let modulus = scales & scales.wrapping_neg();
        Some(Distance { bytes: wrap(func, self.offset.wrapping_sub(other.offset)), modulus })
    }

    fn add_offset(&mut self, func: &Function, bytes: Value) {
        let mut pending: SmallVec<[Term; 4]> =
            smallvec![Term { index: bytes, extension: Extension::None, scale: 1 }];
        let mut operations = 0;
        while let Some(term) = pending.pop() {
            operations += 1;
            if let Some(number) = term.constant(func, term.index) {
                self.offset = self.offset.wrapping_add(number.wrapping_mul(term.scale));
            } else if let Some(parts) = term.parts(func).filter(|_| operations <= MAX_OPERATIONS) {
                pending.extend(parts);
            } else {
                self.add_term(term);
            }
        }
    }

    fn add_term(&mut self, term: Term) {
        match self.terms.iter_mut().find(|old| (old.index, old.extension) == (term.index, term.extension)) {
            Some(old) => old.scale = old.scale.wrapping_add(term.scale),
            None => self.terms.push(term),
        }
        self.terms.retain(|term| term.scale != 0);
    }
}

impl Term {
    /// `value` under this term's extension, if it is a constant.
    fn constant(self, func: &Function, value: Value) -> Option<i64> {
        let number = func.as_int(value)?;
        Some(if self.extension == Extension::Zero {
            number.unsigned() as i64
        } else {
            number.signed() as i64
        })
    }

    /// Simpler terms whose sum is this one.
    fn parts(self, func: &Function) -> Option<SmallVec<[Self; 2]>> {
        let (op, args) = func.def_op(self.index)?;
        let flags = func.flags(func.def_inst(self.index)?);
        let part = |index: Value, factor: i64| Self { index, scale: self.scale.wrapping_mul(factor), ..self };
        let extended = |extension: Extension| smallvec![Self { index: args[0], extension, ..self }];
        // An extension distributes over an operation only if that cannot wrap in the matching sense.
        let distributes = match self.extension {
            Extension::None => true,
            Extension::Zero => flags.contains(Flags::NUW),
            Extension::Sign => flags.contains(Flags::NSW),
        };
        Some(match op {
            Op::Cast(CastOp::ZExt) if flags.contains(Flags::NNEG) => extended(Extension::Sign),
            Op::Cast(CastOp::ZExt) => extended(Extension::Zero),
            Op::Cast(CastOp::SExt) if self.extension != Extension::Zero => extended(Extension::Sign),
            Op::Binary(BinOp::Or) if flags.contains(Flags::DISJOINT) => {
                smallvec![part(args[0], 1), part(args[1], 1)]
            }
            Op::Binary(BinOp::Add) if distributes => smallvec![part(args[0], 1), part(args[1], 1)],
            Op::Binary(BinOp::Sub) if distributes => smallvec![part(args[0], 1), part(args[1], -1)],
            Op::Binary(BinOp::Mul) if distributes => smallvec![part(args[0], self.constant(func, args[1])?)],
            Op::Binary(BinOp::Shl) if distributes => {
                let amount = func.as_int(args[1])?.unsigned().try_into().ok()?;
                smallvec![part(args[0], 1i64.checked_shl(amount)?)]
            }
            _ => return None,
        })
    }
}

impl Distance {
    /// Whether `size` bytes at this distance miss the `other_size` bytes that it is counted from.
    pub fn separates(&self, size: u64, other_size: u64) -> bool {
        if self.modulus == 0 {
            return self.bytes.unsigned_abs() >= if self.bytes < 0 { size } else { other_size };
        }
        let residue = self.bytes as u64 & (self.modulus - 1);
        residue >= other_size && self.modulus - residue >= size
    }
}

/// `number` as a signed offset of the pointer's width.
fn wrap(func: &Function, number: i64) -> i64 {
    let spare = 64u32.saturating_sub(func.pointer_bits());
    number << spare >> spare
}
