//! Memory that does not stay what it was: it is freed, moved by a collector, or used for another type.

use super::Generator;
use loopwright_ir::{Access, Attributes, BinOp, Flags, Op, Type, TypeNode, TypeTagData, Value};

/// The most trips of these loops, and the bytes of an object that they walk over.
const TRIPS: i128 = 20;
const BYTES: u64 = 96;
/// The types `int` and `other` of the prelude.
const TAGS: [u32; 2] = [1, 2];

impl Generator<'_, '_> {
    fn allocate(&mut self) -> Value {
        let size = self.func.int(Type::I64, BYTES.into());
        let (call, mut promises) = (self.call("allocate", &[size], &[Type::Ptr]), Attributes::default());
        (promises.noalias, promises.dereferenceable, promises.align) = (true, BYTES, 4);
        self.func.notes_mut(call).facts = Some(self.globals.add_facts(promises));
        self.func.result(call)
    }

    /// Reads an element of `object`, which is the first or that of the counter, and perhaps updates it.
    fn visit(&mut self, object: Value) {
        let counter =
            self.scope.counters.last().filter(|counter| counter.least() >= 0 && counter.greatest() <= TRIPS);
        let pointer = match counter.map(|counter| counter.value) {
            Some(counter) if self.dice.flip() => self.element(object, counter),
            _ => object,
        };
        let value = self.load(Type::I32, pointer);
        self.absorb(value);
        if self.dice.flip() {
            let more = self.binary_int(BinOp::Add, value, 5);
            self.store(pointer, more);
        }
    }

    /// A loop that uses an object only while that lives. It is freed before the loop, during it, or after it.
    pub(super) fn freeing_loop(&mut self) {
        let (object, counter) = (self.allocate(), self.kernel_counter(TRIPS));
        let free_if = |this: &mut Self, condition| {
            this.when(condition, |this| _ = this.call("release", &[object], &[]))
        };
        if self.dice.flip() {
            let closed = self.hazard("closed", Type::I1, "false", "true");
            free_if(self, closed);
            self.counted_loop(counter, &mut |this| {
                let gate = this.gate();
                this.when(gate, |this| this.visit(object));
            });
            let open = self.hazard("open", Type::I1, "true", "false");
            return self.when(open, |this| this.visit(object));
        }
        self.counted_loop(counter, &mut |this| {
            this.visit(object);
            let (is_last, Some(inner)) = (this.rare_condition(), this.scope.loops.last().copied()) else {
                return;
            };
            free_if(this, is_last);
            let stay = this.junction("stay", &[]);
            this.branch(is_last, (inner.exit, &[inner.counter]), (stay, &[]));
            this.enter(stay);
        });
    }

    /// A loop with a safepoint, at which its object moves. Only the stack slot that holds the pointer is updated.
    pub(super) fn collected_loop(&mut self) {
        let (access, entry) = (Access::new(self.func.pointer_bits() / 8, 4), self.func.entry());
        let root = self.func.at_end(entry).value(Op::Alloca(access), Flags::empty(), &[], Type::Ptr);
        let (object, counter) = (self.allocate(), self.kernel_counter(TRIPS));
        self.at().store(access, root, object);
        let visit = |this: &mut Self| {
            let object = this.at().load(Type::Ptr, access, root);
            this.visit(object);
        };
        self.counted_loop(counter, &mut |this| {
            visit(this);
            let collects =
                if this.dice.flip() { this.rare_condition() } else { this.func.int_constant(true) };
            this.when(collects, |this| _ = this.call("collect", &[root], &[]));
            visit(this);
        });
        visit(self);
    }

    /// Loops that write the same bytes as one type and then as another, through two pointers. As C demands, each
    /// load has the type of the last store.
    pub(super) fn retyping_loops(&mut self) {
        let array = self.input("untyped", Type::Ptr, std::array::from_fn(|_| "[i32 x 32]".to_owned()));
        let zero = self.drawn("zero", Type::I64, |_, _| 0).value;
        let (pointers, counter) = ([array, self.offset(array, zero)], self.kernel_counter(TRIPS));
        let (is_one_cell, is_one_loop) = (self.dice.one_in(3), self.dice.flip());
        let access = |this: &mut Self, side: usize, stored: Option<Value>| {
            let index =
                if is_one_cell { this.func.int(Type::I64, 0) } else { this.innermost_counter().value };
            let (pointer, access) = (this.element(pointers[side], index), Access::new(4, 4));
            let inst = match stored {
                Some(value) => this.at().store(access, pointer, value),
                None => this.at().inst(Op::Load(access), Flags::empty(), &[pointer], &[Type::I32]),
            };
            let tag = this.globals.add_type_tag(TypeTagData::scalar(TypeNode::from_u32(TAGS[side])));
            this.func.notes_mut(inst).type_tag = Some(tag);
            this.func.results(inst).next()
        };
        let fill = |this: &mut Self| {
            let value = this.operand(Type::I32);
            access(this, 0, Some(value));
        };
        let convert = |this: &mut Self| {
            let changed = access(this, 0, None).map(|old| this.binary_int(BinOp::Xor, old, 85));
            access(this, 1, changed);
            if this.dice.flip() {
                access(this, 1, None).into_iter().for_each(|new| this.absorb(new));
            }
        };
        if is_one_loop || is_one_cell {
            self.counted_loop(counter, &mut |this| {
                fill(this);
                convert(this);
            });
        } else {
            self.counted_loop(counter, &mut { fill });
            self.counted_loop(counter, &mut { convert });
        }
    }
}
