//! Counts of loops whose test is no affine recurrence: by running them, or by the bits that shifts drain.

use crate::{Expr, Scev};
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{BinOp, Constant, Flags, Int, IntPred, Op, Symbol, Value, ValueDef};
use loopwright_loops::Loop;
use smallvec::SmallVec;

const MAX_ITERATIONS: u32 = 128;
/// How many values the test may depend on.
const MAX_VALUES: usize = 32;

/// A number, or an offset into a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Concrete {
    symbol: Option<Symbol>,
    bits: u128,
}

/// The values that a test depends on, each after its operands.
struct Slice<'s> {
    scev: &'s Scev<'s>,
    lp: Loop,
    values: Vec<(Value, Option<Concrete>)>,
    /// The header parameters among them, with what the back edges pass.
    carried: Vec<(Value, Value)>,
}

impl Slice<'_> {
    fn constant(&self, value: Value) -> Option<Concrete> {
        match self.scev.func.as_constant(value)? {
            Constant::Bits(bits) => Some(Concrete { symbol: None, bits }),
            Constant::Address(symbol, offset) => Some(Concrete {
                symbol: Some(symbol),
                bits: Int::from_signed(self.scev.func.pointer_bits(), offset.into()).unsigned(),
            }),
            _ => None,
        }
    }

    fn get(&self, value: Value) -> Option<Concrete> {
        self.values
            .iter()
            .find(|known| known.0 == value)
            .map_or_else(|| self.constant(value), |known| known.1)
    }

    /// Adds `value` and its operands, unless they depend on something that is not constant.
    fn include(&mut self, value: Value, depth: usize) -> Option<()> {
        let (scev, func) = (self.scev, self.scev.func);
        if self.constant(value).is_some() || self.values.iter().any(|known| known.0 == value) {
            return Some(());
        }
        let first = match func.def(value) {
            _ if depth.max(self.values.len()) > MAX_VALUES => return None,
            ValueDef::Param(block, index) if block == scev.loops.header(self.lp) => {
                self.carried.push((value, scev.next_value(self.lp, index)?));
                Some(self.constant(scev.entering_value(block, index)?)?)
            }
            ValueDef::Result(inst, 0)
                if func.effects(inst).is_pure() || matches!(func.op(inst), Op::Load(_)) =>
            {
                func.args(inst).iter().try_for_each(|&arg| self.include(arg, depth + 1))?;
                None
            }
            _ => return None,
        };
        self.values.push((value, first));
        Some(())
    }

    fn compute(&self, value: Value) -> Option<Concrete> {
        let func = self.scev.func;
        let inst = func.def_inst(value)?;
        let args: SmallVec<[Concrete; 3]> =
            func.args(inst).iter().map(|&arg| self.get(arg)).collect::<Option<_>>()?;
        let (mut flags, first) = (func.flags(inst), *args.first()?);
        let symbol = match func.op(inst) {
            Op::Load(access) if !flags.contains(Flags::VOLATILE) => {
                return self.load(first, access.size() as usize, value);
            }
            Op::PtrAdd => {
                flags = Flags::empty();
                first.symbol
            }
            Op::ICmp(pred) if pred.is_equality() && first.symbol == args[1].symbol => None,
            Op::Freeze | Op::MulAdd => return None,
            _ if args.iter().any(|arg| arg.symbol.is_some()) => return None,
            _ => None,
        };
        let shape = Shape::new(func.ty(func.args(inst)[0]), func.ty(value), func.pointer_bits());
        let bits: SmallVec<[_; 3]> = args.iter().map(|arg| Some(arg.bits)).collect();
        match evaluate(func.op(inst), flags, shape, &bits)? {
            Outcome::One(bits) | Outcome::Two(bits, _) => Some(Concrete { symbol, bits: bits? }),
            _ => None,
        }
    }

    /// Reads a number from a constant variable.
    fn load(&self, address: Concrete, size: usize, value: Value) -> Option<Concrete> {
        let globals = self.scev.globals;
        let symbol = &globals[address.symbol?];
        let data = symbol.data()?;
        let contents = symbol.fixed_contents().filter(|contents| contents.pointers.is_empty())?;
        let start = usize::try_from(address.bits).ok()?;
        let end = start.checked_add(size).filter(|&end| end as u64 <= data.size)?;
        self.scev.func.ty(value).bits(globals.pointer_bits()).filter(|&bits| bits as usize == 8 * size)?;
        let byte = |at: usize| {
            u128::from(
                contents
                    .bytes
                    .get(if globals.is_big_endian() { at } else { start + end - 1 - at })
                    .copied()
                    .unwrap_or(0),
            )
        };
        Some(Concrete { symbol: None, bits: (start..end).fold(0, |bits, at| bits << 8 | byte(at)) })
    }
}

impl Scev<'_> {
    /// The first iteration in which `condition` is not `stays`, if it comes soon and depends on constants alone.
    pub(super) fn simulate(&self, lp: Loop, condition: Value, stays: bool) -> Option<u32> {
        let mut slice = Slice { scev: self, lp, values: Vec::new(), carried: Vec::new() };
        slice.include(condition, 0)?;
        let mut included = 0;
        while let Some(&(_, next)) = slice.carried.get(included) {
            slice.include(next, 0)?;
            included += 1;
        }
        for iteration in 0..MAX_ITERATIONS {
            for at in 0..slice.values.len() {
                if self.func.def_inst(slice.values[at].0).is_some() {
                    slice.values[at].1 = slice.compute(slice.values[at].0);
                }
            }
            if slice.get(condition)?.bits != stays.into() {
                return Some(iteration);
            }
            let passed: SmallVec<[_; 4]> =
                slice.carried.iter().map(|&(param, next)| (param, slice.get(next))).collect();
            for known in &mut slice.values {
                *known = passed.iter().copied().find(|passed| passed.0 == known.0).unwrap_or(*known);
            }
        }
        None
    }

    /// A bound on how long `a pred b` holds, if `a` is shifted or divided toward a value at which it fails.
    pub(super) fn steps_until_drained(&self, lp: Loop, pred: IntPred, a: Value, b: Value) -> Option<Expr> {
        let func = self.func;
        let bound = func.as_int(b)?;
        let param = func.def_op(a).map_or(Some(a), |(_, args)| args.first().copied())?;
        let ValueDef::Param(block, index) = func.def(param) else { return None };
        let next = (block == self.loops.header(lp)).then(|| self.next_value(lp, index))??;
        let (Op::Binary(op), &[from, by]) = func.def_op(next)? else { return None };
        let by = func
            .as_int(by)
            .filter(|by| from == param && (a == param || a == next) && by.signed() > 0)?
            .unsigned();
        let bits_per_step = match op {
            BinOp::Shl | BinOp::LShr | BinOp::AShr => by,
            BinOp::UDiv | BinOp::SDiv if by > 1 => by.ilog2().into(),
            _ => return None,
        };
        let may_stay_negative = op == BinOp::AShr
            && !self.range(self.expr_of(self.entering_value(block, index)?)).is_non_negative();
        let holds_forever =
            pred.holds(bound.with(0), bound) || may_stay_negative && pred.holds(bound.with(u128::MAX), bound);
        let steps = u128::from(bound.width()).div_ceil(bits_per_step) - u128::from(a == next);
        (!holds_forever).then(|| self.constant(Int::new(32, steps)))
    }
}
