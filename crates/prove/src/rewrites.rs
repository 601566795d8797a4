//! Proves what `simplify` and the folder do, by running them.
//!
//! Functions of a few instructions are drawn, each grown until `simplify` changes it. The solver then shows, for all
//! arguments and poison too, that the new function may stand for the old. Constants are drawn and not proved for.
//! A few rules make most of the changes, so only the first functions of each kind of change go to the solver.

use crate::chains::Chain;
use crate::operations::Signature;
use crate::run::{Passage, Run, literals, variables};
use crate::smt::{Answer, Formulas, Solver, Theory};
use crate::{Ledger, Topic, Verdict, patterns, transformed};
use loopwright_cfg::reverse_postorder;
use loopwright_ir::{Flags, Function, Module, Op, Type, Value};
use loopwright_testgen::{Dice, bytes_from_seed};
use rustc_hash::FxHashMap;
use std::io;
use std::mem::discriminant;
use std::ops::Range;

/// How many steps one seed draws, and the most that a function has.
const DRAWS: usize = 100;
const MAX_STEPS: usize = 4;
/// How many functions with one kind of change are proved.
const PER_KIND: usize = 2;

/// Proves the rewrites of the functions of these seeds, whose integers have `width` bits, or one, half or twice that.
/// Returns the text of the functions whose rewrite is proved.
///
/// # Errors
/// If the solver fails.
pub fn prove_rewrites(
    solver: &mut Solver,
    width: u8,
    seeds: Range<u64>,
    ledger: &mut Ledger,
) -> io::Result<Vec<String>> {
    let integers = [1, width.div_ceil(2), width, width.saturating_mul(2).min(128)].map(Type::Int);
    let floats: Vec<Type> =
        [Type::F32, Type::F64].into_iter().filter(|ty| ty.bits(64) == Some(width.into())).collect();
    let signatures = Signature::all(&integers, &floats);
    let (mut kinds, mut proved) = (FxHashMap::<String, usize>::default(), Vec::new());
    let mut prove = |old: Module, new: Module| -> io::Result<()> {
        let verdict = prove_refinement(solver, &old, &new)?;
        proved.extend((verdict == Verdict::Proved).then(|| old.to_string()));
        ledger.note(Topic::Rewrite(width), verdict, || format!(";; passes: simplify\n{old}"));
        Ok(())
    };
    for old in patterns::all(width) {
        let new = transformed(&old, "simplify");
        prove(old, new)?;
    }
    for seed in seeds {
        let bytes = bytes_from_seed(seed);
        for (old, new) in changes(&mut Dice::new(&bytes), &signatures, Type::Int(width)) {
            let count = kinds.entry(kind_of_change(&old.functions[0], &new.functions[0])).or_default();
            *count += 1;
            if *count <= PER_KIND {
                prove(old, new)?;
            }
        }
    }
    Ok(proved)
}

/// Whether the first function of `new` does what that of `old` does, wherever that is defined. Neither may have a
/// loop, touch memory or trap with more than one code.
pub(crate) fn prove_refinement(solver: &mut Solver, old: &Module, new: &Module) -> io::Result<Verdict> {
    let formulas = &Formulas::default();
    // A counterexample must hold whatever the old function makes of frozen poison.
    let mut runs = [
        Run::new(formulas, &old.globals, &old.functions[0], Formulas::universal),
        Run::new(formulas, &new.globals, &new.functions[0], Formulas::variable),
    ];
    let call = runs[0].any_call();
    for (symbol, _) in old.globals.symbols() {
        let address = runs[0].symbol(symbol);
        runs[1].symbols.insert(symbol, address);
    }
    let [before, after] = runs.each_mut().map(|run| {
        for block in reverse_postorder(run.func) {
            let entry = run.join(run.func.incoming(block).iter().copied());
            run.block(block, entry.unwrap_or_else(|| call.clone()));
        }
        run.returns.take().unwrap_or(Passage { taken: formulas.truth(false), args: Vec::new() })
    });
    let results = formulas.all(before.args.iter().zip(after.args).map(|(a, b)| a.is_refined_by(b)));
    let refines = !runs[1].undefined & before.taken.equals(after.taken) & before.taken.implies(results);
    let goal = !runs[0].undefined & !refines;
    Ok(match solver.solve(goal, &variables(&call.args), &[Theory::Bits, Theory::Integers])? {
        Answer::Never => Verdict::Proved,
        Answer::TimedOut => Verdict::TimedOut,
        Answer::With(values) => {
            let args: Vec<String> = literals(runs[0].func, &values)
                .into_iter()
                .map(|arg| arg.unwrap_or("poison".into()))
                .collect();
            Verdict::Refuted(format!("{old};; run: @{}({})\n", runs[0].func.name(), args.join(", ")))
        }
    })
}

/// Functions that `simplify` changes, but would not without their first or their last step, and what they become.
fn changes(dice: &mut Dice<'_>, signatures: &[Signature], main: Type) -> Vec<(Module, Module)> {
    let change = |old: Module| {
        let new = transformed(&old, "simplify");
        let is_same = code(&old.functions[0]).eq(code(&new.functions[0]));
        (!is_same).then_some((old, new))
    };
    let (mut chain, mut found) = (Chain::default(), Vec::new());
    for _ in 0..DRAWS {
        if chain.len() >= MAX_STEPS || dice.one_in(8) {
            chain = Chain::default();
        }
        let unchanged = chain.len();
        chain.grow(dice, signatures, main);
        if let Some(shortest) = (0..chain.len()).map_while(|first| change(chain.module(first))).last() {
            found.push(shortest);
            chain.truncate(unchanged);
        }
    }
    found
}

fn code(func: &Function) -> impl Iterator<Item = (Op, Flags, &[Value])> {
    func.insts(func.entry()).map(|inst| (func.op(inst), func.flags(inst), func.args(inst)))
}

/// Tells rules and their special cases apart without knowing them: by the last operation, the one before it, the
/// sort of its constant, and what takes its place.
fn kind_of_change(old: &Function, new: &Function) -> String {
    let family = |op: Op| match op {
        Op::ICmp(_) => "icmp".to_owned(),
        Op::FCmp(_) => "fcmp".to_owned(),
        op => format!("{op:?}"),
    };
    let steps: Vec<_> = code(old).collect();
    let [earlier @ .., (op, _, args), _] = &steps[..] else { return String::new() };
    let constant = args.last().and_then(|&arg| old.as_int(arg)).map(|int| int.is_signed_min());
    let result = code(new).last().and_then(|(.., results)| results.first().copied());
    let outcome = match result.and_then(|result| new.def_inst(result)) {
        Some(inst) => format!("{} {:?}", family(new.op(inst)), new.flags(inst)),
        None => format!("{:?}", result.and_then(|result| new.as_constant(result)).as_ref().map(discriminant)),
    };
    let before = earlier.last().map(|step| family(step.0));
    let op = if earlier.len() > 1 { family(*op) } else { format!("{op:?}") };
    format!("{before:?} {} {op} {constant:?} {outcome}", earlier.len() > 1)
}
