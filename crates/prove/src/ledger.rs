//! Counts the verdicts.

use std::collections::BTreeMap;
use std::fmt;

/// What a question to the solver is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The two tables of semantics agree on some operands of one operation.
    Table,
    /// What `simplify` makes of a function of this width may stand for it.
    Rewrite(u8),
    /// A parameter of a loop, or a value that leaves it, equals its closed form.
    ClosedForm,
    /// A counter does not wrap.
    NoWrap,
    /// A loop does not go on beyond a count, or leaves in no other iteration.
    Count,
    /// The condition of a check or a branch that a pass removed still holds.
    RemovedTest,
    /// Two accesses share a byte only at the distances that the analysis allows, if its run-time test passes.
    Dependence,
    /// No store of a loop overlaps a load that a pass has taken out of it.
    HoistedLoad,
    /// An access to a linear memory that can no longer trap has its old address, and lies within the memory.
    LinearAccess,
    /// The scheduler's test is no poison, and implies what the new loops are built from.
    Schedule,
    /// Likewise the vectorizer's.
    Vectors,
}

/// What came of one question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It holds for all inputs.
    Proved,
    /// It fails in this file test.
    Refuted(String),
    /// The induction does not go through, but the interpreter finds nothing wrong with the solver's example.
    Open,
    /// The solver gave up.
    TimedOut,
}

/// The verdicts so far. It displays as a table.
#[derive(Debug, Default)]
pub struct Ledger {
    counts: BTreeMap<Topic, [usize; 4]>,
    /// The questions that were not proved, each as the text of a module below comments.
    pub unproved: Vec<(Verdict, String)>,
}

impl Ledger {
    pub(crate) fn note(&mut self, topic: Topic, verdict: Verdict, question: impl FnOnce() -> String) {
        let column = match verdict {
            Verdict::Proved => 0,
            Verdict::Refuted(_) => 1,
            Verdict::Open => 2,
            Verdict::TimedOut => 3,
        };
        self.counts.entry(topic).or_default()[column] += 1;
        self.unproved.extend((verdict != Verdict::Proved).then(|| (verdict, question())));
    }

    /// How many questions on `topic` were proved.
    pub fn proved(&self, topic: Topic) -> usize {
        self.counts.get(&topic).map_or(0, |counts| counts[0])
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Claims | Proved | Refuted | Open | Timed out |\n| --- | ---: | ---: | ---: | ---: |")?;
        for (topic, [proved, refuted, open, timed_out]) in &self.counts {
            let name = match topic {
                Topic::Table => "The two tables agree",
                Topic::Rewrite(width) => &format!("Rewrites of {width} bits"),
                Topic::ClosedForm => "Closed forms",
                Topic::NoWrap => "Counters that do not wrap",
                Topic::Count => "Trip counts",
                Topic::RemovedTest => "Removed tests",
                Topic::Dependence => "Dependences",
                Topic::HoistedLoad => "Hoisted loads",
                Topic::LinearAccess => "Accesses that lost their trap",
                Topic::Schedule => "Assumptions of schedules",
                Topic::Vectors => "Assumptions of vectors",
            };
            writeln!(f, "| {name} | {proved} | {refuted} | {open} | {timed_out} |")?;
        }
        Ok(())
    }
}
