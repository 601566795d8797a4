//! Builds the new loops beside the original.
//!
//! ```text
//!   preheader:  br is_wanted, test, original          the original serves small problems
//!   test:       br is_legal, setup, original
//!   setup:      the invariants of the new loops
//!               ...
//!               jump exit(outputs)
//! ```
//! If every size is wanted, the original is needed only as the nest's cold fallback, or not at all.

use super::inspect::Inspection;
use super::{Code, Entry, Life, Part, Phase, Program, Sweep};
use crate::passes::nests::region::Outline;
use crate::tools::clone::{declares_scope, keep_scope_declarations};
use crate::tools::fold::build;
use crate::tools::prune::sweep;
use crate::tools::ssa::Variable;
use crate::tools::version::{Arm, fork};
use loopwright_affine::{Atom, Poly, Polyhedron};
use loopwright_ir::{
    Access, BinOp, Block, Builder, Constant, Disabled, Flags, Function, Inst, IntPred, LoopHints, LoopRole,
    Notes, Op, Type, Use, Value,
};
use rustc_hash::FxHashMap;

/// A buffer of at least so many bytes is aligned for vectors, and gives its stack back after the region.
const LARGE_BUFFER: u32 = 64;

pub struct Emitter<'e> {
    pub func: &'e mut Function,
    pub program: &'e Program,
    pub entry: &'e mut Entry,
    /// The block that is being filled. It has no terminator.
    pub block: Block,
    setup: Block,
    pub notes: Notes,
    /// Whether the region declares alias scopes, whose instances the new order mixes.
    pub mixes_scopes: bool,
    blocks: Vec<Block>,
    indices: FxHashMap<Atom, Value>,
    /// By variable.
    pub buffers: Vec<Value>,
    /// The operations that dominate the present place, and the order in which they were made.
    known: FxHashMap<(Op, Flags, [Value; 2]), Value>,
    made: Vec<(Op, Flags, [Value; 2])>,
    /// What each cell of the innermost loop holds, once that is known.
    pub cells: Vec<Option<Value>>,
    /// The state of the test of rows, while that is being built.
    pub inspection: Option<Inspection>,
}

pub fn emit(
    func: &mut Function,
    outline: &Outline,
    program: &Program,
    entry: &mut Entry,
    borrows_stack: bool,
) {
    let (exit, preheader) = (outline.exit(func), outline.nests[0].preheader(func));
    let notes = func.notes(func.terminator(preheader).expect("a preheader ends in a jump")).position();
    let old: Vec<Block> = outline.sites[1..outline.sites.len() - 1].iter().map(|site| site.block).collect();
    let (setup, original) = enter(func, outline, entry, !program.probing.is_empty(), notes);
    keep_scope_declarations(func, &old, setup);
    let block = func.add_block();
    func.at_end(setup).located(notes).jump(block, &[]);
    let mut emitter = Emitter {
        mixes_scopes: declares_scope(func, &old),
        func,
        program,
        entry,
        block,
        setup,
        notes,
        blocks: vec![setup, block],
        indices: FxHashMap::default(),
        buffers: Vec::new(),
        known: FxHashMap::default(),
        made: Vec::new(),
        cells: Vec::new(),
        inspection: None,
    };
    if !program.probing.is_empty() {
        emitter.inspect(original);
    }
    let saved = borrows_stack.then(|| emitter.builder().value(Op::StackSave, Flags::empty(), &[], Type::Ptr));
    let large = emitter.allocate(borrows_stack);
    emitter.mark(Op::LifetimeStart, &large);
    emitter.sequence(&program.code);
    emitter.mark(Op::LifetimeEnd, &large);
    emitter.mark(Op::StackRestore, saved.as_slice());
    emitter.leave(exit);
}

/// Emits the test. Returns the empty block to which it leads, and the way to the original for a test that `goes_on`.
fn enter(
    func: &mut Function,
    outline: &Outline,
    entry: &mut Entry,
    goes_on: bool,
    notes: Notes,
) -> (Block, Block) {
    let (body, yes) = (&outline.nests[0], func.int_constant(true));
    let is_wanted = entry.recipe.emit(&mut func.at_end(body.preheader(func)), entry.is_wanted);
    if is_wanted == yes && outline.nests.len() == 1 && !goes_on {
        let is_legal = entry.recipe.emit(&mut func.at_end(body.preheader(func)), entry.is_legal);
        entry.fallback.require(func, body, is_legal);
        let [to_new, _] = fork(func, body, yes, Arm::Failing, None);
        func.keep_only_edge(to_new);
        return (func.target(to_new), body.preheader(func));
    }
    let [to_test, to_original] = fork(func, body, is_wanted, Arm::Failing, None);
    let (test, original, setup) = (func.target(to_test), func.target(to_original), func.add_block());
    let is_legal = entry.recipe.emit(&mut func.at_end(test).located(notes), entry.is_legal);
    func.at_end(test).located(notes).branch(is_legal, (setup, &[]), (original, &[]));
    for &block in outline.nests.iter().flat_map(|nest| &nest.blocks) {
        let hints = func.loop_hints_mut(block);
        hints.disabled |= Disabled::INTERCHANGE | Disabled::TILE | Disabled::UNROLL_AND_JAM;
        hints.role |= LoopRole::ORIGINAL;
    }
    (setup, original)
}

impl Emitter<'_> {
    pub fn builder(&mut self) -> Builder<'_> {
        self.func.at_end(self.block).located(self.notes)
    }

    /// Makes the buffers, and returns the large ones that lie in the frame.
    fn allocate(&mut self, borrows_stack: bool) -> Vec<Value> {
        let mut large = Vec::new();
        for (variable, layout) in self.program.region.variables.iter().zip(&self.program.layouts) {
            let (bytes, start) =
                (variable.size(self.func) as u32 * layout.slots.max(1) as u32, self.func.entry());
            let is_large = bytes >= LARGE_BUFFER;
            let op = Op::Alloca(Access::new(bytes, if is_large { 32 } else { 16 }));
            let buffer = if is_large && borrows_stack {
                self.builder().value(op, Flags::empty(), &[], Type::Ptr)
            } else {
                let buffer = self.func.at_start(start).value(op, Flags::empty(), &[], Type::Ptr);
                large.extend(is_large.then_some(buffer));
                buffer
            };
            self.buffers.push(buffer);
        }
        large
    }

    fn mark(&mut self, marker: Op, buffers: &[Value]) {
        for &buffer in buffers {
            self.builder().inst(marker, Flags::empty(), &[buffer], &[]);
        }
    }

    /// Goes on to `exit`, with the values that the code from there on expects.
    fn leave(mut self, exit: Block) {
        let mut outputs = Vec::new();
        for &(value, variable) in &self.program.region.outputs {
            let (ty, size) = (self.func.ty(value), self.program.region.variables[variable].size(self.func));
            let buffer = self.buffers[variable];
            outputs.push((value, self.builder().load(ty, Access::new(size as u32, 1), buffer)));
        }
        let params = self.func.params(exit).to_vec();
        let mut argument = |&param: &Value| match outputs.iter().find(|output| output.0 == param) {
            Some(output) => output.1,
            None => {
                debug_assert!(!self.func.is_used(param), "each value that is used afterwards is an output");
                self.func.constant(self.func.ty(param), Constant::Poison)
            }
        };
        let args: Vec<Value> = params.iter().map(&mut argument).collect();
        self.builder().jump(exit, &args);
        // A value from between two nests no longer dominates its uses after the last.
        for &(old, new) in outputs.iter().filter(|output| !params.contains(&output.0)) {
            let Some(home) = self.func.def_block(old) else { continue };
            let uses: Vec<Use> =
                self.func.uses(old).filter(|&site| self.func.use_block(site) != home).collect();
            let mut variable = Variable::new(self.func.ty(old));
            variable.define(home, old);
            variable.define(self.block, new);
            variable.rewrite(self.func, &uses);
        }
        sweep(self.func, &self.blocks);
    }

    pub fn add_block(&mut self) -> Block {
        *self.blocks.push_mut(self.func.add_block())
    }

    /// An operation on two operands, unless an equal one has been made on the way here.
    pub fn op(&mut self, op: Op, flags: Flags, a: Value, b: Value) -> Value {
        let (key, ty) =
            ((op, flags, [a, b]), if matches!(op, Op::ICmp(_)) { Type::I1 } else { self.func.ty(a) });
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        let value = build(&mut self.builder(), op, flags, &[a, b], ty);
        self.known.insert(key, value);
        self.made.push(key);
        value
    }

    /// The pointer in the slot at `address` of a table, which nothing writes. `model` loads from that table.
    pub fn row_pointer(&mut self, model: Inst, address: Value) -> Value {
        let (op, notes) = (self.func.op(model), Notes::speculated(self.func.notes(model)));
        let key = (op, Flags::empty(), [address; 2]);
        if !self.known.contains_key(&key) {
            let pointer = self.builder().annotated(notes).value(op, Flags::empty(), &[address], Type::Ptr);
            self.known.insert(key, pointer);
            self.made.push(key);
        }
        self.known[&key]
    }

    /// Runs `fill` for code that what follows does not depend on having run.
    pub fn scoped<T>(&mut self, fill: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.made.len();
        let result = fill(self);
        for key in self.made.drain(before..) {
            self.known.remove(&key);
        }
        result
    }

    /// Branches on `condition`, has `fill` build the arm for each outcome, and joins the values that it returns.
    pub fn branch(
        &mut self,
        condition: Value,
        mut fill: impl FnMut(&mut Self, bool) -> Option<Value>,
    ) -> Option<Value> {
        let (arms, mut ends) = ([self.add_block(), self.add_block()], Vec::new());
        self.builder().branch(condition, (arms[0], &[]), (arms[1], &[]));
        for (arm, outcome) in arms.into_iter().zip([true, false]) {
            self.block = arm;
            let value = self.scoped(|emitter| fill(emitter, outcome));
            ends.push((self.block, value));
        }
        self.block = self.add_block();
        let result = ends[0].1.map(|value| self.func.add_param(self.block, self.func.ty(value)));
        for (end, value) in ends {
            self.func.at_end(end).located(self.notes).jump(self.block, value.as_slice());
        }
        result
    }

    pub fn term(&mut self, term: crate::tools::recipe::Term) -> Value {
        self.entry.recipe.emit(&mut self.func.at_end(self.setup), term)
    }

    /// A polynomial in the symbols, modulo 2^64.
    fn invariant(&mut self, poly: &Poly) -> Value {
        let Entry { recipe, symbols, .. } = &mut *self.entry;
        let mut sum = recipe.constant(Type::I64, Constant::Bits(0));
        for (atoms, factor) in poly.terms().rev() {
            let one = recipe.int_like(sum, 1);
            let product =
                atoms.iter().fold(one, |product, atom| recipe.binary(BinOp::Mul, product, symbols[atom]));
            let term = recipe.binary_int(BinOp::Mul, product, factor);
            sum = recipe.binary(BinOp::Add, sum, term);
        }
        self.term(sum)
    }

    /// The summands of `poly`: what is invariant, then what each loop adds from the outside in, and last the constant.
    /// Sums in that order share their beginnings, and those can leave the inner loops.
    pub fn summands(&mut self, poly: &Poly, flags: Flags) -> Vec<Value> {
        let indices = |atoms: &[Atom]| {
            atoms.iter().copied().filter(|atom| matches!(atom, Atom::Index(_))).rev().collect::<Vec<_>>()
        };
        let mut products: Vec<Vec<Atom>> =
            poly.terms().filter(|term| !term.0.is_empty()).map(|term| indices(term.0)).collect();
        products.sort_unstable();
        products.dedup();
        let (mut summands, one) = (Vec::new(), Poly::from(1));
        for product in products {
            let own = poly.filter(|atoms, _| !atoms.is_empty() && indices(atoms) == product);
            let factor = own
                .substituted(|atom| product.contains(&atom).then_some(&one))
                .expect("a part of a polynomial is small");
            let factor = self.invariant(&factor);
            summands.push(
                product.iter().fold(factor, |all, index| {
                    self.op(Op::Binary(BinOp::Mul), flags, self.indices[index], all)
                }),
            );
        }
        summands.push(self.func.int(Type::I64, poly.constant_term()));
        summands
    }

    pub fn sum(&mut self, poly: &Poly, flags: Flags) -> Value {
        let summands = self.summands(poly, flags).into_iter();
        summands
            .reduce(|sum, next| self.op(Op::Binary(BinOp::Add), flags, sum, next))
            .expect("there is always a constant")
    }

    pub fn with_number(&mut self, op: Op, a: Value, number: i128) -> Value {
        let b = self.func.int(Type::I64, number);
        self.op(op, if op == Op::Binary(BinOp::Add) { Flags::NSW } else { Flags::empty() }, a, b)
    }

    /// The least or the greatest value of `index` that meets `constraint`.
    fn bound(&mut self, constraint: &Poly, index: Atom) -> Value {
        let (factor, rest) = (constraint.coefficient(index), constraint.filter(|atoms, _| atoms != [index]));
        let (divisor, dividend) = (factor.abs(), if factor > 0 { &-&rest + (factor - 1) } else { rest });
        let dividend = self.sum(&dividend, Flags::NSW);
        if divisor.count_ones() == 1 {
            return self.with_number(Op::Binary(BinOp::AShr), dividend, divisor.ilog2().into());
        }
        // A signed quotient is rounded toward 0, and this one must be rounded down.
        let sign = self.with_number(Op::Binary(BinOp::AShr), dividend, 63);
        let bias = self.with_number(Op::Binary(BinOp::And), sign, 1 - divisor);
        let biased = self.op(Op::Binary(BinOp::Add), Flags::NSW, dividend, bias);
        self.with_number(Op::Binary(BinOp::SDiv), biased, divisor)
    }

    /// The bounds of each set joined by `tighter`, and the results by `wider`.
    fn end(&mut self, sets: &[Polyhedron], index: Atom, [tighter, wider]: [BinOp; 2]) -> Value {
        let mut ends = Vec::new();
        for set in sets {
            let (bounds, guards): (Vec<&Poly>, _) =
                set.constraints().iter().partition(|constraint| constraint.mentions(index));
            let bounds: Vec<Value> =
                bounds.into_iter().map(|constraint| self.bound(constraint, index)).collect();
            let counts = self.all_hold(guards);
            let nowhere =
                self.func.int(Type::I64, if wider == BinOp::SMin { i64::MAX } else { i64::MIN }.into());
            let end = bounds
                .into_iter()
                .reduce(|a, b| self.op(Op::Binary(tighter), Flags::empty(), a, b))
                .unwrap_or(nowhere);
            ends.push(build(
                &mut self.builder(),
                Op::Select,
                Flags::empty(),
                &[counts, end, nowhere],
                Type::I64,
            ));
        }
        ends.into_iter()
            .reduce(|a, b| self.op(Op::Binary(wider), Flags::empty(), a, b))
            .expect("each loop has bounds")
    }

    fn all_hold<'p>(&mut self, constraints: impl IntoIterator<Item = &'p Poly>) -> Value {
        let yes = self.func.int_constant(true);
        constraints.into_iter().fold(yes, |holds, constraint| {
            let value = self.sum(constraint, Flags::NSW);
            let is_met = self.with_number(Op::ICmp(IntPred::Sge), value, 0);
            self.op(Op::Binary(BinOp::And), Flags::empty(), holds, is_met)
        })
    }

    pub fn sequence(&mut self, code: &[Code]) {
        for code in code {
            match code {
                Code::Run(run) => self.run(run),
                Code::Loop(sweep) => {
                    let start = self.end(&sweep.start, sweep.index, [BinOp::SMax, BinOp::SMin]);
                    sweep.phases.iter().fold(start, |index, phase| self.phase(sweep, phase, index));
                }
                Code::If(guard, body) => {
                    let holds = self.all_hold(guard.constraints());
                    self.branch(holds, |emitter, holds| holds.then(|| emitter.sequence(body)).and(None));
                }
            }
        }
    }

    /// Builds one loop, and returns the index with which the next begins.
    fn phase(&mut self, sweep: &Sweep, phase: &Phase, start: Value) -> Value {
        let end = self.end(&phase.end, sweep.index, [BinOp::SMin, BinOp::SMax]);
        let runs = self.op(Op::ICmp(IntPred::Sle), Flags::empty(), start, end);
        let next = self.branch(runs, |emitter, runs| {
            Some(if runs { emitter.iterations(sweep, phase, [start, end]) } else { start })
        });
        next.unwrap_or(start)
    }

    fn iterations(&mut self, sweep: &Sweep, phase: &Phase, [start, end]: [Value; 2]) -> Value {
        let of_life = |life: Life| phase.cells.iter().enumerate().filter(move |cell| cell.1.life == life);
        let outer_cells = std::mem::replace(&mut self.cells, vec![None; phase.cells.len()]);
        for (at, cell) in of_life(Life::Loop) {
            self.cells[at] = Some(self.load_cell(phase, cell));
        }
        if self.inspection.is_none() {
            self.load_rows(&phase.body, sweep.index);
        }
        let carried = || of_life(Life::Loop).filter(|cell| cell.1.last_store.is_some()).map(|cell| cell.0);
        let state = |emitter: &Self, index: Value| {
            Vec::from_iter(std::iter::once(index).chain(carried().filter_map(|at| emitter.cells[at])))
        };
        let (header, firsts) = (self.add_block(), state(self, start));
        *self.func.loop_hints_mut(header) = hints(sweep.hints, phase.part);
        self.builder().jump(header, &firsts);
        self.block = header;
        let params: Vec<Value> =
            firsts.iter().map(|&first| self.func.add_param(header, self.func.ty(first))).collect();
        self.indices.insert(sweep.index, params[0]);
        carried().zip(&params[1..]).for_each(|(at, &param)| self.cells[at] = Some(param));

        self.sequence(&phase.body);
        of_life(Life::Iteration).for_each(|(at, cell)| self.store_cell(phase, cell, self.cells[at]));
        let next = self.with_number(Op::Binary(BinOp::Add), params[0], phase.step.into());
        let (goes_on, exit) = (self.op(Op::ICmp(IntPred::Sle), Flags::empty(), next, end), self.add_block());
        let nexts = state(self, next);
        self.builder().located(sweep.position).branch(goes_on, (header, &nexts), (exit, &[]));
        self.block = exit;
        of_life(Life::Loop).for_each(|(at, cell)| self.store_cell(phase, cell, self.cells[at]));
        self.cells = outer_cells;
        next
    }
}

/// The hints of a new loop that stands for one with `source`.
pub(super) fn hints(source: LoopHints, part: Part) -> LoopHints {
    let mut hints = if part == Part::Whole { source } else { LoopHints::default() };
    (hints.must_progress, hints.source, hints.role) = (source.must_progress, source.source, source.role);
    // What the bridge knows of a loop that was to stay as it is may speak of the old order.
    hints.payload = source.payload.filter(|_| !source.disabled.contains(Disabled::GROWTH));
    hints.unroll_and_jam = Default::default();
    let (disabled, role) = match part {
        Part::Whole => (Disabled::empty(), LoopRole::empty()),
        Part::Tiles => (Disabled::UNROLL | Disabled::PEEL, LoopRole::TILE),
        Part::Blocks => (Disabled::UNROLL | Disabled::PEEL, LoopRole::empty()),
        Part::Edge => (Disabled::UNROLL | Disabled::GROWTH | Disabled::VECTORIZE, LoopRole::REMAINDER),
    };
    (hints.disabled, hints.role) = (hints.disabled | disabled, hints.role | role);
    hints
}
