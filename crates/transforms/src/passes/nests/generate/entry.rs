//! The code that stands ahead of a region: the test that chooses the new loops, and the invariants that they use.

use super::{Code, Program};
use crate::driver::LoopView;
use crate::passes::nests::region::{Coordinates, Node, Outline, Place, Probe, ROW};
use crate::tools::clauses::{Operand, TestCode};
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::version::Fallback;
use loopwright_affine::{Atom, Clause, Poly, Polyhedron};
use loopwright_ir::{BinOp, Edge, Int, IntPred};
use loopwright_loops::Loop;
use loopwright_scev::Expr;
use rustc_hash::FxHashMap;

/// The test keeps each size below this, and no bound is then allowed to reach the other number. So bounds cannot overflow.
const MAX_SIZE: i128 = 1 << 32;
const MAX_BOUND: i128 = 1 << 60;
const MAX_CLAUSES: usize = 160;

pub struct Entry {
    pub(super) recipe: Recipe,
    /// Whether the problem is large enough to gain, and whether all that the analyses have assumed holds.
    pub(super) is_wanted: Term,
    pub(super) is_legal: Term,
    pub(super) symbols: FxHashMap<Atom, Term>,
    /// The numbers that rows are tested against. They are exact if the test has passed.
    pub(super) words: FxHashMap<Poly, Term>,
    pub(super) bases: FxHashMap<Expr, Term>,
    pub(super) fallback: Fallback,
}

/// Bounds on the magnitudes of the indices of the loops around a place.
#[derive(Default)]
struct Magnitudes {
    indices: Vec<(Atom, i128)>,
    /// The products of symbols in bounds and guards.
    sizes: Vec<Poly>,
}

impl Magnitudes {
    fn of(&mut self, set: &Polyhedron, but: Option<Atom>) -> Option<i128> {
        let mut greatest = 0;
        for poly in set.constraints() {
            let mut sum = 0i128;
            for (atoms, factor) in poly.terms() {
                let magnitude = match *atoms {
                    [] => 1,
                    [index] if Some(index) == but => 1,
                    [index @ Atom::Index(_)] => self.indices.iter().rfind(|known| known.0 == index)?.1,
                    _ => {
                        let size = atoms
                            .iter()
                            .try_fold(Poly::from(1), |product, &atom| product.times(&atom.into()))?;
                        self.sizes.extend((!self.sizes.contains(&size)).then_some(size));
                        MAX_SIZE
                    }
                };
                sum = sum.checked_add(factor.abs().checked_mul(magnitude)?)?;
            }
            greatest = greatest.max(sum);
        }
        (greatest < MAX_BOUND).then_some(greatest)
    }

    fn check(&mut self, code: &[Code]) -> Option<()> {
        code.iter().try_for_each(|code| match code {
            Code::Run(_) => Some(()),
            Code::If(guard, body) => self.of(guard, None).and_then(|_| self.check(body)),
            Code::Loop(sweep) => {
                let mut bounds = sweep.start.iter().chain(sweep.phases.iter().flat_map(|phase| &phase.end));
                let greatest = bounds
                    .try_fold(0, |greatest, set| Some(self.of(set, Some(sweep.index))?.max(greatest)))?;
                self.indices.push((sweep.index, greatest + i128::from(u32::MAX)));
                sweep.phases.iter().try_for_each(|phase| self.check(&phase.body))?;
                self.indices.pop().map(drop)
            }
        })
    }
}

fn expand(view: &LoopView<'_>, recipe: &mut Recipe, entry: Edge, expr: Expr) -> Option<Operand> {
    let mut expander = Expander::new(view, recipe, entry);
    Some(Operand { term: expander.expr(expr)?, may_be_poison: expander.may_be_poison(expr) })
}

impl Entry {
    /// The invariants `units` are taken to be 1, and the new code is `wanted` only if none of those is negative.
    pub fn new(
        view: &LoopView<'_>,
        (root, outline): (Loop, &Outline),
        program: &Program,
        coordinates: &mut Coordinates<'_>,
        units: &[Expr],
        wanted: &[Poly],
    ) -> Option<Self> {
        let mut magnitudes = Magnitudes::default();
        [&program.code, &program.probing].into_iter().try_for_each(|code| magnitudes.check(code))?;
        magnitudes
            .sizes
            .iter()
            .flat_map(|size| [size + MAX_SIZE, &-size + MAX_SIZE])
            .for_each(|room| coordinates.require(room));
        let affine = &mut coordinates.affine;
        let (mut recipe, entry, clauses) = (Recipe::default(), outline.nests[0].entry, affine.finish());
        let mut conditions = (clauses.as_slice().len() <= MAX_CLAUSES).then(Vec::new)?;
        for condition in &outline.assumed {
            let value = recipe.value(view.func, condition.value);
            let frozen = recipe.freeze(value);
            conditions.push(recipe.binary_int(BinOp::Xor, frozen, (!condition.truth).into()));
        }
        for &unit in units {
            let stride = expand(view, &mut recipe, entry, unit)?.term;
            let one = recipe.int_like(stride, 1);
            let is_one = recipe.icmp(IntPred::Eq, stride, one);
            conditions.push(recipe.freeze(is_one));
        }

        let (known, address) = (affine.symbols(), view.func.offset_type());
        let operand = |recipe: &mut Recipe, &expr: &Expr| expand(view, recipe, entry, expr);
        let wanted: Vec<Clause> = wanted
            .iter()
            .filter(|poly| !known.is_non_negative(poly))
            .map(|poly| Clause::AnyOf(vec![poly.clone()]))
            .collect();
        let is_wanted = TestCode::new(&mut recipe, address, operand).all(known, &wanted, Vec::new())?;
        let mut test = TestCode::new(&mut recipe, address, operand);
        let (atoms, bases) = program.invariants();
        let symbols = atoms
            .into_iter()
            .map(|atom| Some((atom, test.word(known, &atom.into())?)))
            .collect::<Option<_>>()?;
        let words = program
            .tested()
            .map(|poly| Some((poly.clone(), test.word(known, poly)?)))
            .collect::<Option<_>>()?;
        let is_legal = test.all(known, clauses.as_slice(), conditions)?;
        let bases = bases
            .into_iter()
            .map(|base| Some((base, expand(view, &mut recipe, entry, base)?.term)))
            .collect::<Option<_>>()?;
        Some(Self {
            recipe,
            is_wanted,
            is_legal,
            symbols,
            words,
            bases,
            fallback: Fallback::find(view, root, &outline.nests[0]),
        })
    }

    /// Whether the problem is known to be too small, and whether an assumption is known to be false.
    pub fn is_hopeless(&self) -> [bool; 2] {
        [self.is_wanted, self.is_legal].map(|term| self.recipe.as_int(term).is_some_and(Int::is_zero))
    }

    pub fn cost(&self) -> usize {
        self.recipe.cost(&[self.is_wanted, self.is_legal])
    }
}

impl Program {
    /// The numbers that its rows are tested against.
    fn tested(&self) -> impl Iterator<Item = &Poly> {
        let extents = self.rows.tables.iter().flat_map(|table| table.columns.iter().chain(&table.apart));
        let lengths = self
            .rows
            .probes
            .iter()
            .filter_map(|probe| if let Probe::Length(index) = &probe.1 { Some(index) } else { None });
        extents.flat_map(|extent| [&extent.start, &extent.end]).chain(lengths)
    }

    /// The symbols and the base pointers that its code names.
    fn invariants(&self) -> (Vec<Atom>, Vec<Expr>) {
        let mut polys = vec![&self.work];
        self.walk(|code| match code {
            Code::Run(run) => polys.extend(&run.polys),
            Code::If(guard, _) => polys.extend(guard.constraints()),
            Code::Loop(sweep) => {
                polys.extend(
                    sweep
                        .start
                        .iter()
                        .chain(sweep.phases.iter().flat_map(|phase| &phase.end))
                        .flat_map(Polyhedron::constraints),
                );
            }
        });
        let mut symbols: Vec<Atom> = polys
            .into_iter()
            .flat_map(Poly::atoms)
            .filter(|&atom| matches!(atom, Atom::Symbol(_)) && atom != ROW)
            .collect();
        symbols.sort_unstable();
        symbols.dedup();
        let mut bases = Vec::new();
        for statement in &self.region.statements {
            let accessed = statement.accesses.iter().filter_map(|access| {
                if let Place::Affine { pointer, .. } = &access.place { Some(pointer) } else { None }
            });
            let computed = statement
                .nodes
                .iter()
                .filter_map(|node| if let Node::Pointer(pointer) = &node.0 { Some(pointer) } else { None });
            bases.extend(accessed.chain(computed).filter_map(|pointer| pointer.base));
        }
        (symbols, bases)
    }
}
