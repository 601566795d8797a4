//! Reads integers and addresses of a nest as polynomials in its counters.
//!
//! Sums and products keep congruence modulo 2^width, so they need no flags. An extension or a comparison needs
//! the very number, and the inequalities that this takes become provisos:
//!
//! ```text
//!   %i: i32 = s, s + 1, ...     s + c           c is the loop's counter
//!   %k = add %i, -1             s + c - 1
//!   %w: i64 = zext %k           s + c - 1       provided 0 <= s + c - 1 < 2^32
//! ```
//! With `nuw` on both additions there would be no proviso. The lifter reads instructions and not the expressions
//! of scalar evolution, because those have no flags, and end at a load that only the test makes invariant.

use crate::symbols::{Definition, span_of};
use crate::{Atom, Hoists, Invariant, Invariants, Poly, Prover, Purpose, Span};
use loopwright_ir::{BinOp, Block, CastOp, Edge, Flags, Inst, Op, Value, ValueDef};
use loopwright_loops::Loop;
use loopwright_scev::Sign;

/// The most additions between a counter and its next value.
const MAX_INCREMENTS: usize = 16;
const MAX_PROVISOS: usize = 12;
/// Narrower invariants often use their top bit, so they are not taken for sizes.
const MIN_SIZE_BITS: u32 = 32;
const EXACT: Flags = Flags::NSW.union(Flags::NUW);

/// A value as a polynomial.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lifted {
    pub poly: Poly,
    /// It rests on these not being negative where the value is used.
    pub provisos: Vec<Poly>,
    pub hoists: Hoists,
    pub width: u32,
    /// `NSW` if the polynomial is the signed value itself, and `NUW` if the unsigned one, poison aside.
    pub exact: Flags,
}

impl Lifted {
    fn exact(poly: Poly) -> Self {
        Self { poly, exact: EXACT, ..Self::default() }
    }

    /// Adds the proviso under which the value is at most the polynomial. Wrapping moves a number toward the
    /// range of its type, so it is enough that the polynomial is not below that range.
    pub fn bound_above(&mut self, sign: Sign) {
        if !self.exact.contains(sign.no_wrap()) {
            self.provisos.push(&self.poly + -span_of(sign, self.width).0);
        }
    }

    /// Adds the proviso under which the value is at least the polynomial.
    pub fn bound_below(&mut self, sign: Sign) {
        if !self.exact.contains(sign.no_wrap()) {
            self.provisos.push(&-&self.poly + span_of(sign, self.width).1);
        }
    }

    /// Adds the provisos under which the value is the polynomial.
    pub fn exactly(mut self, sign: Sign) -> Self {
        self.bound_above(sign);
        self.bound_below(sign);
        Self { exact: self.exact | sign.no_wrap(), ..self }
    }

    /// `self op other`, where `flags` say how the sum, difference or product does not wrap.
    pub fn combine(mut self, op: BinOp, flags: Flags, other: Self) -> Option<Self> {
        debug_assert!(matches!(op, BinOp::Add | BinOp::Sub | BinOp::Mul));
        self.poly = match op {
            BinOp::Add => &self.poly + &other.poly,
            BinOp::Sub => &self.poly - &other.poly,
            _ => self.poly.times(&other.poly)?,
        };
        for proviso in other.provisos {
            if !self.provisos.contains(&proviso) {
                self.provisos.push(proviso);
            }
        }
        Some(Self { hoists: self.hoists | other.hoists, exact: self.exact & other.exact & flags, ..self })
    }
}

impl<I: Invariants> Prover<'_, I> {
    /// A polynomial that is congruent to `value` whenever `place` runs. Its provisos join the test.
    pub fn lift(&mut self, value: Value, place: Block) -> Option<Poly> {
        self.read_limits(place);
        let Lifted { poly, provisos, hoists, .. } = self.lifted(value, Sign::Signed)?;
        self.attempt(|prover| prover.require_all(&provisos, hoists, place))?;
        Some(poly)
    }

    /// A symbol for a signed number of 64 bits that the client computes ahead of the nest.
    pub fn new_symbol(&mut self, key: I::Key, span: Span) -> Poly {
        self.symbols.intern(Definition::Invariant(key, Sign::Signed), span)
    }

    /// `value` as a polynomial. `sign` is how it will be compared, which only guides the choice among equally
    /// right answers.
    pub(crate) fn lifted(&mut self, value: Value, sign: Sign) -> Option<Lifted> {
        let width = self.width(value)?;
        if let Some(known) = self.lifted.get(&value) {
            return known.clone();
        }
        let is_invariant = self.invariants.is_invariant(value);
        // One reading of a counter serves all its uses, so that their polynomials cancel. For a check, an
        // invariant is read anew with each sign.
        let is_shared = !is_invariant
            || I::PURPOSE == Purpose::Subscripts
                && self.func.def_block(value).is_some()
                && width >= MIN_SIZE_BITS;
        if is_shared {
            self.lifted.insert(value, None);
        }
        let lifted = self.nested(|prover| {
            let is_opened = !is_invariant || prover.is_worth_opening(value, width);
            let opened = is_opened.then(|| prover.open(value, sign)).flatten();
            let opened = opened.and_then(|lifted| prover.tidied(lifted, width));
            opened.or_else(|| {
                let invariant = is_invariant.then(|| prover.invariants.describe(value))??;
                let whole = prover.symbol(invariant, sign, width);
                prover.tidied(whole, width)
            })
        });
        if is_shared {
            self.lifted.insert(value, lifted.clone());
        }
        lifted
    }

    pub(crate) fn width(&self, value: Value) -> Option<u32> {
        let ty = Some(self.func.ty(value)).filter(|ty| !ty.is_float())?;
        ty.bits(self.func.pointer_bits()).filter(|&width| width <= 64)
    }

    /// Drops the provisos that ranges settle, notes the exactness that they show, and gives up on what is large.
    pub(crate) fn tidied(&self, mut lifted: Lifted, width: u32) -> Option<Lifted> {
        lifted.provisos.retain(|proviso| !self.symbols.is_non_negative(proviso));
        if !lifted.poly.is_small() || lifted.provisos.len() > MAX_PROVISOS {
            return None;
        }
        let (least, greatest) = (self.symbols.least(&lifted.poly), self.symbols.greatest(&lifted.poly));
        // An unsigned value is above the least of either range, and a signed one below the greatest of either.
        let fits = |sign: &Sign| {
            let (low, high) = span_of(*sign, width);
            let is_above = least.is_some_and(|least| least >= low) || lifted.exact.contains(Flags::NUW);
            is_above
                && (greatest.is_some_and(|greatest| greatest <= high) || lifted.exact.contains(Flags::NSW))
        };
        let shown: Flags =
            [Sign::Signed, Sign::Unsigned].into_iter().filter(fits).map(Sign::no_wrap).collect();
        Some(Lifted { width, exact: lifted.exact | shown, ..lifted })
    }

    /// Whether an invariant is taken apart, so that it may cancel.
    fn is_worth_opening(&self, value: Value, width: u32) -> bool {
        let func = self.func;
        match (I::PURPOSE, func.def_op(value)) {
            (Purpose::Subscripts, Some((Op::Cast(_), &[operand]))) => {
                width.min(self.width(operand).unwrap_or(0)) >= MIN_SIZE_BITS
            }
            // A quotient or a mask of sizes is a size of its own.
            (Purpose::Subscripts, Some((Op::Binary(BinOp::AShr | BinOp::LShr | BinOp::And), _))) => false,
            (Purpose::Subscripts, _) => width >= MIN_SIZE_BITS,
            (_, Some((Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Shl), _)))
                if width == MIN_SIZE_BITS && self.invariants.opens_narrow_products() =>
            {
                true
            }
            (_, Some((Op::Binary(BinOp::Add | BinOp::Sub) | Op::PtrAdd, &[_, b]))) => {
                func.as_int(b).is_some_and(|b| b.signed().unsigned_abs() < 1 << (b.width() / 2))
            }
            (_, Some((Op::Cast(CastOp::SExt | CastOp::ZExt), _))) => true,
            _ => false,
        }
    }

    /// An invariant as one symbol. It is read with a sign where that can do, so that its uses share the symbol.
    fn symbol(&mut self, invariant: Invariant<I::Key>, sign: Sign, width: u32) -> Lifted {
        let signed = invariant.span.unwrap_or(span_of(Sign::Signed, width));
        let is_size = I::PURPOSE == Purpose::Subscripts && width >= MIN_SIZE_BITS;
        let poly = match invariant.constant {
            Some(int) => Poly::from(sign.pick(int.unsigned() as i128, int.signed())),
            None if sign == Sign::Signed || signed.0 >= 0 || width == 64 || is_size => {
                self.symbols.intern(Definition::Invariant(invariant.key, Sign::Signed), signed)
            }
            None => self.symbols.intern(Definition::Invariant(invariant.key, sign), span_of(sign, width)),
        };
        Lifted { poly: &poly + i128::from(invariant.offset), hoists: invariant.hoists, ..Lifted::default() }
    }

    /// `value` in terms of its operands.
    fn open(&mut self, value: Value, sign: Sign) -> Option<Lifted> {
        match self.func.def(value) {
            ValueDef::Result(inst, 0) => self.open_result(inst, sign),
            ValueDef::Param(block, index) => match self.loops.loop_with_header(block) {
                Some(lp) => self.recurrence(lp, index, sign),
                None => self.handed_on(block, index, sign),
            },
            _ => None,
        }
    }

    /// A parameter is what all ways into its block give it. A producer that has removed a partial redundancy leaves one
    /// with the same product on both.
    fn handed_on(&mut self, block: Block, index: usize, sign: Sign) -> Option<Lifted> {
        match *self.func.incoming(block) {
            [edge] => self.handed_along(edge, index, sign),
            [left, right] if self.invariants.opens_narrow_products() && self.is_in_own_loop(block) => {
                let (left, right) =
                    (self.handed_along(left, index, sign)?, self.handed_along(right, index, sign)?);
                let is_same =
                    (&left.poly, &left.provisos, left.hoists) == (&right.poly, &right.provisos, right.hoists);
                is_same.then_some(Lifted { exact: left.exact & right.exact, ..left })
            }
            _ => None,
        }
    }

    /// An argument of `edge`, unless it counts a loop that has ended.
    fn handed_along(&mut self, edge: Edge, index: usize, sign: Sign) -> Option<Lifted> {
        let block = self.func.target(edge);
        let is_running = |lp: Option<Loop>| lp.is_none_or(|lp| self.loops.contains(lp, block));
        // Ahead of the nest, such a counter would pass for a symbol.
        if !self.is_in_own_loop(block) && !is_running(self.loops.innermost(self.func.source(edge))) {
            return None;
        }
        let lifted = self.lifted(self.func.edge_args(edge)[index], sign)?;
        let is_meaningful =
            |poly: &Poly| poly.innermost_loop().is_none_or(|lp| self.loops.contains(lp, block));
        (is_meaningful(&lifted.poly) && lifted.provisos.iter().all(is_meaningful)).then_some(lifted)
    }

    fn open_result(&mut self, inst: Inst, sign: Sign) -> Option<Lifted> {
        let func = self.func;
        let (args, flags) = (func.args(inst), func.flags(inst));
        if let Some((op, flags)) = self.arithmetic(inst) {
            let is_unsigned = sign == Sign::Unsigned && flags & EXACT == Flags::NUW;
            let [a, b] = [0, 1].map(|at| {
                // A constant or an offset to a counter is as likely to be negative as not.
                let is_offset = func.is_constant(args[at])
                    || self.invariants.is_invariant(args[at]) && !self.invariants.is_invariant(args[1 - at]);
                self.lifted(args[at], if is_offset && !is_unsigned { Sign::Signed } else { sign })
            });
            return a?.combine(op, flags, b?);
        }
        let power_of_two = || {
            let amount = func.as_int(args[1]).filter(|amount| amount.unsigned() < amount.width().into())?;
            Some(Poly::from(1 << amount.unsigned()))
        };
        match func.op(inst) {
            Op::Binary(BinOp::Shl) => {
                self.lifted(args[0], sign)?.combine(BinOp::Mul, flags, Lifted::exact(power_of_two()?))
            }
            // A shift that loses nothing, as in `(i << 32) >> 32`, divides each coefficient.
            Op::Binary(op @ (BinOp::AShr | BinOp::LShr)) if I::PURPOSE == Purpose::Subscripts => {
                let sign = if op == BinOp::AShr { Sign::Signed } else { Sign::Unsigned };
                let whole = self.lifted(args[0], sign)?.exactly(sign);
                Some(Lifted {
                    poly: whole.poly.exactly_over(&power_of_two()?)?,
                    exact: sign.no_wrap(),
                    ..whole
                })
            }
            // This mask is a truncation and an extension in one.
            Op::Binary(BinOp::And)
                if I::PURPOSE == Purpose::Subscripts
                    && func.as_int(args[1])?.unsigned() == u32::MAX.into() =>
            {
                let low = Lifted { width: 32, exact: Flags::empty(), ..self.lifted(args[0], sign)? };
                Some(low.exactly(Sign::Unsigned))
            }
            Op::Binary(BinOp::Xor) if func.as_int(args[1])?.is_all_ones() => {
                let lifted = self.lifted(args[0], Sign::Signed)?;
                Some(Lifted { poly: &-&lifted.poly + -1, exact: lifted.exact & Flags::NSW, ..lifted })
            }
            Op::Cast(CastOp::ZExt) => {
                let sign = if flags.contains(Flags::NNEG) { Sign::Signed } else { Sign::Unsigned };
                Some(Lifted { exact: EXACT, ..self.lifted(args[0], sign)?.exactly(sign) })
            }
            Op::Cast(CastOp::SExt) => Some(Lifted {
                exact: Flags::NSW,
                ..self.lifted(args[0], Sign::Signed)?.exactly(Sign::Signed)
            }),
            Op::Cast(CastOp::Trunc | CastOp::PtrToInt | CastOp::IntToPtr) => {
                let (lifted, width) = (self.lifted(args[0], sign)?, self.width(func.result(inst))?);
                if width > lifted.width {
                    return Some(Lifted { exact: EXACT, ..lifted.exactly(Sign::Unsigned) });
                }
                Some(Lifted { exact: lifted.exact & flags, ..lifted })
            }
            Op::Freeze => self.invariants.thaw(inst).and_then(|operand| self.lifted(operand, sign)),
            _ => self.lifted(self.invariants.usual_operand(inst)?, sign),
        }
    }

    /// The sum, difference or product that the first result of `inst` is, and how that does not wrap.
    fn arithmetic(&self, inst: Inst) -> Option<(BinOp, Flags)> {
        let flags = self.func.flags(inst);
        match self.func.op(inst) {
            Op::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul)) => Some((op, flags)),
            Op::Binary(BinOp::Or) if flags.contains(Flags::DISJOINT) => Some((BinOp::Add, EXACT)),
            Op::Binary(BinOp::USubSat) => {
                self.invariants.usual_operand(inst).map(|_| (BinOp::Sub, Flags::empty()))
            }
            Op::Overflow(op) => Some((op.parts().0, Flags::empty())),
            Op::PtrAdd => Some((BinOp::Add, Flags::empty())),
            _ => None,
        }
    }

    /// The edge that enters `lp` and its back edge, if it has one of each.
    pub(crate) fn header_edges(&self, lp: Loop) -> Option<(Edge, Edge)> {
        let &[a, b] = self.func.incoming(self.loops.header(lp)) else { return None };
        Some(if self.loops.contains(lp, self.func.source(a)) { (b, a) } else { (a, b) })
    }

    /// Parameter `index` of the header of `lp` as `start + step * counter`, if each iteration adds the same.
    fn recurrence(&mut self, lp: Loop, index: usize, sign: Sign) -> Option<Lifted> {
        let (entry, back_edge) = self.header_edges(lp)?;
        let param = self.func.params(self.loops.header(lp))[index];
        let is_own = self.is_own(lp);
        if !is_own && !self.loops.contains_loop(lp, self.root) {
            return None;
        }
        let [first, next] = [entry, back_edge].map(|edge| self.func.edge_args(edge)[index]);
        let Some(step) = self.step(lp, param, next) else {
            return (is_own && self.late_start(lp).is_none()).then(|| self.lagging(lp, first, next, sign))?;
        };
        let counter = if is_own {
            Lifted::exact(Atom::Counter(lp).into())
        } else {
            // The counters of a loop around the nest share one symbol, so that `k` and `k + 1` cancel. It has only
            // the low bits of the iteration number, and so is not exact.
            let width = self.width(param).filter(|_| step.poly.degree() == 0)?;
            let counter = self.invariants.outer_counter(lp, width)?;
            self.symbol(counter, Sign::Signed, width)
        };
        let travelled = step.combine(BinOp::Mul, EXACT, counter)?;
        let start = match self.late_start(lp) {
            Some(late) => (late.index == index).then_some(late.origin)?,
            None => self.lifted(first, sign)?,
        };
        start.combine(BinOp::Add, EXACT, travelled)
    }

    /// A parameter that is an iteration behind its `next` value, as `i` is in `while (i-- > 0)`. Its `first` value must
    /// be what `next` would have been before the loop.
    fn lagging(&mut self, lp: Loop, first: Value, next: Value, sign: Sign) -> Option<Lifted> {
        let (first, next) = (self.lifted(first, sign)?, self.lifted(next, sign)?);
        let poly = next.poly.with(Atom::Counter(lp), &(&Poly::from(Atom::Counter(lp)) - 1))?;
        let continues = next.provisos.is_empty() && poly.along(lp)?.1 == first.poly;
        continues.then_some(Lifted {
            poly,
            hoists: first.hoists | next.hoists,
            exact: first.exact & next.exact,
            ..first
        })
    }

    /// The sum of what is added on the way from `param` to its `next` value, if `lp` changes none of that.
    /// It is exact if no addition wraps, and then so is the recurrence, by induction.
    pub(crate) fn step(&mut self, lp: Loop, param: Value, next: Value) -> Option<Lifted> {
        let func = self.func;
        let (mut step, mut link) = (Lifted::exact(Poly::default()), next);
        for _ in 0..MAX_INCREMENTS {
            match func.def(link) {
                _ if link == param => return Some(step),
                ValueDef::Param(block, index) => {
                    let &[edge] = func.incoming(block) else { return None };
                    link = func.edge_args(edge)[index];
                }
                ValueDef::Result(inst, 0) => {
                    let (op, flags) = self.arithmetic(inst).filter(|&(op, _)| op != BinOp::Mul)?;
                    let &[a, b] = func.args(inst) else { return None };
                    let (rest, added) =
                        if op == BinOp::Add && self.is_fixed_in(lp, a) { (b, a) } else { (a, b) };
                    if !self.is_fixed_in(lp, added) {
                        return None;
                    }
                    step = step.combine(op, flags, self.lifted(added, Sign::Signed)?)?;
                    link = rest;
                }
                _ => return None,
            }
        }
        None
    }

    fn is_fixed_in(&mut self, lp: Loop, value: Value) -> bool {
        self.is_outside(lp, value) || self.is_own(lp) && self.invariants.is_invariant(value)
    }
}
