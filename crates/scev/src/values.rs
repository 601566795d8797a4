//! From values to expressions.

use crate::{Expr, Kind, Scev, Sign};
use loopwright_ir::{BinOp, Block, CastOp, Constant, Flags, Int, IntPred, Op, Type, UnOp, Value, ValueDef};
use loopwright_loops::Loop;
use smallvec::{SmallVec, smallvec};

/// A value whose expression has more nodes than this is an unknown.
const MAX_SIZE: u16 = 100;

impl Scev<'_> {
    /// The expression that `value` equals unless it is poison. Only integers and pointers have one.
    pub fn expr(&self, value: Value) -> Option<Expr> {
        matches!(self.func.ty(value), Type::Int(_) | Type::Ptr).then(|| self.expr_of(value))
    }

    /// The expression of an integer or a pointer.
    pub(crate) fn expr_of(&self, value: Value) -> Expr {
        if let Some(int) = self.func.as_int(value) {
            return self.constant(int);
        }
        let known = self.cache.exprs.get(value).or_else(|| self.nested(|| self.translate_all(value)));
        known.unwrap_or_else(|| self.unknown(value))
    }

    pub(crate) fn unknown(&self, value: Value) -> Expr {
        self.intern(Kind::Unknown(value), self.width_of(value))
    }

    pub(crate) fn width_of(&self, value: Value) -> u32 {
        self.func.ty(value).int_width().unwrap_or(self.func.pointer_bits())
    }

    /// Translates operands before their users, without recursion along chains of them.
    fn translate_all(&self, root: Value) -> Expr {
        let exprs = &self.cache.exprs;
        let mut stack: SmallVec<[Value; 16]> = smallvec![root];
        loop {
            let value = stack[stack.len() - 1];
            let inputs = self.inputs(value);
            let is_missing = |input: &&Value| !self.func.is_constant(**input) && exprs.get(**input).is_none();
            if let Some(&input) = inputs.iter().find(is_missing) {
                stack.push(input);
                continue;
            }
            let expr = exprs
                .get(value)
                .unwrap_or_else(|| self.remember(exprs, value, self.translate_within_budget(value, &inputs)));
            stack.pop();
            if stack.is_empty() {
                return expr;
            }
        }
    }

    fn translate_within_budget(&self, value: Value, inputs: &[Value]) -> Expr {
        let oversized = &self.cache.oversized;
        if !inputs.iter().any(|input| oversized.borrow().contains(input)) {
            let expr = self.translate(value, inputs).unwrap_or_else(|| self.unknown(value));
            if self.summary(expr).size <= MAX_SIZE {
                if self.summary(expr).size > 1 {
                    self.cache
                        .values
                        .set(expr, [value, self.cache.values.get(expr).map_or(value, |known| known[0])]);
                }
                return expr;
            }
        }
        if self.func.def_inst(value).is_some() {
            oversized.borrow_mut().insert(value);
        }
        self.unknown(value)
    }

    /// The values, all defined before it, whose expressions that of `value` is surely made from.
    pub(crate) fn inputs(&self, value: Value) -> SmallVec<[Value; 2]> {
        use BinOp::*;
        let func = self.func;
        if !func.def_block(value).is_some_and(|block| self.dom.is_reachable(block)) {
            return SmallVec::new();
        }
        if let ValueDef::Param(block, index) = func.def(value) {
            return self.entering_value(block, index).into_iter().collect();
        }
        let Some((op, args)) = func.def_op(value) else { return SmallVec::new() };
        let is_modelled = match op {
            Op::Binary(Xor) => func.as_int(args[1]).is_some_and(has_all_high_bits),
            Op::Binary(Shl | LShr | AShr | And) => args.iter().any(|&arg| func.is_constant(arg)),
            Op::Binary(Or) => func.is_constant(args[1]) || self.flags_of(value).contains(Flags::DISJOINT),
            Op::Binary(kind) => !kind.is_float(),
            Op::Cast(kind) => {
                matches!(
                    kind,
                    CastOp::Trunc | CastOp::ZExt | CastOp::SExt | CastOp::PtrToInt | CastOp::IntToPtr
                )
            }
            Op::Unary(UnOp::Abs) | Op::Overflow(_) | Op::PtrAdd => true,
            _ => false,
        };
        let is_scalar = |&arg: &Value| matches!(func.ty(arg), Type::Int(_) | Type::Ptr);
        if is_modelled && args.iter().all(is_scalar) { args.into() } else { SmallVec::new() }
    }

    /// The one value that all edges but the back edges give to a parameter.
    pub(crate) fn entering_value(&self, block: Block, index: usize) -> Option<Value> {
        let func = self.func;
        let enters = |source| self.dom.is_reachable(source) && !self.dom.dominates(block, source);
        let edges = func.incoming(block).iter().filter(|&&edge| enters(func.source(edge)));
        let mut args = edges.map(|&edge| func.edge_args(edge)[index]);
        args.next().filter(|&first| !func.is_edge_result(first) && args.all(|arg| arg == first))
    }

    pub(crate) fn flags_of(&self, value: Value) -> Flags {
        let flags = self.func.def_inst(value).map(|inst| self.func.flags(inst)).unwrap_or_default();
        match flags {
            _ if flags.contains(Flags::DISJOINT) => flags | Flags::NSW | Flags::NUW,
            _ if flags.contains(Flags::INBOUNDS) => flags | Flags::NSW,
            _ => flags,
        }
    }

    fn translate(&self, value: Value, inputs: &[Value]) -> Option<Expr> {
        let (func, width) = (self.func, self.width_of(value));
        if let Some(Constant::Address(symbol, offset)) = func.as_constant(value) {
            return Some(self.add_constant(self.intern(Kind::Symbol(symbol), width), offset.into()));
        }
        if !self.dom.is_reachable(func.def_block(value)?) {
            return None;
        }
        if let ValueDef::Param(block, index) = func.def(value) {
            // Whatever meets the parameter on the way around a cycle takes it for an unknown, which is true.
            self.cache.exprs.set(value, self.unknown(value));
            return match (self.loops.loop_with_header(block), inputs) {
                (Some(lp), &[initial]) => self.translate_header_param(lp, index, initial),
                (None, &[only]) => self.seen_from(block, only),
                (None, _) => self.translate_merge(block, index),
                _ => None,
            };
        }
        let (op, args) = func.def_op(value)?;
        if op == Op::Select {
            return self.translate_choice(args[0], args[1], args[2]);
        }
        let a = self.expr_of(*inputs.first()?);
        match op {
            Op::Binary(kind) => self.translate_binary(kind, value, a, self.expr_of(args[1])),
            Op::Overflow(kind) => self.translate_binary(kind.parts().0, value, a, self.expr_of(args[1])),
            Op::PtrAdd => Some(self.add(a, self.expr_of(args[1]))),
            Op::Unary(_) => self.range(a).is_non_negative().then_some(a),
            Op::Cast(CastOp::SExt) => Some(self.extension(args[0], Sign::Signed, width)),
            Op::Cast(CastOp::ZExt) => {
                let by_zeros = self.extension(args[0], Sign::Unsigned, width);
                let is_stuck = matches!(self.kind(by_zeros), Kind::Extend(..))
                    && !matches!(self.kind(a), Kind::Unknown(_));
                let may_use_sign = is_stuck && self.flags_of(value).contains(Flags::NNEG);
                Some(if may_use_sign { self.extension(args[0], Sign::Signed, width) } else { by_zeros })
            }
            Op::Cast(CastOp::IntToPtr) => {
                Some(self.add(self.intern(Kind::Anywhere, width), self.resize(a, Sign::Unsigned, width)))
            }
            _ => Some(self.resize(a, Sign::Unsigned, width)),
        }
    }

    /// The expression of `value`, unless it names something in a loop that has ended before `block`.
    fn seen_from(&self, block: Block, value: Value) -> Option<Expr> {
        let expr = self.expr_of(value);
        let ended = self.func.def_block(value).and_then(|home| self.ended_loop(home, block));
        ended.is_none_or(|lp| self.is_invariant(expr, lp)).then_some(expr)
    }

    /// The outermost loop that contains `earlier` but not `later`.
    pub(crate) fn ended_loop(&self, earlier: Block, later: Block) -> Option<Loop> {
        self.loops
            .ancestors(self.loops.innermost(earlier)?)
            .take_while(|&lp| !self.loops.contains(lp, later))
            .last()
    }

    fn translate_binary(&self, op: BinOp, value: Value, a: Expr, b: Expr) -> Option<Expr> {
        let width = self.width(a);
        let (a, b) = if op.is_commutative() && self.as_constant(a).is_some() { (b, a) } else { (a, b) };
        let power = |exponent: u32| self.constant(Int::new(width, 1 << exponent));
        let amount = || {
            self.as_constant(b)
                .map(Int::unsigned)
                .filter(|&amount| amount < width.into())
                .map(|amount| amount as u32)
        };
        let is_natural = |expr| self.range(expr).is_non_negative();
        Some(match op {
            BinOp::Add | BinOp::Sub | BinOp::Mul => self.arithmetic(op, a, b),
            BinOp::UDiv => self.udiv(a, b),
            BinOp::URem => self.urem(a, b),
            BinOp::SDiv if is_natural(b) && is_natural(a) => self.udiv(a, b),
            BinOp::SRem if is_natural(b) && is_natural(a) => self.urem(a, b),
            BinOp::Shl => self.mul(a, power(amount()?)),
            BinOp::LShr => self.udiv(a, power(amount()?)),
            BinOp::AShr if is_natural(a) => self.udiv(a, power(amount()?)),
            BinOp::AShr => {
                // A shift up and down again extends the sign of the low bits.
                let (Op::Binary(BinOp::Shl), &[low, up]) = self.func.def_op(self.func.def_op(value)?.1[0])?
                else {
                    return None;
                };
                let kept = Some(width - amount()?)
                    .filter(|kept| kept.is_power_of_two() && *kept >= 8 && self.expr_of(up) == b)?;
                self.resize(self.resize(self.expr_of(low), Sign::Signed, kept), Sign::Signed, width)
            }
            BinOp::And => {
                let mask = self.as_constant(b).filter(|mask| !mask.is_zero())?;
                let (low, high) = (mask.trailing_zeros(), width - mask.leading_zeros());
                if mask.unsigned().count_ones() != high - low {
                    return None;
                }
                let kept = if high == width { a } else { self.urem(a, power(high)) };
                if self.trailing_zeros(kept) >= low {
                    kept
                } else {
                    self.mul(self.udiv(kept, power(low)), power(low))
                }
            }
            BinOp::Or if self.flags_of(value).contains(Flags::DISJOINT) => self.add(a, b),
            BinOp::Or if width - self.as_constant(b)?.leading_zeros() <= self.trailing_zeros(a) => {
                self.add(a, b)
            }
            BinOp::Xor if self.as_constant(b)?.is_all_ones() => self.not(a),
            BinOp::Xor if self.as_constant(b)?.is_signed_min() => self.add(a, b),
            // The mask has every bit that `a` may have, so nothing is borrowed.
            BinOp::Xor => {
                let mask = self.as_constant(b).filter(|&mask| has_all_high_bits(mask))?;
                (mask.trailing_zeros() <= self.trailing_zeros(a)).then(|| self.sub(b, a))?
            }
            BinOp::UMin => self.min(Sign::Unsigned, a, b),
            BinOp::UMax => self.max(Sign::Unsigned, a, b),
            BinOp::SMin => self.min(Sign::Signed, a, b),
            BinOp::SMax => self.max(Sign::Signed, a, b),
            BinOp::UAddSat => self.add(a, self.min(Sign::Unsigned, self.not(a), b)),
            BinOp::USubSat => self.sub(self.max(Sign::Unsigned, a, b), b),
            _ => return None,
        })
    }

    fn arithmetic(&self, op: BinOp, a: Expr, b: Expr) -> Expr {
        match op {
            BinOp::Sub => self.sub(a, b),
            BinOp::Mul => self.mul(a, b),
            _ => self.add(a, b),
        }
    }

    /// A parameter where two ways meet that bring the same computation, or that one comparison chose between.
    fn translate_merge(&self, block: Block, index: usize) -> Option<Expr> {
        let func = self.func;
        let &[first, second] = func.incoming(block) else { return None };
        let [a, b] = [first, second].map(|edge| func.edge_args(edge)[index]);
        if func.is_edge_result(a) || func.is_edge_result(b) {
            return None;
        }
        let merged = if func.def_op(a).is_some() && func.def_op(a) == func.def_op(b) {
            Some(self.expr_of(a)).filter(|&expr| expr == self.expr_of(b))?
        } else {
            let fork = self.dom.idom(block)?;
            let branch = func.terminator(fork).filter(|&inst| func.op(inst) == Op::Branch)?;
            let leads = |arm: usize, edge| {
                let arm = func.outgoing(fork)[arm];
                arm == edge
                    || func.incoming(func.target(arm)).len() == 1
                        && self.dom.dominates(func.target(arm), func.source(edge))
            };
            let (if_true, if_false) = match () {
                () if leads(0, first) && leads(1, second) => (a, b),
                () if leads(1, first) && leads(0, second) => (b, a),
                () => return None,
            };
            self.translate_choice(func.args(branch)[0], if_true, if_false)?
        };
        let is_in_same_loop = |edge| self.loops.innermost(func.source(edge)) == self.loops.innermost(block);
        (is_in_same_loop(first) && is_in_same_loop(second)).then_some(merged)
    }

    /// Reads `a < b ? a + x : b + x` as `min(a, b) + x`, and its relatives.
    fn translate_choice(&self, condition: Value, if_true: Value, if_false: Value) -> Option<Expr> {
        let func = self.func;
        if let Some(truth) = func.as_int(condition) {
            return Some(self.expr_of(if truth.is_zero() { if_false } else { if_true }));
        }
        let (Op::ICmp(pred), &[a, b]) = func.def_op(condition)? else { return None };
        if !func.ty(a).is_int() || !func.ty(if_true).is_int() || self.width_of(a) > self.width_of(if_true) {
            return None;
        }
        let [a, b] = [a, b].map(|side| self.extension(side, Sign::of(pred), self.width_of(if_true)));
        let (if_true, if_false) = (self.expr_of(if_true), self.expr_of(if_false));
        let matching = |wins: IntPred, a, b, (if_a, if_b)| {
            let offset = self.sub(if_a, a);
            (offset == self.sub(if_b, b)).then(|| self.add(self.choose(wins, a, b), offset))
        };
        if pred.is_equality() {
            let (if_zero, otherwise) =
                if pred == IntPred::Eq { (if_true, if_false) } else { (if_false, if_true) };
            return self
                .is_zero(b)
                .then(|| matching(IntPred::Uge, a, self.constant_like(a, 1), (otherwise, if_zero)))?;
        }
        let wins = if pred.is_reflexive() { pred } else { pred.other_strictness() };
        // `a < 8` is also `a <= 7`.
        let nudge = if pred.is_less() == pred.is_reflexive() { 1 } else { -1 };
        let extremes = [Sign::of(pred).least(self.width(b)), Sign::of(pred).greatest(self.width(b))];
        let neighbour =
            self.as_constant(b).filter(|int| !extremes.contains(int)).map(|_| self.add_constant(b, nudge));
        [b].into_iter().chain(neighbour).find_map(|b| {
            matching(wins, a, b, (if_true, if_false))
                .or_else(|| matching(wins.swapped(), a, b, (if_false, if_true)))
        })
    }

    /// What an extension of the integer `value` to `width` bits equals unless it is poison. This uses the
    /// no-wrap flags of its definition, and so says more than [`resize`](Self::resize) can.
    pub fn extension(&self, value: Value, sign: Sign, width: u32) -> Expr {
        let plain = || self.resize(self.expr_of(value), sign, width);
        if width <= self.width_of(value) || self.func.is_constant(value) {
            return plain();
        }
        let key = (value, sign, width);
        self.cache.extensions.get(key).unwrap_or_else(|| {
            let flagged = self.nested(|| self.extend_flagged(value, sign, width)).flatten();
            let expr = flagged.filter(|&expr| self.summary(expr).size <= MAX_SIZE).unwrap_or_else(plain);
            self.remember(&self.cache.extensions, key, expr)
        })
    }

    fn extend_flagged(&self, value: Value, sign: Sign, width: u32) -> Option<Expr> {
        let narrow = self.expr_of(value);
        if matches!(self.kind(narrow), Kind::Constant(_)) || self.kind(narrow) == Kind::Unknown(value) {
            return None;
        }
        if self.func.def_inst(value).is_none() {
            return self.extend_counter(value, sign, width);
        }
        let wide = |operand| self.extension(operand, sign, width);
        if let Some((op, a, b)) = self.exact_operation(value, sign) {
            let b = match op {
                BinOp::Shl => self.constant(Int::new(width, 1 << self.func.as_int(b)?.unsigned())),
                _ => wide(b),
            };
            return Some(self.arithmetic(if op == BinOp::Shl { BinOp::Mul } else { op }, wide(a), b));
        }
        match self.func.def_op(value)? {
            (Op::Cast(CastOp::Trunc), &[whole]) if self.flags_of(value).contains(sign.no_wrap()) => {
                Some(wide(whole))
            }
            (Op::Cast(CastOp::SExt), &[inner]) if sign == Sign::Signed => Some(wide(inner)),
            (Op::Cast(CastOp::ZExt), &[inner]) => Some(self.extension(inner, Sign::Unsigned, width)),
            _ => None,
        }
    }

    /// The sum, difference, product or shift by a constant that `value` is, if it is poison when it wraps.
    pub(crate) fn exact_operation(&self, value: Value, sign: Sign) -> Option<(BinOp, Value, Value)> {
        let (Op::Binary(op), &[a, b]) = self.func.def_op(value)? else { return None };
        let is_exact = self.flags_of(value).contains(sign.no_wrap());
        match op {
            BinOp::Add | BinOp::Or if is_exact => Some((BinOp::Add, a, b)),
            BinOp::Sub | BinOp::Mul if is_exact => Some((op, a, b)),
            BinOp::Shl if is_exact && self.func.as_int(b)?.unsigned() < self.width_of(a).into() => {
                Some((op, a, b))
            }
            _ => None,
        }
    }
}

/// Whether `mask` is some ones and then only zeros.
fn has_all_high_bits(mask: Int) -> bool {
    (-mask).unsigned().is_power_of_two()
}
