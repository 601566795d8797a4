//! What holds of an expression wherever it is used: its range, its divisors, and whether it wraps.

use crate::range::{is_representable, product, sum};
use crate::{Expr, Kind, Range, Scev, Sign};
use loopwright_ir::{BinOp, Flags, Int, Op, UnOp, Value, ValueDef};
use loopwright_loops::Loop;

/// The definitions of unknowns are looked into only while queries are nested less deeply than this.
const MAX_UNKNOWN_DEPTH: u32 = 14;

pub(crate) fn gcd(mut a: u128, mut b: u128) -> u128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

impl Scev<'_> {
    /// The values that `expr` can have anywhere. [`range_at`](Self::range_at) also reads branches.
    pub fn range(&self, expr: Expr) -> Range {
        match self.kind(expr) {
            Kind::Constant(int) => Range::between(int, int),
            _ => self.memoized(&self.cache.ranges, expr, Range::full(self.width(expr)), || {
                self.compute_range(expr)
            }),
        }
    }

    fn compute_range(&self, expr: Expr) -> Range {
        let width = self.width(expr);
        let zero = Int::new(width, 0);
        let chosen = |sign: Sign, a, b, lesser: bool| {
            let (a, b) = (self.range(a), self.range(b));
            let pick = |a, b| if sign.less().holds(a, b) == lesser { a } else { b };
            Range::between(pick(a.min(sign), b.min(sign)), pick(a.max(sign), b.max(sign)))
                .intersect(a.union(b))
        };
        match self.kind(expr) {
            Kind::Constant(_) | Kind::Symbol(_) | Kind::Anywhere => Range::full(width),
            Kind::Unknown(value) => self.range_of_unknown(value, width),
            Kind::Address(pointer) => self.range(pointer),
            Kind::Add(a, b) => self.range(a).add(self.range(b)),
            Kind::Mul(a, b) => self.range(a).mul(self.range(b)),
            Kind::UDiv(a, b) => {
                let (a, b) = (self.range(a), self.range(b));
                let quotient = |a: Int, b: Int| a.with(a.unsigned() / b.unsigned().max(1));
                let sign = Sign::Unsigned;
                Range::between(quotient(a.min(sign), b.max(sign)), quotient(a.max(sign), b.min(sign)))
            }
            Kind::URem(a, b) => {
                let [a, b] = [a, b].map(|operand| self.range(operand).max(Sign::Unsigned).unsigned());
                Range::between(zero, zero.with(a.min(b.saturating_sub(1))))
            }
            Kind::Trunc(a) => self.range(a).truncate(width),
            Kind::Extend(sign, a) => {
                self.range(a).map_rising(sign, |end| sign.pick(end.zext(width), end.sext(width)))
            }
            Kind::Min(sign, a, b) => chosen(sign, a, b, true),
            Kind::Max(sign, a, b) => chosen(sign, a, b, false),
            Kind::SequentialMin(a, b) => chosen(Sign::Unsigned, a, b, true),
            Kind::Recurrence { lp, start, step } => self.range_of_recurrence(expr, lp, start, step),
        }
    }

    fn range_of_recurrence(&self, expr: Expr, lp: Loop, start: Expr, step: Expr) -> Range {
        let width = self.width(expr);
        let travel =
            self.travel(lp, step).map_or(Range::full(width), |travel| Range::wrapping(width, travel));
        let (start, step) = (self.range(start), self.range(step));
        let mut range = start.add(travel);
        for sign in [Sign::Unsigned, Sign::Signed] {
            let one_sided = if step.is_non_negative() {
                Range::between(start.min(sign), sign.greatest(width))
            } else if step.max(Sign::Signed).signed() <= 0 {
                Range::between(sign.least(width), start.max(sign))
            } else {
                continue;
            };
            if range.intersect(one_sided) != range && self.wrapping_is_undefined(expr, sign) {
                range = range.intersect(one_sided);
            }
        }
        range
    }

    /// How far a recurrence with this step gets from its start, in whole numbers.
    fn travel(&self, lp: Loop, step: Expr) -> Option<(i128, i128)> {
        let count = self.max_count(lp)?.try_into().ok()?;
        product(self.range(step).interval(Sign::Signed)?, (0, count))
    }

    fn range_of_unknown(&self, value: Value, width: u32) -> Range {
        let zero = Int::new(width, 0);
        let promised = match self.globals.attributes(self.func, value) {
            Some(promise) if let Some((start, end)) = promise.range => {
                Range::between(zero.with(start), zero.with(end.wrapping_sub(1)))
            }
            Some(promise) if promise.nonnull => Range::between(zero.with(1), !zero),
            _ => Range::full(width),
        };
        let is_reachable = self.func.def_block(value).is_some_and(|block| self.dom.is_reachable(block));
        let is_worth_a_look =
            is_reachable && self.func.ty(value).is_int() && self.depth() < MAX_UNKNOWN_DEPTH;
        let defined = is_worth_a_look.then(|| self.range_of_definition(value, zero)).flatten();
        defined.map_or(promised, |defined| promised.intersect(defined))
    }

    fn range_of_definition(&self, value: Value, zero: Int) -> Option<Range> {
        let func = self.func;
        let of = |value| self.range(self.expr_of(value));
        if let ValueDef::Param(block, index) = func.def(value) {
            let incoming = Some(func.incoming(block)).filter(|incoming| incoming.len() <= 4)?;
            let args = || incoming.iter().map(|&edge| func.edge_args(edge)[index]);
            let shrinks = |&arg: &Value| matches!(func.def_op(arg), Some((Op::Binary(BinOp::LShr | BinOp::UDiv), &[whole, _])) if whole == value);
            let all = args().filter(|arg| !shrinks(arg)).map(of).reduce(Range::union)?;
            return Some(if args().any(|arg| shrinks(&arg)) {
                Range::between(zero, all.max(Sign::Unsigned))
            } else {
                all
            });
        }
        let (op, args) = func.def_op(value)?;
        let most = |index: usize| of(args[index]).max(Sign::Unsigned).unsigned();
        let up_to = |most: u128| Range::between(zero, zero.with(most));
        let positive_constant = || func.as_int(args[1]).map(Int::signed).filter(|&number| number > 0);
        Some(match op {
            Op::Select => of(args[1]).union(of(args[2])),
            Op::Unary(UnOp::Ctpop | UnOp::Ctlz | UnOp::Cttz) => up_to(zero.width().into()),
            Op::Unary(UnOp::Abs) if func.flags(func.def_inst(value)?).contains(Flags::NSW) => {
                up_to(Int::signed_max(zero.width()).unsigned())
            }
            Op::Binary(BinOp::And) => up_to(most(0).min(most(1))),
            Op::Binary(BinOp::Or | BinOp::Xor) => {
                up_to(u128::MAX.checked_shr((most(0) | most(1)).leading_zeros())?)
            }
            Op::Binary(BinOp::LShr) => up_to(most(0)),
            Op::Binary(BinOp::AShr) => {
                let amount = positive_constant()?.min(127);
                of(args[0]).map_rising(Sign::Signed, |end| end.with((end.signed() >> amount) as u128))
            }
            Op::Binary(BinOp::SDiv) => {
                let divisor = positive_constant()?;
                of(args[0]).map_rising(Sign::Signed, |end| end.with((end.signed() / divisor) as u128))
            }
            Op::Binary(BinOp::SRem) => {
                let divisor = positive_constant()?;
                Range::wrapping(zero.width(), (1 - divisor, divisor - 1))
            }
            _ => return None,
        })
    }

    /// Whether ranges show that a sum of products does not wrap, with its constants read as signed.
    pub(crate) fn is_exact_arithmetic(&self, expr: Expr, sign: Sign) -> bool {
        let factor =
            |factor| self.range(factor).interval(self.as_constant(factor).map_or(sign, |_| Sign::Signed));
        let term = |term| self.factors(term).try_fold((1, 1), |total, next| product(total, factor(next)?));
        let total = self.terms(expr).try_fold((0, 0), |total, next| sum(total, term(next)?));
        total.is_some_and(|total| is_representable(total, sign, self.width(expr)))
    }

    /// Whether the affine recurrence `expr` stays within the numbers that `sign` reads, in all iterations of
    /// its loop that begin. Its step is read as signed either way, so it may count down without a sign.
    pub fn does_not_wrap(&self, expr: Expr, sign: Sign) -> bool {
        let Kind::Recurrence { lp, start, step } = self.kind(expr) else { return false };
        let prove = || {
            let reach = || sum(self.range(start).interval(sign)?, self.travel(lp, step)?);
            self.wrapping_is_undefined(expr, sign)
                || reach().is_some_and(|reach| is_representable(reach, sign, self.width(expr)))
                || self.proves_no_wrap(self.address(expr), sign)
        };
        // The count comes first, so that it never finds this query half done.
        self.is_invariant(step, lp) && {
            self.exits(lp);
            self.memoized(&self.cache.no_wrap, (expr, sign), false, prove)
        }
    }

    /// A number that divides `expr`, read without a sign. It is 0 only for the constant 0.
    pub fn known_multiple(&self, expr: Expr) -> u128 {
        let power = 1u128.checked_shl(self.trailing_zeros(expr)).unwrap_or(0);
        match self.kind(expr) {
            Kind::Constant(int) => int.unsigned(),
            Kind::Extend(Sign::Unsigned, inner) => self.known_multiple(inner),
            Kind::Add(..) | Kind::Mul(..) if self.is_exact_arithmetic(expr, Sign::Unsigned) => {
                let coefficient =
                    |term| self.as_constant(term).unwrap_or_else(|| self.split_coefficient(term).1);
                let common =
                    self.terms(expr).map(|term| coefficient(term).signed().unsigned_abs()).fold(0, gcd);
                (common >> common.trailing_zeros()).checked_mul(power.max(1)).unwrap_or(common)
            }
            _ => power.max(1),
        }
    }

    /// How many low bits are known to be 0.
    pub fn trailing_zeros(&self, expr: Expr) -> u32 {
        let zeros = |operand| self.trailing_zeros(operand);
        let count = match self.kind(expr) {
            Kind::Constant(int) => int.trailing_zeros(),
            Kind::Anywhere => u32::MAX,
            Kind::Symbol(symbol) => {
                self.globals[symbol].data().map_or(1, |data| data.align.max(1)).trailing_zeros()
            }
            Kind::Unknown(value) => match self.func.def_op(value) {
                Some((Op::Alloca(access), _)) => access.align().trailing_zeros(),
                Some((Op::Binary(BinOp::And), &[_, mask])) => {
                    self.func.as_int(mask).map_or(0, Int::trailing_zeros)
                }
                _ => self
                    .globals
                    .attributes(self.func, value)
                    .map_or(1, |promise| promise.align.max(1))
                    .trailing_zeros(),
            },
            Kind::Mul(a, b) => zeros(a) + zeros(b),
            Kind::UDiv(a, b) => {
                match self.as_constant(b).filter(|divisor| divisor.unsigned().is_power_of_two()) {
                    Some(divisor) => zeros(a).saturating_sub(divisor.trailing_zeros()),
                    None => 0,
                }
            }
            kind => kind.operands().map(zeros).min().unwrap_or(0),
        };
        count.min(self.width(expr))
    }
}
