//! Builds the loops that test the [rows behind pointers](crate::passes::nests::region::Rows) of a region.
//!
//! The probes come first. They test each row against all other memory, and note the slots and the addresses that each
//! table spans. Then each row that is written is compared with the other rows, but only where it lies within the
//! addresses of their table. Rows that were allocated in turn thus take linear time. The comparisons have a budget,
//! of one for every four iterations of the region.

use super::Run;
use super::emit::Emitter;
use crate::passes::nests::region::{Probe, Table};
use loopwright_affine::{Extent, Poly};
use loopwright_ir::{Access, BinOp, Block, CastOp, Flags, IntPred, Op, Type, Value};

/// A row at or above this address could wrap when a column is added. No program has one there.
const MAX_ADDRESS: i128 = 1 << 62;

/// A variable of the test, on the stack.
#[derive(Clone, Copy)]
struct Word(Value);

/// The least and the greatest of some numbers.
#[derive(Clone, Copy)]
struct Span([Word; 2]);

pub struct Inspection {
    /// Where a failed test goes.
    original: Block,
    /// By table: the offsets of the slots that were probed, and the addresses of their rows.
    spans: Vec<[Span; 2]>,
}

impl Emitter<'_> {
    /// Builds the whole test, and goes on where it has passed.
    pub fn inspect(&mut self, original: Block) {
        let program = self.program;
        let spans = program.rows.tables.iter().map(|_| [self.span(), self.span()]).collect();
        self.inspection = Some(Inspection { original, spans });
        self.sequence(&program.probing);
        let work = self.sum(&program.work, Flags::empty());
        let comparisons = self.with_number(Op::Binary(BinOp::AShr), work, 2);
        let budget = self.word(comparisons);
        for (at, table) in program.rows.tables.iter().enumerate().filter(|table| table.1.is_written) {
            // A pair of written tables is compared once.
            let others = program
                .rows
                .tables
                .iter()
                .enumerate()
                .filter(|&(other, data)| other > at || !data.is_written);
            let (slots, earlier) = (self.ends(self.spans(at)[0]), self.span());
            self.for_rows(table, slots, &mut |this, slot, row| {
                let before = this.with_number(Op::Binary(BinOp::Sub), slot, table.stride);
                this.compare(row, (table, [slots[0], before], earlier), budget);
                this.widen(earlier, row);
                for (other, data) in others.clone() {
                    let [slots, addresses] = this.spans(other);
                    let slots = this.ends(slots);
                    this.compare(row, (data, slots, addresses), budget);
                }
            });
        }
        self.inspection = None;
    }

    /// Tests the `value` that the probe `run` has loaded from the slot at `offset`.
    pub fn probe(&mut self, run: &Run, value: Value, offset: &Poly) {
        let rows = &self.program.rows;
        let at = match &rows.probes[run.statement - self.program.first_probe].1 {
            Probe::Row(table) => *table,
            Probe::Length(index) => {
                let (length, index) = (self.builder().freeze(value), self.tested(index));
                return self.go_on_if(IntPred::Sgt, length, index);
            }
        };
        let (address, limit) = (self.address(value), self.func.int(Type::I64, MAX_ADDRESS));
        self.go_on_if(IntPred::Ult, address, limit);
        let row = self.row(&rows.tables[at], address);
        for Extent { start, end } in &rows.tables[at].apart {
            let other = [self.tested(start), self.tested(end)];
            self.go_on_if_apart(row, other);
        }
        let (slot, [slots, addresses]) = (self.sum(offset, Flags::empty()), self.spans(at));
        self.widen(slots, [slot; 2]);
        self.widen(addresses, row);
    }

    /// Leaves unless `row` is apart from the rows of a table, at these slots and within these addresses.
    fn compare(
        &mut self,
        row: [Value; 2],
        (table, slots, addresses): (&Table, [Value; 2], Span),
        budget: Word,
    ) {
        let addresses = self.ends(addresses);
        let is_apart = self.are_apart(row, addresses);
        self.branch(is_apart, |this, is_apart| {
            if !is_apart {
                this.for_rows(table, slots, &mut |this, _, other| {
                    let left = this.get(budget);
                    let (rest, zero) =
                        (this.with_number(Op::Binary(BinOp::Sub), left, 1), this.func.int(Type::I64, 0));
                    this.set(budget, rest);
                    this.go_on_if(IntPred::Sgt, left, zero);
                    this.go_on_if_apart(row, other);
                });
            }
            None
        });
    }

    /// A loop over the slots from `first` to `last`. Both have been loaded, so all lie within one object.
    fn for_rows(
        &mut self,
        table: &Table,
        [first, last]: [Value; 2],
        body: &mut dyn FnMut(&mut Self, Value, [Value; 2]),
    ) {
        let (counter, header) = (self.word(first), self.add_block());
        self.builder().jump(header, &[]);
        *self.func.loop_hints_mut(header) = super::emit::hints(Default::default(), super::Part::Edge);
        self.block = header;
        let (slot, [inside, after]) = (self.get(counter), [self.add_block(), self.add_block()]);
        let goes_on = self.builder().icmp(IntPred::Sle, slot, last);
        self.builder().branch(goes_on, (inside, &[]), (after, &[]));
        self.block = inside;
        self.scoped(|this| {
            let base = this.term(this.entry.bases[&table.base]);
            let place = this.op(Op::PtrAdd, Flags::empty(), base, slot);
            let pointer = this.row_pointer(table.model, place);
            let address = this.address(pointer);
            let row = this.row(table, address);
            body(this, slot, row);
            let next = this.with_number(Op::Binary(BinOp::Add), slot, table.stride);
            this.set(counter, next);
        });
        self.builder().jump(header, &[]);
        self.block = after;
    }

    /// A pointer as a number. A slot that the region never follows may hold anything.
    fn address(&mut self, pointer: Value) -> Value {
        let frozen = self.builder().freeze(pointer);
        self.builder().cast(CastOp::PtrToInt, frozen, Type::I64)
    }

    /// The first address that the region may touch in the row at `address`, and the one after the last.
    fn row(&mut self, table: &Table, address: Value) -> [Value; 2] {
        [BinOp::SMin, BinOp::SMax].map(|outermost| {
            let ends = table
                .columns
                .iter()
                .map(|columns| if outermost == BinOp::SMin { &columns.start } else { &columns.end });
            let terms = ends.map(|end| self.entry.words[end]).collect::<Vec<_>>();
            let end = terms[1..].iter().fold(terms[0], |a, &b| self.entry.recipe.binary(outermost, a, b));
            let end = self.term(end);
            self.op(Op::Binary(BinOp::Add), Flags::empty(), address, end)
        })
    }

    /// A number that the test ahead has computed without overflow.
    fn tested(&mut self, poly: &Poly) -> Value {
        self.term(self.entry.words[poly])
    }

    fn are_apart(&mut self, a: [Value; 2], b: [Value; 2]) -> Value {
        let [below, above] = [(a, b), (b, a)]
            .map(|(low, high)| self.op(Op::ICmp(IntPred::Sle), Flags::empty(), low[1], high[0]));
        self.op(Op::Binary(BinOp::Or), Flags::empty(), below, above)
    }

    fn go_on_if_apart(&mut self, a: [Value; 2], b: [Value; 2]) {
        let (are_apart, yes) = (self.are_apart(a, b), self.func.int_constant(true));
        self.go_on_if(IntPred::Eq, are_apart, yes);
    }

    fn go_on_if(&mut self, pred: IntPred, a: Value, b: Value) {
        let (holds, next) = (self.op(Op::ICmp(pred), Flags::empty(), a, b), self.add_block());
        let original = self.inspection.as_ref().map_or(next, |inspection| inspection.original);
        self.builder().branch(holds, (next, &[]), (original, &[]));
        self.block = next;
    }

    fn spans(&self, table: usize) -> [Span; 2] {
        self.inspection.as_ref().expect("probes run within an inspection").spans[table]
    }

    fn word(&mut self, first: Value) -> Word {
        let entry = self.func.entry();
        let word = Word(self.func.at_start(entry).value(
            Op::Alloca(Access::new(8, 8)),
            Flags::empty(),
            &[],
            Type::Ptr,
        ));
        self.set(word, first);
        word
    }

    fn get(&mut self, word: Word) -> Value {
        self.builder().load(Type::I64, Access::new(8, 8), word.0)
    }

    fn set(&mut self, word: Word, value: Value) {
        self.builder().store(Access::new(8, 8), word.0, value);
    }

    /// A span of no numbers.
    fn span(&mut self) -> Span {
        Span([i64::MAX, i64::MIN].map(|end| self.func.int(Type::I64, end.into())).map(|end| self.word(end)))
    }

    fn ends(&mut self, span: Span) -> [Value; 2] {
        span.0.map(|end| self.get(end))
    }

    fn widen(&mut self, span: Span, by: [Value; 2]) {
        for ((end, new), outermost) in span.0.into_iter().zip(by).zip([BinOp::SMin, BinOp::SMax]) {
            let old = self.get(end);
            let wider = self.op(Op::Binary(outermost), Flags::empty(), old, new);
            self.set(end, wider);
        }
    }
}
