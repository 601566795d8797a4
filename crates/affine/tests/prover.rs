//! Lifting, the iteration domain and `require`, on a triangle.

use loopwright_affine::{Atom, Clause, Invariant, Invariants, Poly, Proof, Prover, Purpose};
use loopwright_cfg::DomTree;
use loopwright_ir::text::parse;
use loopwright_ir::{Function, Module, Value};
use loopwright_loops::LoopForest;
use loopwright_scev::Scev;

const TRIANGLE: &str = "fn @f(%n: i32, %len: i32) {
entry:
    %any = icmp sgt %n, 0
    br %any, enter, done
enter:
    jump rows(0)
rows(%i: i32):
    jump columns(0)
columns(%j: i32):
    %sum = add nsw %i, %j
    %j1 = add nsw %j, 1
    %more = icmp sle %j1, %i
    br %more, columns(%j1), latch
latch:
    %i1 = add nsw %i, 1
    %again = icmp slt %i1, %n
    br %again, rows(%i1), done
done:
    ret
}";

/// Takes the function's parameters and constants for the only invariants.
struct Parameters<'a>(&'a Function);

impl Invariants for Parameters<'_> {
    type Key = Value;

    const PURPOSE: Purpose = Purpose::Checks;

    fn is_invariant(&mut self, value: Value) -> bool {
        self.0.is_constant(value) || self.0.params(self.0.entry()).contains(&value)
    }

    fn describe(&mut self, value: Value) -> Option<Invariant<Value>> {
        Some(Invariant { key: value, offset: 0, constant: self.0.as_int(value), span: None, hoists: 0 })
    }
}

#[test]
fn a_requirement_is_proved_tested_or_unknown() {
    let Module { functions, globals, .. } = &parse(TRIANGLE).unwrap();
    let (func, dom) = (&functions[0], DomTree::new(&functions[0]));
    let loops = LoopForest::new(func, &dom);
    let (scev, [rows, columns]) =
        (Scev::new(func, globals, &dom, &loops), loops.loops().collect::<Vec<_>>()[..].try_into().unwrap());
    let (mut prover, place) = (Prover::new(&scev, rows, Parameters(func)), loops.header(columns));

    let &[n, len] = func.params(func.entry()) else { panic!("there are not two parameters") };
    let sum = func.result(func.insts(place).next().unwrap());
    let [n, len, sum] = [n, len, sum].map(|value| prover.lift(value, place).unwrap());
    let [i, j] = [rows, columns].map(|lp| Poly::from(Atom::Counter(lp)));
    assert_eq!(sum, &i + &j);
    assert_eq!(prover.domain(place)[..4], [i.clone(), j.clone(), &(&n - &i) + -1, &i - &j]);

    // The rectangle around the triangle would show neither of these.
    assert_eq!(prover.require(&(&i - &j), place), Proof::Proved);
    assert_eq!(prover.require(&(&(&i + &i) - &sum), place), Proof::Proved);
    assert_eq!(prover.require(&(&j + -1), place), Proof::Unknown);
    assert_eq!(prover.require(&(&len - &sum), place), Proof::Conditional);
    assert_eq!(prover.require(&(&(&len - &sum) + 1), place), Proof::Proved);
    assert_eq!(prover.finish_test().as_slice(), [Clause::AnyOf(vec![&(&(&len - &n) - &n) + 2])]);
}
