//! What a run shows, and when one run refines another.

use super::world::{Event, Recorder, World, portable};
use super::{Trial, TrialError};
use crate::datum::State;
use crate::memory::Byte;
use crate::{Datum, Machine, Observer, Settings, Stop};
use loopwright_ir::{Linkage, Module, Type};
use std::cell::RefCell;
use std::fmt;

/// The bits that loose values take in different runs.
const ARBITRARY: [u128; 3] = [0, u128::MAX, 0x5a5a_5a5a_5a5a_5a06];

/// The most runs with several early failures that are tried as the explanation of one difference.
const MAX_RETRIES: usize = 2000;

/// All that can be observed of one run.
#[derive(Clone, Debug)]
pub struct Behaviour {
    ending: Result<Vec<Datum>, Stop>,
    returns: Vec<Type>,
    events: Vec<Event>,
    /// The variables and the arrays at the end, by name.
    memory: Vec<(String, Vec<Byte>)>,
    steps: u64,
    checks: u64,
    /// Whether poison was frozen or undef was computed with.
    chose: bool,
    /// For each chance of a guard to fail early, the number of events before it.
    chances: Vec<usize>,
}

/// Whether a changed module may stand for the original, as far as one trial tells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It does the same, or something definite where the original has poison.
    Same,
    /// It does what the original does if one of its guards fails early.
    FailsEarly,
    /// The original is undefined, exceeds a limit, or depends on an arbitrary choice.
    Inconclusive,
    /// It does not; the text gives the first difference.
    Differs(String),
}

#[derive(Clone, Copy)]
struct Variant<'a> {
    steps: u64,
    arbitrary: u128,
    /// The chances, in rising order, at which a guard fails early.
    fail_at: &'a [usize],
}

impl Trial {
    /// Runs the call on a fresh machine, for at most `steps` instructions.
    ///
    /// # Errors
    /// If the call does not fit the module.
    pub fn run(
        &self,
        module: &Module,
        steps: u64,
        observer: &mut impl Observer,
    ) -> Result<Behaviour, TrialError> {
        self.run_variant(module, Variant { steps, arbitrary: 0, fail_at: &[] }, observer)
    }

    fn run_variant(
        &self,
        module: &Module,
        variant: Variant<'_>,
        inner: &mut impl Observer,
    ) -> Result<Behaviour, TrialError> {
        let Variant { steps, arbitrary, fail_at } = variant;
        let mut machine = Machine::new(module, Settings { steps, arbitrary, memory: 1 << 24 }, &mut ())?;
        let call = self.prepare(&mut machine)?;
        let events = RefCell::default();
        let mut world = World { events: &events, readable: Vec::new(), writable: Vec::new() };
        let mut objects = Vec::new();
        for (handle, symbol) in
            module.globals.symbols().filter(|(_, s)| s.data().is_some_and(|data| !data.constant))
        {
            let address = machine.address(handle);
            objects.push((format!("@{}", symbol.name), address));
            world.writable.extend((symbol.linkage != Linkage::Internal).then_some(address));
        }
        world.readable.clone_from(&world.writable);
        for &index in &call.arrays {
            objects.push((format!("argument {index}"), call.args[index]));
            let promises = module.globals.attributes(call.func, call.func.params(call.func.entry())[index]);
            world
                .readable
                .extend((!promises.is_some_and(|promises| promises.noalias)).then_some(call.args[index]));
        }
        let mut recorder = Recorder { events: &events, inner, checks: 0, chances: Vec::new(), fail_at };
        let ending = machine.call(call.func, &call.args, &mut world, &mut recorder);
        let contents =
            |pointer| machine.memory.bytes(pointer, machine.memory.extent(pointer)?).ok().map(<[_]>::to_vec);
        Ok(Behaviour {
            ending,
            returns: call.func.returns().to_vec(),
            events: events.take(),
            memory: objects
                .into_iter()
                .map(|(name, pointer)| (name, contents(pointer).unwrap_or_default()))
                .collect(),
            steps: machine.steps,
            checks: recorder.checks,
            chose: machine.choices > 0,
            chances: recorder.chances,
        })
    }

    /// Judges `changed` against `original`, whose [`run`](Self::run) gave `expected`.
    ///
    /// The two must end in the same way, with the same results, memory and log of calls; only poison and undef
    /// may become something else. That must hold whatever a `freeze` in `changed` picks. A guard or a widenable
    /// branch may fail early: the changed run must then equal a run of the original in which guards that it
    /// reaches fail although their conditions hold.
    ///
    /// # Errors
    /// If the call does not fit a module.
    pub fn judge(
        &self,
        original: &Module,
        expected: &Behaviour,
        changed: &Module,
    ) -> Result<Verdict, TrialError> {
        let plain = Variant { steps: 100 * expected.steps + 20_000, arbitrary: 0, fail_at: &[] };
        if !expected.is_conclusive() {
            return Ok(Verdict::Inconclusive);
        }
        for arbitrary in ARBITRARY.into_iter().skip(1).filter(|_| expected.chose) {
            if expected
                .difference(&self.run_variant(original, Variant { arbitrary, ..plain }, &mut ())?)
                .is_some()
            {
                return Ok(Verdict::Inconclusive);
            }
        }
        let mut verdict = Verdict::Same;
        for arbitrary in ARBITRARY {
            let actual = self.run_variant(changed, Variant { arbitrary, ..plain }, &mut ())?;
            if let Some(difference) = expected.difference(&actual) {
                verdict =
                    self.explain(original, expected, &actual, plain)?.unwrap_or(Verdict::Differs(difference));
                if verdict != Verdict::FailsEarly {
                    return Ok(verdict);
                }
            }
            if !actual.chose {
                break;
            }
        }
        Ok(verdict)
    }

    /// Looks for early failures of the original that explain `actual`, and returns `None` if there are none.
    ///
    /// A run goes on after a widenable branch has failed, and may fail again. So a failure that explains more of
    /// the calls, if not all, is kept, and the search goes on from there.
    fn explain(
        &self,
        original: &Module,
        expected: &Behaviour,
        actual: &Behaviour,
        plain: Variant<'_>,
    ) -> Result<Option<Verdict>, TrialError> {
        let agreed =
            |run: &Behaviour| run.events.iter().zip(&actual.events).take_while(|(a, b)| a == b).count();
        // The failures so far, the next chance to try, the chances of that run, and the calls that it explains.
        let mut stack = vec![(Vec::new(), 0, expected.chances.clone(), agreed(expected))];
        let mut retries = 0;
        while let Some((failures, next, chances, common)) = stack.last_mut() {
            // A guard ends the run at once, so it comes after all the calls.
            let is_last = matches!(actual.ending, Err(Stop::Guard(..))) && *common == actual.events.len();
            let fitting = if is_last { *common } else { 0 }..=*common;
            let Some(chance) = (*next..chances.len()).find(|&chance| fitting.contains(&chances[chance]))
            else {
                stack.pop();
                continue;
            };
            *next = chance + 1;
            retries += usize::from(!failures.is_empty());
            if retries > MAX_RETRIES {
                return Ok(Some(Verdict::Inconclusive));
            }
            let failures = [&failures[..], &[chance]].concat();
            let early = self.run_variant(original, Variant { fail_at: &failures, ..plain }, &mut ())?;
            if early.is_conclusive() && early.difference(actual).is_none() {
                return Ok(Some(Verdict::FailsEarly));
            }
            let explained = agreed(&early);
            if explained > *common {
                stack.push((failures, chance + 1, early.chances, explained));
            }
        }
        Ok(None)
    }
}

fn refines(old: State, new: State, same_bits: bool) -> bool {
    old == State::Poison || old == State::Undef && new == State::Defined || old == new && same_bits
}

fn all_refine(old: &[Datum], new: &[Datum]) -> bool {
    let pair = |(&old, &new): (&Datum, &Datum)| {
        refines(old.state, new.state, portable(old).bits == portable(new).bits)
    };
    old.len() == new.len() && old.iter().zip(new).all(pair)
}

impl Behaviour {
    /// The results, or why there are none.
    ///
    /// # Errors
    /// If the call did not return.
    pub fn ending(&self) -> Result<&[Datum], &Stop> {
        self.ending.as_deref()
    }

    /// The number of instructions that ran.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The number of checks that ran: guards, conditional traps, and branches of which one arm leads straight
    /// to `trap` or `unreachable`.
    pub fn checks(&self) -> u64 {
        self.checks
    }

    /// Whether the run was defined, and ended within the limits.
    pub fn is_conclusive(&self) -> bool {
        use Stop::*;
        matches!(self.ending, Ok(_) | Err(Trap(_) | Guard(..) | Unwind(_) | Exit(_) | Abort))
    }

    /// The first way in which `new` does not refine this run.
    fn difference(&self, new: &Self) -> Option<String> {
        let ends_alike = match (&self.ending, &new.ending) {
            (Ok(old), Ok(new)) => all_refine(old, new),
            (Err(Stop::Guard(a, old)), Err(Stop::Guard(b, new))) => a == b && all_refine(old, new),
            (Err(Stop::Unwind(old)), Err(Stop::Unwind(new))) => all_refine(&[*old], &[*new]),
            (old, new) => old == new,
        };
        if !ends_alike {
            return Some(format!("the outcome `{self}` became `{new}`"));
        }
        let longest = self.events.len().max(new.events.len());
        if let Some(index) = (0..longest).find(|&index| self.events.get(index) != new.events.get(index)) {
            let [old, new] =
                [self, new].map(|run| run.events.get(index).map_or("nothing".into(), Event::to_string));
            return Some(format!("call {} was {old} and became {new}", index + 1));
        }
        self.memory.iter().zip(&new.memory).find_map(|((name, old), (_, new))| {
            let at = old
                .iter()
                .zip(new)
                .position(|(old, new)| !refines(old.state, new.state, old.value == new.value))?;
            let [old, new] = [old[at], new[at]]
                .map(|byte| Datum { state: byte.state, ..Datum::new(byte.value.into()) }.display(Type::I16));
            Some(format!("byte {at} of {name} was {old} and became {new}"))
        })
    }
}

/// How the run ended: its results, or `trap 3`, `guard 3`, `unwind`, `exit 3`, `abort` or `endless`.
impl fmt::Display for Behaviour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.ending {
            Ok(results) => {
                let shown =
                    results.iter().zip(&self.returns).map(|(datum, &ty)| datum.display(ty).to_string());
                f.write_str(&shown.collect::<Vec<_>>().join(", "))
            }
            Err(Stop::Guard(code, _)) => write!(f, "guard {code}"),
            Err(Stop::Unwind(_)) => f.write_str("unwind"),
            Err(Stop::Exit(status)) => write!(f, "exit {status}"),
            Err(Stop::Abort) => f.write_str("abort"),
            Err(Stop::StepLimit) => f.write_str("endless"),
            Err(stop) => stop.fmt(f),
        }
    }
}
