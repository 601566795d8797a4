//! Bounds the accesses to a linear memory, and gives them addresses of 64 bits.
//!
//! ```text
//!   p: i32 = a, a + 8, ...                   test  a >= 0  and  a + 8*(n - 1) + 8 <= length
//!   load base + zext(p), may trap     =>     load (base + a) + 8*c                c is the loop's counter
//! ```
//! The index is congruent to its polynomial modulo 2^32. The test puts that between 0 and a length of at most
//! 2^32, so the two are equal, and the access cannot trap.

use crate::driver::LoopView;
use crate::passes::checks::hoist::MAX_LENGTH;
use crate::passes::checks::test::TestBuilder;
use crate::tools::body::LoopBody;
use crate::tools::linear::LinearAccess;
use crate::tools::recipe::{Recipe, Term};
use loopwright_affine::{Atom, Poly, Proof};
use loopwright_ir::{BinOp, Block, Edge, Flags, Function, Inst, IntPred, Op, Type, Value};
use loopwright_loops::Loop;

/// An access that the test keeps within its memory, and the index that it then has.
pub type Bounded = (Inst, Poly);

/// Accesses of one block whose indices are constants apart. Their two ends stand for all of them.
struct Group {
    memory: Inst,
    block: Block,
    index: Poly,
    ends: (i128, i128),
    members: Vec<Bounded>,
}

/// Adds to the test what keeps these accesses from trapping, and returns those for which that was possible.
pub fn bound(
    view: &LoopView<'_>,
    test: &mut TestBuilder<'_>,
    accesses: &[(Inst, LinearAccess)],
) -> Vec<Bounded> {
    let mut groups: Vec<Group> = Vec::new();
    for &(inst, access) in accesses {
        let (memory, block) = (access.memory, view.func.block_of(inst));
        let Some(whole) = access.index.map_or(Some(Poly::default()), |index| test.prover.lift(index, block))
        else {
            continue;
        };
        let start = whole.constant_term();
        let (index, ends) = (&whole + -start, (start, start + access.end()));
        let known = groups
            .iter()
            .position(|group| (group.memory, group.block, &group.index) == (memory, block, &index));
        let group = match known {
            Some(at) => &mut groups[at],
            None => groups.push_mut(Group { memory, block, index, ends, members: Vec::new() }),
        };
        group.ends = (group.ends.0.min(ends.0), group.ends.1.max(ends.1));
        group.members.push((inst, &whole + i128::from(access.offset)));
    }
    groups.retain(|Group { memory, block, index, ends, .. }| {
        let Some(length) = test.hoister().length(*memory) else { return false };
        let length = test.prover.new_symbol(length, (0, MAX_LENGTH));
        let rooms = [&(&length - index) + -ends.1, index + ends.0];
        rooms.iter().all(|room| test.prover.require(room, *block) != Proof::Unknown)
    });
    groups.into_iter().flat_map(|group| group.members).collect()
}

/// A counter of 64 bits that a loop is given.
struct Counter {
    lp: Loop,
    body: LoopBody,
    input: Term,
}

/// Code for polynomials in the counters of a nest. Each part is computed in the outermost loop that has its value.
#[derive(Default)]
pub struct Counting {
    counters: Vec<Counter>,
    /// The terms in the order of emission, each with the header where it stands, unless that is ahead of the nest.
    parts: Vec<(Option<Block>, Term)>,
    addresses: Vec<(Inst, Term)>,
    /// The exits that a loop now takes after so many back edges.
    exits: Vec<(Loop, Edge, Term)>,
}

impl Counting {
    /// Plans to give `access` this index in place of its own.
    pub fn readdress(
        &mut self,
        view: &LoopView<'_>,
        test: &mut TestBuilder<'_>,
        (access, index): &Bounded,
    ) -> Option<()> {
        let base = view.func.args(LinearAccess::of(view.func, *access)?.memory)[0];
        let (base, displacement) = (test.hoister().recipe.value(view.func, base), index.constant_term());
        let element = self.sum(view, test, Some(base), &(index + -displacement))?;
        let recipe = &mut test.hoister().recipe;
        let displacement = recipe.int(loopwright_ir::Int::from_signed(64, displacement));
        let address = recipe.ptr_add(element, displacement);
        self.parts.push((index.innermost_loop().map(|lp| view.loops.header(lp)), address));
        self.addresses.push((*access, address));
        Some(())
    }

    /// Plans to take `exit` once `lp` has taken this many back edges.
    pub fn count(
        &mut self,
        view: &LoopView<'_>,
        test: &mut TestBuilder<'_>,
        lp: Loop,
        exit: Edge,
        back_edges: Term,
    ) -> Option<()> {
        self.counter(view, test, lp)?;
        self.exits.push((lp, exit, back_edges));
        Some(())
    }

    /// The value of `poly`, added to a pointer if there is one.
    pub fn sum(
        &mut self,
        view: &LoopView<'_>,
        test: &mut TestBuilder<'_>,
        base: Option<Term>,
        poly: &Poly,
    ) -> Option<Term> {
        let add = |recipe: &mut Recipe, sum: Term, part: Term| match base {
            Some(_) => recipe.ptr_add(sum, part),
            None => recipe.binary(BinOp::Add, sum, part),
        };
        let lp = poly.innermost_loop();
        let term = if let Some(lp) = lp {
            let (slope, rest) = poly.along(lp)?;
            let (rest, slope) = (self.sum(view, test, base, &rest)?, self.sum(view, test, None, &slope)?);
            let counter = self.counter(view, test, lp)?;
            let recipe = &mut test.hoister().recipe;
            let travelled = recipe.binary(BinOp::Mul, counter, slope);
            add(recipe, rest, travelled)
        } else {
            let number = wrapping_value(test, poly)?;
            base.map_or(number, |base| add(&mut test.hoister().recipe, base, number))
        };
        self.parts.push((lp.map(|lp| view.loops.header(lp)), term));
        Some(term)
    }

    fn counter(&mut self, view: &LoopView<'_>, test: &mut TestBuilder<'_>, lp: Loop) -> Option<Term> {
        if let Some(known) = self.counters.iter().find(|counter| counter.lp == lp) {
            return Some(known.input);
        }
        let (body, input) = (LoopBody::new(view, lp).ok()?, test.hoister().recipe.input(Type::I64));
        self.counters.push(Counter { lp, body, input });
        Some(input)
    }

    pub fn apply(self, func: &mut Function, body: &LoopBody, recipe: &mut Recipe) {
        let (zero, one) = (func.int(Type::I64, 0), func.int(Type::I64, 1));
        // For each counter: its loop's header, the instruction that new code there precedes, and its two values.
        let mut made: Vec<(Block, Inst, [Value; 2])> = Vec::new();
        for Counter { body, input, .. } in &self.counters {
            let header = body.header();
            let (counter, first) =
                (func.add_param(header, Type::I64), func.first_inst(header).expect("it ends"));
            let mut builder = func.at_end(body.latch(func));
            let next =
                builder.value(Op::Binary(BinOp::Add), Flags::NSW | Flags::NUW, &[counter, one], Type::I64);
            func.push_edge_arg(body.entry, zero);
            func.push_edge_arg(body.back_edge, next);
            recipe.bind(*input, counter);
            made.push((header, first, [counter, next]));
        }
        for &(header, term) in &self.parts {
            match made.iter().find(|made| Some(made.0) == header) {
                Some(&(_, first, _)) => recipe.emit(&mut func.before(first), term),
                None => recipe.emit(&mut func.at_end(body.preheader(func)), term),
            };
        }
        for (access, address) in self.addresses {
            let address = recipe.emit(&mut func.before(access), address);
            func.set_arg(access, 0, address);
            func.set_flags(access, func.flags(access) - Flags::TRAPS);
        }
        for (lp, exit, back_edges) in self.exits {
            let at = self.counters.iter().position(|counter| counter.lp == lp).expect("`count` has added it");
            let (block, [counter, next], own) = (func.source(exit), made[at].2, &self.counters[at].body);
            let mut builder = func.at_end(own.preheader(func));
            let mut limit = recipe.emit(&mut builder, back_edges);
            // A test at the latch is about the next iteration, as everywhere else.
            let is_at_latch = block == own.latch(builder.func());
            if is_at_latch {
                limit = builder.binary(BinOp::Add, limit, one);
            }
            let (leaves_first, tested) =
                (func.outgoing(block)[0] == exit, if is_at_latch { next } else { counter });
            let pred = if leaves_first { IntPred::Sge } else { IntPred::Slt };
            let condition = func.at_end(block).icmp(pred, tested, limit);
            func.set_arg(func.terminator(block).expect("an exit has a branch"), 0, condition);
        }
    }
}

/// The value of a polynomial without counters, modulo 2^64.
fn wrapping_value(test: &mut TestBuilder<'_>, poly: &Poly) -> Option<Term> {
    let mut sum = test.word(&Poly::default())?;
    for (atoms, coefficient) in poly.terms().rev() {
        let factors: Option<Vec<Term>> = atoms.iter().map(|&atom: &Atom| test.word(&atom.into())).collect();
        let recipe = &mut test.hoister().recipe;
        let coefficient = recipe.int_like(sum, coefficient);
        let product = factors?
            .into_iter()
            .fold(coefficient, |product, factor| recipe.binary(BinOp::Mul, factor, product));
        sum = recipe.binary(BinOp::Add, sum, product);
    }
    Some(sum)
}
