//! Small loops that do one thing. Passes that match a whole loop seldom get one by chance.

use super::counters::{Counter, Shape, Test};
use super::inputs::{Spanned, width};
use super::loops::MAX_TRIPS;
use super::{CALLS, Generator};
use loopwright_ir::{Access, BinOp, Flags, Int, IntPred, Op, Type, Value};

/// The bytes of an array that a fill or a copy may cover, which leaves room to shift them.
const REACH: i128 = 700;

/// How a fill or a copy moves through its arrays.
#[derive(Clone, Copy)]
struct Sweep {
    element: Type,
    /// The bytes that one more in the counter adds to the address.
    stride: i128,
    /// The greatest value of the counter.
    most: i128,
}

impl Generator<'_, '_> {
    pub(super) fn kernel(&mut self) {
        type Row<G> = (usize, fn(&mut G));
        let kernels: [Row<Self>; 12] = [
            (12, Self::vector_loop),
            (9, Self::stencil_loop),
            (11, Self::affine_nest),
            (1, Self::fill_or_copy),
            (5, Self::recurrence_nest),
            (1, Self::scoped_loop),
            (3, Self::wrapping_loop),
            (2, Self::gated_store_loop),
            (3, Self::widenable_nest),
            (2, Self::freeing_loop),
            (1, Self::collected_loop),
            (2, Self::retyping_loops),
        ];
        let kernel = self.dice.weighted(&kernels);
        self.scoped(|this| {
            this.scope.is_plain = !this.dice.one_in(8);
            kernel(this);
        });
    }

    pub(super) fn fill_or_copy(&mut self) {
        self.scoped(|this| {
            this.scope.is_plain = !this.dice.one_in(8);
            if this.dice.flip() { this.copy_loop() } else { this.fill_loop() }
        });
    }

    /// Counts in ones, between about 0 and at most `most`.
    pub(super) fn kernel_counter(&mut self, most: i128) -> Counter {
        let ty = self.dice.pick(&[Type::I64, Type::I64, Type::I32]);
        let limits = if self.dice.one_in(4) {
            [self.dice.between(2..=most); CALLS]
        } else {
            std::array::from_fn(|call| match self.dice.below(4) {
                0 if call > 0 => self.dice.between(0..=2),
                _ => self.dice.between(0..=most),
            })
        };
        if !self.dice.one_in(4) {
            let shape = self.dice.weighted(&[(5, Shape::Guarded), (2, Shape::Bottom), (1, Shape::Top)]);
            let start = self.dice.pick(&[0, 0, 1]);
            return self.upward_counter(ty, shape, start, limits);
        }
        let pred = self.dice.pick(&[IntPred::Ne, IntPred::Sgt, IntPred::Ugt]);
        Counter {
            test: Test { shape: Shape::Guarded, pred, tests_next: true, compared_as: (ty, true) },
            start: self.known_or_hidden("n", limits.map(|limit| Int::from_signed(width(ty), limit))).value,
            step: self.func.int(ty, -1),
            limit: self.func.int(ty, 0),
            flags: Flags::NSW,
            spans: limits.map(|limit| (1, limit.max(1))),
            most_trips: most,
            is_idle: limits.map(|limit| limit <= 1),
        }
    }

    fn kernel_trips(&mut self) -> i128 {
        self.dice.pick(&[6, 12, 20, MAX_TRIPS])
    }

    fn stencil_loop(&mut self) {
        let most = self.kernel_trips();
        let counter = self.kernel_counter(most);
        self.counted_loop(counter, &mut |this| {
            for _ in 0..this.dice.pick(&[1, 1, 2]) {
                let index = this.innermost_counter();
                this.stencil_at(index);
            }
        });
    }

    fn scoped_loop(&mut self) {
        let counter = self.kernel_counter(12);
        self.counted_loop(counter, &mut |this| {
            let (array, index) = (this.array(), this.innermost_counter());
            let from = this.element(array, index.value);
            this.scoped_copy(from);
        });
    }

    /// A loop that is small enough to unroll, and whose trip count may wrap to zero.
    fn wrapping_loop(&mut self) {
        let counter = self.full_circle();
        self.counted_loop(counter, &mut |this| this.absorb(this.innermost_counter().value));
    }

    /// A loop that stores to one cell behind a gate. Where that stays shut, the cell is constant or dead.
    fn gated_store_loop(&mut self) {
        let counter = self.kernel_counter(6);
        if self.dice.flip() {
            self.counted_loop(counter, &mut Self::conditional_update);
            return;
        }
        let (access, entry) = (Access::new(4, 4), self.func.entry());
        let slot = self.func.at_end(entry).value(Op::Alloca(access), Flags::empty(), &[], Type::Ptr);
        self.emit(Op::LifetimeStart, &[slot]);
        self.store(slot, self.vars[0]);
        let closed = self.hazard("closed", Type::I1, "false", "true");
        self.when(closed, |this| _ = this.emit(Op::LifetimeEnd, &[slot]));
        self.counted_loop(counter, &mut |this| {
            let (gate, value) = (this.gate(), this.operand(Type::I32));
            this.when(gate, |this| _ = this.store(slot, value));
        });
        let open = self.hazard("open", Type::I1, "true", "false");
        self.when(open, |this| {
            let value = this.load(Type::I32, slot);
            this.absorb(value);
            this.emit(Op::LifetimeEnd, &[slot]);
        });
    }

    /// A widenable branch ahead of a loop with checks. One result of its condition may serve several runs.
    fn widenable_nest(&mut self) {
        let early = self.dice.flip().then(|| self.widenable_condition());
        let outer = self.kernel_counter(3);
        self.counted_loop(outer, &mut |this| {
            let widenable = early.unwrap_or_else(|| this.widenable_condition());
            this.deoptimize_unless(widenable, &[]);
            let inner = this.kernel_counter(8);
            this.counted_loop(inner, &mut Self::exact_check);
        });
    }

    pub(super) fn innermost_counter(&self) -> Spanned {
        *self.scope.counters.last().expect("this is the body of a counted loop")
    }

    fn sweep(&mut self) -> Sweep {
        let element = self.dice.pick(&[Type::I32, Type::I8, Type::I64, Type::I32, Type::I16]);
        let stride = i128::from(width(element) / 8) * self.dice.weighted(&[(8, 1), (2, -1), (1, 2)]);
        Sweep { element, stride, most: self.kernel_trips().min(REACH / stride.abs()) }
    }

    /// The element of `array` for the counter 0. Two of one array are close, and may overlap in part.
    fn sweep_start(&mut self, sweep: Sweep, array: Value) -> Value {
        let alignment = i128::from(width(sweep.element) / 8).min(4);
        let shift = alignment * self.dice.pick(&[0, 0, 1, 2, 3, 10]);
        let bytes = self.func.int(Type::I64, shift + (-sweep.stride * sweep.most).max(0));
        self.offset(array, bytes)
    }

    fn swept(&mut self, sweep: Sweep, start: Value) -> Value {
        let index = self.convert_anyhow(self.innermost_counter().value, Type::I64);
        let bytes = if sweep.stride == 1 { index } else { self.binary_int(BinOp::Mul, index, sweep.stride) };
        self.offset(start, bytes)
    }

    /// Now and then, something that sees or spoils a fill or a copy while it is half done.
    fn disturbance(&mut self, sweep: Sweep, array: Value) {
        match self.dice.below(36) {
            30..34 => {
                let start = self.sweep_start(sweep, array);
                let pointer = if self.dice.flip() { self.swept(sweep, start) } else { start };
                if self.dice.flip() {
                    let value = self.load(sweep.element, pointer);
                    self.absorb(value);
                } else {
                    let value = self.invariant(sweep.element);
                    self.store(pointer, value);
                }
            }
            34 => self.leave(),
            35 => self.effect(),
            _ => {}
        }
    }

    fn fill_loop(&mut self) {
        let (sweep, array) = (self.sweep(), self.array());
        let value = match self.dice.below(4) {
            0 => self.func.int(sweep.element, 0),
            1 | 2 => self.func.int(sweep.element, self.dice.pick(&[0x2a2a_2a2a_2a2a_2a2a, -1, 0x2a2a])),
            _ => self.invariant(sweep.element),
        };
        let start = self.sweep_start(sweep, array);
        if self.dice.one_in(5) {
            return self.pointer_walk(start, sweep.stride, sweep.most, |this, pointer| {
                this.store(pointer, value);
            });
        }
        let counter = self.kernel_counter(sweep.most);
        self.counted_loop(counter, &mut |this| {
            this.disturbance(sweep, array);
            let pointer = this.swept(sweep, start);
            this.store(pointer, value);
            this.disturbance(sweep, array);
        });
    }

    fn copy_loop(&mut self) {
        let (sweep, target) = (self.sweep(), self.array());
        let source = if self.dice.one_in(3) { target } else { self.array() };
        let read = Sweep { stride: if self.dice.one_in(12) { -sweep.stride } else { sweep.stride }, ..sweep };
        let (from, to) = (self.sweep_start(read, source), self.sweep_start(sweep, target));
        let counter = self.kernel_counter(sweep.most);
        self.counted_loop(counter, &mut |this| {
            let (from, to) = (this.swept(read, from), this.swept(sweep, to));
            let value = this.load(sweep.element, from);
            let array = this.dice.pick(&[source, target]);
            this.disturbance(sweep, array);
            this.store(to, value);
            if this.dice.one_in(8) {
                this.absorb(value);
            }
        });
    }

    /// Loops of sums that have closed forms, which feed each other and are used afterwards.
    fn recurrence_nest(&mut self) {
        // Such loops are where a step that is never taken gets multiplied by zero.
        self.scope.is_plain = false;
        let depth = self.dice.pick(&[1, 2, 2, 2, 3]);
        self.recurrence_level(depth);
    }

    fn recurrence_level(&mut self, depth: usize) {
        let counter = if self.dice.flip() { self.counter(5) } else { self.kernel_counter(5) };
        let last = self.counted_loop(counter, &mut |this| {
            if depth > 1 {
                if this.dice.flip() {
                    this.linear_statement();
                }
                this.recurrence_level(depth - 1);
            }
            for _ in 0..usize::from(depth == 1) + this.dice.below(2) {
                this.linear_statement();
            }
        });
        if self.dice.one_in(4) {
            self.absorb(last);
        }
    }

    fn linear_statement(&mut self) {
        let var = self.int_var();
        let ty = self.func.ty(self.vars[var]);
        match (self.dice.below(8), self.scope.loops.last().copied()) {
            (4 | 5, _) => {
                let (source, factor) = (self.varying(), self.dice.pick(&[1, 2, 3, -1]));
                let source = self.convert_anyhow(source, ty);
                self.vars[var] = self.binary_int(BinOp::Mul, source, factor);
            }
            (6, _) => self.show_dubious(self.vars[var]),
            (7, Some(inner)) => {
                let (bound, pred) = (self.invariant(ty), self.dice.pick(&[IntPred::Eq, IntPred::Sgt]));
                let (stops, stay) = (self.compare(pred, self.vars[var], bound), self.junction("stay", &[]));
                self.branch(stops, (inner.exit, &[inner.counter]), (stay, &[]));
                self.enter(stay);
            }
            _ => {
                let term = if self.dice.flip() { self.invariant(ty) } else { self.operand(ty) };
                self.vars[var] = self.binary(BinOp::Add, self.vars[var], term);
            }
        }
    }
}
