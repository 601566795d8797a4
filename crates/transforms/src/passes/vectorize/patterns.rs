//! Scalar operations as the vector operations that machines have.
//!
//! C widens small integers before it computes. Where ranges show that the wide lanes add nothing, an operation is done
//! in narrow ones and its result extended, and a later truncation cancels the extension.

use super::graph::{Graph, Kind, Node, Range, bits_of, is_within, limits};
use super::narrow::{int_type, on_narrow_lanes};
use loopwright_ir::{BinOp, CastOp, Constant, Flags, IntPred, Op, Type, UnOp, VectorOp};
use loopwright_scev::Sign;

impl Graph {
    /// The node for `op`, whose operands and result fit lanes, unless it has no vector form.
    pub fn operation(&mut self, op: Op, flags: Flags, args: &[Node], ty: Type) -> Option<Node> {
        let is_on_masks = self.ty(args[0]) == Type::I1;
        // A reduction begins with -0.0. Elsewhere, adding that must still make a signalling NaN quiet.
        let is_identity = |node: Node| flags.contains(Flags::REASSOC) && self.is_negative_zero(node);
        Some(match (op, args) {
            (Op::Binary(kind @ (BinOp::And | BinOp::Or | BinOp::Xor)), &[a, b]) if is_on_masks => {
                self.binary(kind, a, b)
            }
            (Op::Binary(_) | Op::Unary(_) | Op::ICmp(_) | Op::FunnelLeft | Op::FunnelRight, _)
                if is_on_masks =>
            {
                return None;
            }
            (Op::Binary(kind), &[a, b]) if kind.is_division() => self.divide(kind, a, b)?,
            (Op::Binary(kind), &[a, b]) if !kind.is_float() => self.binary(kind, a, b),
            (Op::Binary(BinOp::FAdd), &[a, b] | &[b, a]) if is_identity(a) => b,
            (Op::MulAdd, &[a, b, c]) if is_identity(c) => {
                self.same_type(VectorOp::Binary(BinOp::FMul), &[a, b])
            }
            (Op::Unary(UnOp::Abs), &[a]) => self.magnitude(a),
            (Op::Unary(UnOp::Ctpop), &[a]) if self.fits(a, Sign::Unsigned, 8) => {
                self.within(VectorOp::Unary(UnOp::Ctpop), &[a], (8, Sign::Unsigned))
            }
            (Op::ICmp(pred), &[a, b]) => self.compare(pred, a, b),
            (Op::Select, &[condition, a, b]) => self.select(condition, a, b),
            (Op::Cast(CastOp::FpToSi | CastOp::FpToUi), _) if ty == Type::I1 => return None,
            (Op::Cast(kind), &[a]) => self.cast(kind, a, ty),
            (Op::Freeze, &[a]) => self.add(Kind::Freeze(a), ty, None),
            (Op::FunnelLeft | Op::FunnelRight, &[high, low, amount]) => {
                let bits = i128::from(bits_of(ty));
                let amount = Some(self.as_int(amount)?.rem_euclid(bits)).filter(|&amount| amount != 0)?;
                let left = if op == Op::FunnelLeft { amount } else { bits - amount };
                let parts =
                    [self.binary_int(BinOp::Shl, high, left), self.binary_int(BinOp::LShr, low, bits - left)];
                self.binary(BinOp::Or, parts[0], parts[1])
            }
            _ => self.plain(VectorOp::lanewise(op)?, flags & (Flags::FAST_MATH - Flags::POISON), args, ty),
        })
    }

    fn is_negative_zero(&self, node: Node) -> bool {
        matches!(*self.kind(node), Kind::Invariant(term) if self.ahead.as_constant(term) == Some(Constant::Bits(1 << (self.bits(node) - 1))))
    }

    /// The integer `node`, for a pattern that uses it twice where the original used it once. Undef may differ
    /// between uses, and `a - a / 3 * 3` could then be any number.
    fn definite(&mut self, node: Node) -> Node {
        let (bits, sign) = self.narrowest(&[node]).unwrap_or((self.bits(node), Sign::Signed));
        let narrow = self.low(node, bits);
        let frozen = self.add(Kind::Definite(narrow), self.ty(narrow), Some(self.range(narrow)));
        let (wide, range) = (self.resize(frozen, sign, self.bits(node)), self.range(node));
        // Narrow lanes cannot state the range of a number that fills them without a sign.
        self.restrict(wide, range);
        wide
    }

    fn same_type(&mut self, op: VectorOp, args: &[Node]) -> Node {
        self.plain(op, Flags::empty(), args, self.ty(args[args.len() - 1]))
    }

    /// Does `op` on the low `bits` of its operands, and extends the result again.
    fn within(&mut self, op: VectorOp, args: &[Node], (bits, sign): (u32, Sign)) -> Node {
        let narrow: Vec<Node> = args.iter().map(|&arg| self.low(arg, bits)).collect();
        let result = self.same_type(op, &narrow);
        self.resize(result, sign, self.bits(args[0]))
    }

    fn binary_int(&mut self, kind: BinOp, a: Node, number: i128) -> Node {
        let b = self.int(self.ty(a), number);
        self.binary(kind, a, b)
    }

    /// An operation on integers or, if it is bitwise, on masks.
    pub fn binary(&mut self, kind: BinOp, a: Node, b: Node) -> Node {
        use BinOp::*;
        let (a, b) = if kind.is_commutative() && self.as_int(a).is_some() { (b, a) } else { (a, b) };
        let (op, constant) = (VectorOp::Binary(kind), self.as_int(b));
        if constant.is_some() && constant == kind.identity(self.bits(a)).map(|identity| identity.signed()) {
            return a;
        }
        let special = match kind {
            Mul if let Some(factor @ 2..) = constant
                && factor.count_ones() == 1 =>
            {
                Some(self.binary_int(Shl, a, factor.ilog2().into()))
            }
            LShr | AShr if let Some(amount) = constant => self.shift_right(kind, a, amount),
            And => self.interval(a, b),
            SMin | SMax | UMin | UMax => {
                constant.and_then(|limit| self.saturated(kind, a, limit)).or_else(|| {
                    let (bits, sign) = self.narrowest(&[a, b])?;
                    let [low_a, low_b] = [a, b].map(|node| self.low(node, bits));
                    let narrow = self.binary(on_narrow_lanes(kind, sign), low_a, low_b);
                    Some(self.resize(narrow, sign, self.bits(a)))
                })
            }
            _ => None,
        };
        special.unwrap_or_else(|| self.same_type(op, &[a, b]))
    }

    fn shift_right(&mut self, kind: BinOp, a: Node, amount: i128) -> Option<Node> {
        if amount == 1
            && let Some(mean) = self.mean(a)
        {
            return Some(mean);
        }
        let (bits, sign) = self.narrowest(&[a]).filter(|&(bits, _)| (0..bits.into()).contains(&amount))?;
        let (kind, sign) = match kind {
            _ if self.range(a).0 >= 0 => (BinOp::LShr, Sign::Unsigned),
            BinOp::AShr => (kind, sign),
            _ => return None,
        };
        let amount = self.int(self.ty(a), amount);
        Some(self.within(VectorOp::Binary(kind), &[a, amount], (bits, sign)))
    }

    /// Half of `x + y + 1`, if that is what `sum` is.
    fn mean(&mut self, sum: Node) -> Option<Node> {
        let [a, b] = self.as_binary(sum, BinOp::Add)?;
        let split =
            |(inner, third): (Node, Node)| self.as_binary(inner, BinOp::Add).map(|[x, y]| [x, y, third]);
        let mut summands = [(a, b), (b, a)].into_iter().find_map(split)?;
        summands.sort_by_key(|&summand| self.as_int(summand) == Some(1));
        let bits = self
            .small_width(&summands[..2], Sign::Unsigned)
            .filter(|_| self.as_int(summands[2]) == Some(1))?;
        Some(self.within(VectorOp::Average, &summands[..2], (bits, Sign::Unsigned)))
    }

    /// The width of saturating and averaging instructions that holds these, with room for their sum in their own.
    fn small_width(&self, nodes: &[Node], sign: Sign) -> Option<u32> {
        let holds = |bits: u32, &node: &Node| {
            (self.natural_bits(node)..self.bits(node)).contains(&bits) && self.fits(node, sign, bits)
        };
        [8, 16].into_iter().find(|&bits| nodes.iter().all(|node| holds(bits, node)))
    }

    /// A sum or a difference that `kind` holds to `limit`, if that is the limit of its operands' type.
    fn saturated(&mut self, kind: BinOp, a: Node, limit: i128) -> Option<Node> {
        use BinOp::*;
        let opposite = if kind == SMin { SMax } else { SMin };
        let (exact, other_limit) = match self.as_binary(a, opposite).filter(|_| matches!(kind, SMin | SMax)) {
            Some([inner, other]) => (inner, self.as_int(other)?),
            None => (a, if kind == SMax { self.range(a).1 } else { self.range(a).0 }),
        };
        // An unsigned minimum is a signed one only if nothing is negative.
        let (least, most) = match kind {
            SMin => (other_limit, limit),
            SMax => (limit, other_limit),
            UMin if other_limit >= 0 => (other_limit, limit),
            _ => return None,
        };
        let (VectorOp::Binary(operation), &[x, y]) = self.as_op(exact)? else { return None };
        let (low, high) = self.range(exact);
        let choices = [
            (Add, Sign::Unsigned, VectorOp::Binary(UAddSat)),
            (Sub, Sign::Unsigned, VectorOp::Binary(USubSat)),
            (Add, Sign::Signed, VectorOp::SAddSat),
            (Sub, Sign::Signed, VectorOp::SSubSat),
        ];
        let (op, bits, sign) =
            choices.into_iter().filter(|choice| choice.0 == operation).find_map(|(_, sign, op)| {
                let bits = self.small_width(&[x, y], sign)?;
                let (floor, ceiling) = limits(sign, bits);
                let cuts_alike = (least.max(low), most.min(high)) == (floor.max(low), ceiling.min(high));
                (cuts_alike && least <= most).then_some((op, bits, sign))
            })?;
        Some(self.within(op, &[x, y], (bits, sign)))
    }

    fn magnitude(&mut self, a: Node) -> Node {
        let op = VectorOp::Unary(UnOp::Abs);
        // The distance of two small numbers is the greater less the lesser, and fits their width without a sign.
        if let Some([x, y]) = self.as_binary(a, BinOp::Sub)
            && let Some((bits, sign)) = self.narrowest(&[x, y])
        {
            let narrow = [x, y].map(|node| self.low(node, bits)).map(|node| self.definite(node));
            let ends = sign
                .pick([BinOp::UMax, BinOp::UMin], [BinOp::SMax, BinOp::SMin])
                .map(|kind| self.same_type(VectorOp::Binary(kind), &narrow));
            let distance = self.same_type(VectorOp::Binary(BinOp::Sub), &ends);
            return self.resize(distance, Sign::Unsigned, self.bits(a));
        }
        match self.narrowest(&[a]) {
            Some((bits, Sign::Signed)) => self.within(op, &[a], (bits, Sign::Unsigned)),
            _ => self.same_type(op, &[a]),
        }
    }

    pub fn compare(&mut self, mut pred: IntPred, a: Node, b: Node) -> Node {
        let mut args = [a, b];
        if let Some((bits, sign)) = self.narrowest(&args) {
            args = args.map(|arg| self.low(arg, bits));
            if sign == Sign::Unsigned && pred.is_signed() {
                pred = pred.other_sign();
            }
        }
        // x86 compares for equality, strictly with a sign, and by a minimum, which is not strict, without one.
        if pred == IntPred::Ne {
            let is_equal = self.compare(IntPred::Eq, args[0], args[1]);
            return self.not(is_equal);
        } else if let Some((sign, (least, most))) = self.as_interval(pred, args) {
            let (bound, wanted) = match (sign, pred.is_less()) {
                (Sign::Signed, true) => (most + 1, IntPred::Slt),
                (Sign::Signed, false) => (least - 1, IntPred::Sgt),
                (Sign::Unsigned, true) => (most, IntPred::Ule),
                (Sign::Unsigned, false) => (least, IntPred::Uge),
            };
            if is_within((bound, bound), limits(sign, self.bits(args[0]))) {
                (pred, args[1]) = (wanted, self.int(self.ty(args[0]), bound));
            }
        }
        self.plain(VectorOp::ICmp(pred), Flags::empty(), &args, Type::I1)
    }

    /// The numbers that pass an ordered comparison with a constant, and how they are read.
    fn as_interval(&self, pred: IntPred, [x, bound]: [Node; 2]) -> Option<(Sign, Range)> {
        let bound = self.as_int(bound).filter(|_| !matches!(pred, IntPred::Eq | IntPred::Ne))?;
        let sign = if pred.is_signed() { Sign::Signed } else { Sign::Unsigned };
        let ((least, most), strictness) = (limits(sign, self.bits(x)), i128::from(!pred.is_reflexive()));
        let bound = sign.pick(bound & most, bound);
        Some((sign, if pred.is_less() { (least, bound - strictness) } else { (bound + strictness, most) }))
    }

    /// `x >= 97 and x <= 122` as one comparison. A sum moves the 26 numbers to the lowest ones with a sign, which for
    /// bytes gives `x + 31 < -102`.
    fn interval(&mut self, a: Node, b: Node) -> Option<Node> {
        let [first, second] = [a, b].map(|mask| match self.as_op(mask)? {
            (VectorOp::ICmp(pred), &[x, bound]) => Some((x, self.as_interval(pred, [x, bound])?)),
            _ => None,
        });
        let ((x, (sign, first)), (y, (other_sign, second))) = first.zip(second)?;
        let (least, most, (floor, ceiling)) =
            (first.0.max(second.0), first.1.min(second.1), limits(Sign::Signed, self.bits(x)));
        let end = floor + (most - least) + 1;
        ((x, sign) == (y, other_sign) && least <= most && end <= ceiling).then(|| {
            let (shift, end) = (self.int(self.ty(x), floor - least), self.int(self.ty(x), end));
            let moved = self.same_type(VectorOp::Binary(BinOp::Add), &[x, shift]);
            self.plain(VectorOp::ICmp(IntPred::Slt), Flags::empty(), &[moved, end], Type::I1)
        })
    }

    /// A product of words that fit halfwords, in the form that machines multiply and add in pairs.
    pub fn product_of_halfwords(&mut self, product: Node) -> Option<Node> {
        let factors = self.as_binary(product, BinOp::Mul).filter(|_| self.bits(product) == 32)?;
        let is_small =
            |&factor: &Node| self.natural_bits(factor) <= 16 && self.fits(factor, Sign::Signed, 16);
        factors.iter().all(is_small).then(|| {
            let factors = factors.map(|factor| {
                let half = self.low(factor, 16);
                self.plain(VectorOp::Cast(CastOp::SExt), Flags::empty(), &[half], Type::I32)
            });
            self.same_type(VectorOp::Binary(BinOp::Mul), &factors)
        })
    }

    pub fn not(&mut self, mask: Node) -> Node {
        self.negated(mask).unwrap_or_else(|| self.binary_int(BinOp::Xor, mask, -1))
    }

    fn negated(&self, mask: Node) -> Option<Node> {
        self.as_binary(mask, BinOp::Xor)
            .filter(|&[_, ones]| self.as_int(ones) == Some(-1))
            .map(|[inner, _]| inner)
    }

    pub fn select(&mut self, condition: Node, a: Node, b: Node) -> Node {
        match (self.as_int(condition), self.negated(condition)) {
            (Some(0), _) => b,
            (Some(_), _) => a,
            _ if a == b => a,
            // Both comparisons are of one number, so the second is poison only if the first is.
            _ if self.as_int(b) == Some(0)
                && self.ty(b) == Type::I1
                && let Some(both) = self.interval(condition, a) =>
            {
                both
            }
            (_, Some(opposite)) => self.same_type(VectorOp::Select, &[opposite, b, a]),
            _ => self.same_type(VectorOp::Select, &[condition, a, b]),
        }
    }

    /// `select(x pred bound, a, b)` as a minimum, a maximum or a magnitude, if it is one.
    ///
    /// In `x > 255 ? 255 : max(x, 0)`, the other arm is not `x`, but it is above 255 just where `x` is.
    pub fn clamp(&mut self, (pred, x, bound): (IntPred, Node, Node), a: Node, b: Node) -> Option<Node> {
        let bound = self.as_int(bound).filter(|_| pred.is_signed())?;
        // `above` is chosen where `x >= threshold`.
        let threshold = bound + i128::from(matches!(pred, IntPred::Sgt | IntPred::Sle));
        let (above, below) = if pred.is_less() { (b, a) } else { (a, b) };
        let is_edge = |limit: i128| limit == threshold || limit == threshold - 1;
        if above == x
            && is_edge(0)
            && self
                .as_binary(below, BinOp::Sub)
                .is_some_and(|[zero, y]| y == x && self.as_int(zero) == Some(0))
        {
            return Some(self.magnitude(x));
        }
        [(BinOp::SMin, above, below), (BinOp::SMax, below, above)].into_iter().find_map(
            |(kind, limit, other)| {
                let number = self.as_int(limit).filter(|&number| is_edge(number))?;
                let (opposite, far_end) = if kind == BinOp::SMin {
                    (BinOp::SMax, self.range(other).0)
                } else {
                    (BinOp::SMin, self.range(other).1)
                };
                let is_in_order = if kind == BinOp::SMin { far_end <= number } else { far_end >= number };
                // Equal nodes are shared, so building the opposite bound again finds it in whatever form it took.
                let is_bounded_x =
                    other == x || is_in_order && other == self.binary_int(opposite, x, far_end);
                is_bounded_x.then(|| self.binary(kind, other, limit))
            },
        )
    }

    /// Machines convert between floats and 32-bit integers with a sign, so other integers go through those.
    fn cast(&mut self, kind: CastOp, a: Node, ty: Type) -> Node {
        use CastOp::*;
        let (from, to) = (self.bits(a), bits_of(ty));
        match kind {
            Trunc if to == 1 => {
                let (lowest, zero) = (self.binary_int(BinOp::And, a, 1), self.int(self.ty(a), 0));
                self.compare(IntPred::Ne, lowest, zero)
            }
            Trunc | ZExt => self.resize(a, Sign::Unsigned, to),
            SExt => self.resize(a, Sign::Signed, to),
            SiToFp | UiToFp
                if from < 32
                    || self.fits(a, Sign::Signed, 32) && (kind == SiToFp || self.range(a).0 >= 0) =>
            {
                let word = self.resize(a, if kind == SiToFp { Sign::Signed } else { Sign::Unsigned }, 32);
                self.plain(VectorOp::Cast(SiToFp), Flags::empty(), &[word], ty)
            }
            FpToSi | FpToUi if (8..32).contains(&to) => {
                let word = self.plain(VectorOp::Cast(FpToSi), Flags::empty(), &[a], Type::I32);
                self.plain(
                    VectorOp::Cast(Trunc),
                    if kind == FpToSi { Flags::NSW } else { Flags::NUW },
                    &[word],
                    ty,
                )
            }
            _ => self.plain(VectorOp::Cast(kind), Flags::empty(), &[a], ty),
        }
    }

    /// A quotient or a remainder by a positive constant.
    fn divide(&mut self, kind: BinOp, a: Node, b: Node) -> Option<Node> {
        let divisor = self.as_int(b).filter(|&divisor| divisor > 1)?;
        let (bits, is_signed) =
            (self.bits(a), matches!(kind, BinOp::SDiv | BinOp::SRem) && self.range(a).0 < 0);
        let is_remainder = matches!(kind, BinOp::URem | BinOp::SRem);
        if is_remainder && !is_signed && divisor.count_ones() == 1 {
            return Some(self.binary_int(BinOp::And, a, divisor - 1));
        }
        let a = if is_remainder || is_signed { self.definite(a) } else { a };
        let quotient = match (divisor.count_ones(), is_signed) {
            (1, false) => self.binary_int(BinOp::LShr, a, divisor.ilog2().into()),
            (1, true) => {
                // A shift rounds down, so a negative number is first raised by all but one of the divisor.
                let sign = self.binary_int(BinOp::AShr, a, i128::from(bits) - 1);
                let bias = self.binary_int(BinOp::And, sign, divisor - 1);
                let raised = self.binary(BinOp::Add, a, bias);
                self.binary_int(BinOp::AShr, raised, divisor.ilog2().into())
            }
            (_, false) => self
                .divide_by_shifts(a, divisor)
                .or_else(|| self.divide_by_product(a, self.unsigned_range(a).1, divisor))?,
            (_, true) => {
                // The quotient of the magnitude, negated where the dividend is negative.
                let (most, sign) = (
                    self.range(a).1.max(-self.range(a).0),
                    self.binary_int(BinOp::AShr, a, i128::from(bits) - 1),
                );
                let magnitude = self.magnitude(a);
                let quotient = self.divide_by_product(magnitude, most, divisor)?;
                let flipped = self.binary(BinOp::Xor, quotient, sign);
                self.binary(BinOp::Sub, flipped, sign)
            }
        };
        if !is_remainder {
            return Some(quotient);
        }
        let multiple = self.binary(BinOp::Mul, quotient, b);
        Some(self.binary(BinOp::Sub, a, multiple))
    }

    /// `a / 255` is `(a + 1 + (a >> 8)) >> 8` for `a` up to `255 * 255`. With `a = 255q + r`, the inner shift gives `q`
    /// if `r >= q` and else `q - 1`, so the sum is `256q + r + 1` or `256q + r`, and stays below `256(q + 1)`.
    fn divide_by_shifts(&mut self, a: Node, divisor: i128) -> Option<Node> {
        let shift = (divisor + 1).ilog2();
        if divisor + 1 != 1 << shift
            || 2 * shift >= self.bits(a)
            || !is_within(self.range(a), (0, divisor * divisor))
        {
            return None;
        }
        let a = self.definite(a);
        let (high, raised) =
            (self.binary_int(BinOp::LShr, a, shift.into()), self.binary_int(BinOp::Add, a, 1));
        let sum = self.binary(BinOp::Add, raised, high);
        Some(self.binary_int(BinOp::LShr, sum, shift.into()))
    }

    /// `a / 255` is `a * 32897 >> 23` for `a` below 65536: the factor is `2^23 / 255` rounded up, and what the rounding
    /// adds to the product stays below `2^23 / 255`.
    fn divide_by_product(&mut self, a: Node, most: i128, divisor: i128) -> Option<Node> {
        let factor_for = |shift: u32| ((1 << shift) + divisor - 1) / divisor;
        let is_exact = |&shift: &u32| {
            (factor_for(shift) * divisor - (1 << shift))
                .checked_mul(most)
                .is_some_and(|error| error < 1 << shift)
        };
        let shift = (1..64).find(is_exact)?;
        let product = factor_for(shift).checked_mul(most)?;
        let bits = [16, 32, 64].into_iter().find(|&bits| shift < bits && product >> bits == 0)?;
        let (wide, factor) =
            (self.resize(a, Sign::Unsigned, bits), self.int(int_type(bits), factor_for(shift)));
        let product = self.binary(BinOp::Mul, wide, factor);
        let quotient = self.binary_int(BinOp::LShr, product, shift.into());
        Some(self.resize(quotient, Sign::Unsigned, self.bits(a)))
    }
}
