//! Machine code from Cranelift against the interpreter: of the program, of the program after the case's
//! passes, and after those passes ran on its CLIF.

use super::sealed::{SEALED, seal};
use crate::case::STEP_LIMIT;
use crate::{Case, Failure, FailureKind, Tally};
use loopwright_cranelift::Program;
use loopwright_interp::{Datum, Frame, Machine, Observer, Settings};
use loopwright_ir::{Function, Inst, Module, Op, Type};
use loopwright_transforms::Options;

/// Each call is compiled three times, and that is nearly all of the cost.
const MAX_CALLS: usize = 2;
/// Cranelift's register allocator can take minutes for the longest unrolled loops, so larger code is not run.
const MAX_INSTS: usize = 2000;

pub(super) fn check(case: &Case, tally: &mut Tally) -> Result<(), Failure> {
    if case.module.globals.pointer_bits() != usize::BITS
        || case.module.globals.is_big_endian() != cfg!(target_endian = "big")
    {
        return Ok(());
    }
    let broken = |error: &dyn std::fmt::Display| FailureKind::InvalidIr.because(error);
    let pipeline = case.recipe.pipeline().map_err(|error| broken(&error))?;
    let (mut optimized, mut options) = (case.module.clone(), Options::default());
    (options.target, options.force) = (Program::target().map_err(|error| broken(&error))?, true);
    (options.remarks, options.time_passes) = (true, true);
    let report = loopwright_transforms::optimize(&mut optimized, &pipeline, &options);
    tally.record(&report.map_err(|error| broken(&error))?);
    let on_clif = loopwright_cranelift::Options::with_pipeline(pipeline).force(true).verify(true);

    for args in case.calls.iter().take(MAX_CALLS) {
        for (module, is_original) in [(&case.module, true), (&optimized, false)] {
            if module.functions.iter().map(Function::size).sum::<usize>() > MAX_INSTS {
                continue;
            }
            tally.runs += 1;
            let Some((expected, sealed)) =
                seal(module, args).and_then(|sealed| Some((interpret(&sealed)?, sealed)))
            else {
                tally.inconclusive += 1;
                continue;
            };
            let mut program = Program::from_entry(&sealed, SEALED).map_err(|error| broken(&error))?;
            let when = if is_original { "before the passes" } else { "after the passes" };
            compare(&program, &expected, &format!("({}) {when}", args.join(", ")))?;
            if is_original {
                program.optimize(&on_clif).map_err(|error| broken(&error))?;
                if program.functions_mut().map(|(_, func)| func.dfg.num_insts()).sum::<usize>() <= MAX_INSTS {
                    let run = format!("({}) after the passes ran on CLIF", args.join(", "));
                    compare(&program, &expected, &run)?;
                }
            }
        }
    }
    Ok(())
}

/// One result of the sealed function. Anything may stand for `None`.
enum Expected {
    Number(Option<u128>),
    Variable(Vec<Option<u128>>),
}

/// Notices what machine code may do in another way.
#[derive(Default)]
struct Choices(bool);

impl Observer for Choices {
    fn before(&mut self, frame: Frame<'_>, inst: Inst) {
        let func = frame.func();
        self.0 |= func.args(inst).iter().any(|&arg| match (frame.value(arg).bits(), func.ty(arg)) {
            (None, _) => func.op(inst) == Op::Freeze || !frame.value(arg).is_poison(),
            (Some(bits), Type::F32) => f32::from_bits(bits as u32).is_nan(),
            (Some(bits), Type::F64) => f64::from_bits(bits as u64).is_nan(),
            _ => false,
        });
    }
}

fn interpret(sealed: &Module) -> Option<Vec<Expected>> {
    let (mut settings, mut choices, func) =
        (Settings::default(), Choices::default(), sealed.function(SEALED)?);
    settings.steps = 4 * STEP_LIMIT;
    let mut machine = Machine::new(sealed, settings, &mut ()).ok()?;
    let results = machine.call(func, &[], &mut (), &mut choices).ok().filter(|_| !choices.0)?;
    let memory = machine.memory();
    let describe = |(result, &ty): (Datum, &Type)| {
        if ty != Type::Ptr {
            return Some(Expected::Number(result.bits()));
        }
        let byte = |at| memory.load(memory.offset(result, at as i64), 1).ok()?.bits();
        Some(Expected::Variable((0..memory.extent(result)?).map(byte).collect()))
    };
    results.into_iter().zip(func.returns()).map(describe).collect()
}

#[expect(unsafe_code, reason = "calls compiled code")]
fn compare(program: &Program, expected: &[Expected], run: &str) -> Result<(), Failure> {
    let failed = |error| FailureKind::InvalidIr.because(format!("{run}: {error}"));
    let mut jit = program.jit(&[]).map_err(failed)?;
    // SAFETY: the interpreter has found this run to be defined, and it reaches nothing outside the module.
    let results = unsafe { jit.call(SEALED, &[]) }.map_err(failed)?;
    for (index, (expected, actual)) in expected.iter().zip(results).enumerate() {
        let difference = match expected {
            Expected::Number(bits) => {
                bits.filter(|&bits| bits != actual).map(|bits| format!("is {actual}, not {bits}"))
            }
            Expected::Variable(bytes) => {
                let start = std::ptr::with_exposed_provenance::<u8>(actual as usize);
                // SAFETY: this is the address of a variable of that size, which lives as long as `jit`.
                let actual = unsafe { std::slice::from_raw_parts(start, bytes.len()) };
                let differs = |(old, &new): (&Option<u128>, &u8)| old.is_some_and(|old| old != new.into());
                bytes.iter().zip(actual).position(differs).map(|at| format!("points to another byte {at}"))
            }
        };
        if let Some(difference) = difference {
            return Err(FailureKind::Miscompiled.because(format!("{run}: result {index} {difference}")));
        }
    }
    Ok(())
}
