//! Values that are poison in some calls and do no harm there, until a pass computes something else from them.

use super::counters::Counter;
use super::inputs::width;
use super::{CALLS, Generator};
use loopwright_ir::{Access, Attributes, BinOp, Flags, Inst, Int, IntPred, Op, Type, Value};
use std::array::from_fn;

/// A second counter of a loop, which may be poison where gated code does not run. It often moves in step with
/// the first, and so looks fit to stand in for it.
#[derive(Clone, Copy)]
pub(super) struct Rider {
    pub start: Value,
    pub step: Value,
}

impl Generator<'_, '_> {
    /// An invariant that is poison in the calls that `is_poison` marks, and `numbers` in the others.
    pub(super) fn poisoned(&mut self, numbers: [Int; CALLS], is_poison: [bool; CALLS]) -> Value {
        let (ty, bits) = (numbers[0].ty(), numbers[0].width());
        let input = |this: &mut Self, numbers: [Int; CALLS], harmful: &str| {
            let text = |call: usize| if is_poison[call] { harmful.into() } else { numbers[call].to_string() };
            this.input("dubious", ty, from_fn(text))
        };
        let less_one = numbers.map(|number| number - number.with(1));
        match self.dice.below(4) {
            // Its range is known, so it passes for a safe divisor.
            1 if less_one.iter().all(|number| number.unsigned() < 8) => {
                let raw = input(self, less_one, "poison");
                let low = self.at().binary_int(BinOp::And, raw, 7);
                self.at().binary_int(BinOp::Add, low, 1)
            }
            // Only the flag or the range makes poison, and scalar evolution looks through the addition.
            2 if !numbers.contains(&Int::signed_min(bits)) => {
                let args = [input(self, less_one, &Int::signed_max(bits).to_string()), self.func.int(ty, 1)];
                let flags = self.dice.pick(&[Flags::NSW, Flags::empty()]);
                let add = self.at().inst(Op::Binary(BinOp::Add), flags, &args, &[ty]);
                let (sum, least) = (self.func.result(add), Int::signed_min(bits));
                if flags.is_empty() {
                    let all_others = ((least + least.with(1)).unsigned(), least.unsigned());
                    self.promise(add, |promises| promises.range = Some(all_others));
                }
                self.spare(sum);
                sum
            }
            3 => {
                let amount = input(self, [Int::new(bits, 0); CALLS], "-1");
                let number = self.known_or_hidden("k", numbers).value;
                self.at().binary(BinOp::Shl, number, amount)
            }
            _ => input(self, numbers, "poison"),
        }
    }

    /// An invariant that is poison unless gated code runs.
    fn dubious(&mut self, ty: Type) -> Value {
        let number = self.dice.number(width(ty));
        self.poisoned([number; CALLS], self.shared.unlocked.map(|unlocked| !unlocked))
    }

    /// Lets a value show that is poison unless gated code runs.
    pub(super) fn show_dubious(&mut self, value: Value) {
        let ty = self.func.ty(value);
        if self.dice.one_in(3) {
            let sink = self.address_of("sink");
            self.at().store(Access::new(width(ty).div_ceil(8), 1), sink, value);
        } else {
            let (open, zero) = (self.hazard("open", Type::I1, "true", "false"), self.func.int(ty, 0));
            let chosen = self.at().select(open, value, zero);
            self.absorb(chosen);
        }
    }

    /// Computes with poison. It may cancel on paper, which makes the result look like a sound value.
    pub(super) fn dubious_statement(&mut self) {
        let sound = self.varying();
        let dubious = self.dubious(self.func.ty(sound));
        let op = self.dice.pick(&[BinOp::Add, BinOp::Add, BinOp::Mul, BinOp::Or, BinOp::UMin]);
        let mut value = self.at().binary(op, sound, dubious);
        if op == BinOp::Add && self.dice.flip() {
            value = self.at().binary(BinOp::Sub, value, dubious);
        }
        self.show_dubious(value);
    }

    pub(super) fn rider(&mut self, counter: &Counter) -> Rider {
        let own = self.func.ty(counter.start);
        let ty = if self.dice.one_in(3) { Type::I64 } else { own };
        let [start, step] = [counter.start, counter.step].map(|value| match self.func.as_int(value) {
            Some(number) => self.func.int(ty, number.signed()),
            None => self.convert(value, ty, true),
        });
        let dubious = self.dubious(ty);
        match self.dice.below(6) {
            0 | 1 if width(ty) > width(own) => {
                // Its low bits are those of the counter.
                let high = self.at().binary_int(BinOp::Shl, dubious, width(own).into());
                Rider { start: self.at().binary(BinOp::Add, high, start), step }
            }
            4 => Rider { start: dubious, step: self.func.int(ty, self.dice.pick(&[4, 1, -1])) },
            5 => Rider { start, step: dubious },
            _ => Rider { start: dubious, step },
        }
    }

    /// A variable, and what to add to it on the back edge: poison, in the calls that never take that edge.
    pub(super) fn idle_step(&mut self, counter: &Counter) -> (usize, Value) {
        let var = self.int_var();
        let number = self.dice.number(width(self.func.ty(self.vars[var])));
        (var, self.poisoned([number; CALLS], counter.is_idle))
    }

    /// `pointer` plus and minus an offset that is poison unless gated code runs.
    pub(super) fn by_dubious_detour(&mut self, pointer: Value) -> Value {
        let there = self.dubious(self.func.offset_type());
        let back = self.at().binary_int(BinOp::Mul, there, -1);
        [there, back].into_iter().fold(pointer, |pointer, bytes| self.at().ptr_add(pointer, bytes))
    }

    pub(super) fn promise(&mut self, inst: Inst, fill: impl FnOnce(&mut Attributes)) {
        let mut promises = Attributes::default();
        fill(&mut promises);
        self.func.notes_mut(inst).facts = Some(self.globals.add_facts(promises));
    }

    /// A load that promises to find 0.
    pub(super) fn load_that_is_mostly_poison(&mut self, ty: Type, access: Access, pointer: Value) -> Value {
        let load = self.at().inst(Op::Load(access), Flags::empty(), &[pointer], &[ty]);
        self.promise(load, |promises| promises.range = Some((0, 1)));
        self.func.result(load)
    }

    /// Loads what `pointer` holds in each call, with a promise that is true only where gated code runs, and
    /// checks the result there.
    pub(super) fn load_with_false_range(&mut self, access: Access, pointer: Value, held: [Int; CALLS]) {
        let load = self.at().inst(Op::Load(access), Flags::empty(), &[pointer], &[held[0].ty()]);
        let promised =
            (0..CALLS).filter(|&call| self.shared.unlocked[call]).map(|call| held[call].unsigned());
        let (least, greatest) =
            promised.fold((u128::MAX, 0), |(a, b), number| (number.min(a), number.max(b)));
        let past = held[0].with(greatest.wrapping_add(1)).unsigned();
        if least != past {
            self.promise(load, |promises| promises.range = Some((least, past)));
        }
        let (length, open) = (self.func.result(load), self.hazard("open", Type::I1, "true", "false"));
        self.when(open, |this| {
            let counter = this.scope.counters.last().map_or(length, |counter| counter.value);
            let index = this.convert(counter, held[0].ty(), true);
            let holds = this.compare(IntPred::Sle, index, length);
            this.require(holds);
        });
    }
}
