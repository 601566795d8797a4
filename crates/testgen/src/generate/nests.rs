//! Affine nests over flattened two-dimensional arrays, perfect or nearly so.

use super::counters::Shape;
use super::inputs::{Spanned, width};
use super::{CALLS, Generator};
use loopwright_ir::{BinOp, Int, Type, Value};

/// What the loops and subscripts of one nest share.
#[derive(Clone, Copy)]
struct Nest {
    ty: Type,
    shape: Shape,
    /// The number of counters outside the nest.
    base: usize,
    depth: usize,
    limits: [i128; CALLS],
    /// The elements in a row.
    row: Spanned,
    /// The array that is written. Most dependences come from reading it too.
    target: Value,
    /// How far subscripts may lie from their counters.
    reach: i128,
    /// The form of most subscripts of the target, so that its dependences have constant distances.
    usual: [usize; 3],
    /// The operation with which all statements add to variables, if they store nothing.
    reduction: Option<BinOp>,
}

impl Generator<'_, '_> {
    pub(super) fn affine_nest(&mut self) {
        self.scoped(|this| {
            this.scope.is_plain = !this.dice.one_in(3);
            let nest = this.nest();
            this.nest_level(nest);
        });
    }

    fn nest(&mut self) -> Nest {
        let (ty, depth) = (self.dice.pick(&[Type::I64, Type::I64, Type::I32]), self.dice.pick(&[2, 2, 3]));
        let shape = self.dice.weighted(&[(3, Shape::Guarded), (4, Shape::Bottom), (1, Shape::Top)]);
        let (limits, reach) = (self.nest_limits(depth), self.dice.pick(&[0, 1, 1, 2]));
        let rows = match self.dice.below(4) {
            0 | 1 => [self.dice.pick(&[12, 13]); CALLS],
            2 => limits,
            _ => limits.map(|limit| limit + self.dice.between(-1..=3)),
        };
        let row = self.known_or_hidden("n", rows.map(|row| Int::from_signed(width(ty), row)));
        let (target, usual) = (self.array(), self.subscript_form());
        let reduction = self
            .dice
            .one_in(5)
            .then(|| self.dice.pick(&[BinOp::Add, BinOp::Add, BinOp::Sub, BinOp::Xor, BinOp::SMax]));
        Nest {
            ty,
            shape,
            base: self.scope.counters.len(),
            depth,
            limits,
            row,
            target,
            usual,
            reach,
            reduction,
        }
    }

    fn nest_limits(&mut self, depth: usize) -> [i128; CALLS] {
        let most = if depth == 2 { 9 } else { 5 };
        if self.dice.flip() {
            return [self.dice.between(2..=most); CALLS];
        }
        std::array::from_fn(|call| self.dice.between(if call == 0 { most - 1 } else { 1 }..=most))
    }

    fn nest_level(&mut self, nest: Nest) {
        let level = self.scope.counters.len() - nest.base;
        let counter = match (self.dice.below(12), self.scope.counters.last().copied()) {
            (10 | 11, Some(outer)) if level > 0 && !self.scope.is_plain => {
                self.triangular_counter(nest.shape, outer)
            }
            (choice, _) => {
                let limits = if choice < 7 { nest.limits } else { self.nest_limits(nest.depth) };
                let start = self.dice.pick(&[0, 0, 0, 1]);
                self.upward_counter(nest.ty, nest.shape, start, limits)
            }
        };
        let choices = if self.scope.is_plain { 8 } else { 10 };
        let last = self.counted_loop(counter, &mut |this| match this.dice.below(choices) {
            _ if level + 1 == nest.depth => {
                (0..this.dice.pick(&[1, 1, 2])).for_each(|_| this.nest_statement(nest))
            }
            0..6 => this.nest_level(nest),
            6 | 7 => {
                // A sum over the inner loops, as in a matrix product.
                let (saved, first) = (this.vars[0], this.dice.flip().then(|| this.nest_load(nest)));
                this.vars[0] = first.unwrap_or_else(|| this.func.int(Type::I32, 0));
                this.nest_level(nest);
                let pointer = this.nest_element(nest, nest.target);
                this.store(pointer, this.vars[0]);
                this.vars[0] = saved;
            }
            8 => {
                this.nest_statement(nest);
                this.nest_level(nest);
            }
            _ => {
                this.nest_level(nest);
                if this.dice.flip() { this.nest_statement(nest) } else { this.nest_level(nest) }
            }
        });
        if self.dice.one_in(8) {
            self.absorb(last);
        }
    }

    fn subscript(&mut self, nest: Nest, counter: Spanned) -> Spanned {
        let offset = self.dice.between(0..=nest.reach);
        let offset = self.known(Int::from_signed(width(nest.ty), offset));
        if self.dice.one_in(16) {
            let [back, last] = [-1, 10].map(|number| self.known(Int::from_signed(width(nest.ty), number)));
            let negated = self.combine(BinOp::Mul, counter, back);
            return self.combine(BinOp::Add, negated, last);
        }
        self.combine(BinOp::Add, counter, offset)
    }

    /// Which counter picks the row, which the column, and how they are put together.
    fn subscript_form(&mut self) -> [usize; 3] {
        [6, 2, 10].map(|bound| self.dice.below(bound))
    }

    fn nest_element(&mut self, nest: Nest, array: Value) -> Value {
        let counters = self.scope.counters[nest.base..].to_vec();
        let [first, apart, form] =
            if array == nest.target && !self.dice.one_in(4) { nest.usual } else { self.subscript_form() };
        let first = first % counters.len();
        let second = (first + 1 + apart % (counters.len() - 1).max(1)) % counters.len();
        // Mostly the inner counter picks the row, which is what interchange likes to mend.
        let (first, second) = if form < 4 { (first.max(second), first.min(second)) } else { (first, second) };
        let (major, minor) = (self.subscript(nest, counters[first]), self.subscript(nest, counters[second]));
        let index = match form {
            7 => minor,
            8 => self.combine(BinOp::Add, major, minor),
            _ => {
                let rows = self.combine(BinOp::Mul, major, nest.row);
                if form == 9 {
                    let row = self.element(array, rows.value);
                    return self.element(row, minor.value);
                }
                self.combine(BinOp::Add, rows, minor)
            }
        };
        self.element(array, index.value)
    }

    fn nest_load(&mut self, nest: Nest) -> Value {
        let array = if self.dice.flip() { nest.target } else { self.array() };
        let pointer = self.nest_element(nest, array);
        self.load(Type::I32, pointer)
    }

    fn nest_statement(&mut self, nest: Nest) {
        let mut value = self.nest_load(nest);
        if self.dice.flip() {
            let (op, other) = (self.dice.pick(&[BinOp::Mul, BinOp::Add, BinOp::Sub]), self.nest_load(nest));
            value = self.binary(op, value, other);
        }
        if self.dice.one_in(8) {
            let other = self.operand(Type::I32);
            value = self.binary(BinOp::Add, value, other);
        }
        if let Some(op) = nest.reduction {
            let var = self.int_var();
            let term = self.convert_anyhow(value, self.func.ty(self.vars[var]));
            self.vars[var] = if self.dice.one_in(8) { term } else { self.binary(op, self.vars[var], term) };
            return;
        }
        match self.dice.between(if self.scope.is_plain { 7 } else { 0 }..=19) {
            0..3 => self.vars[0] = self.binary(BinOp::Add, self.vars[0], value),
            3 => self.absorb(value),
            4 => self.accumulate_float(value),
            5 => self.statement(),
            6 => self.exact_check(),
            choice => {
                let pointer = self.nest_element(nest, nest.target);
                if choice < 13 {
                    let old = self.load(Type::I32, pointer);
                    let old = if choice < 10 { self.binary_int(BinOp::Mul, old, 3) } else { old };
                    value = self.binary(BinOp::Add, old, value);
                }
                let (ty, bumped) = (self.element_type(), self.binary_int(BinOp::Add, value, 1));
                let value = self.convert(bumped, ty, true);
                self.store(pointer, value);
            }
        }
    }
}
