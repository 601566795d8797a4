//! What a run tells its caller.

use crate::driver::COLD_ROLES;
use loopwright_ir::{Function, Inst, LoopId, LoopRole, Op, Payload, Symbol, VerifyError};
use std::time::Duration;

/// What happened in a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// What each pass did to each loop that it looked at, by function and then in the order of events.
    pub remarks: Vec<Remark>,
    /// What each step of the pipeline cost, summed over functions.
    pub costs: Vec<PassCost>,
    /// The functions as they were after the pass that the options name.
    pub snapshots: Vec<Function>,
    /// Under a bisect limit, the last step that was taken.
    pub last_step: Option<Step>,
    /// The loops that a pass improved, by function. Unlike the remarks, they are always recorded.
    pub improved: Vec<ImprovedLoop>,
    /// With remarks, the loops of the input: by function, and each before those inside it.
    pub source_loops: Vec<SourceLoop>,
    /// With remarks, what became of each loop that the loop passes met: by function, and each before those inside it.
    pub verdicts: Vec<Verdict>,
}

impl Report {
    /// Adds the report of another run of the same pipeline.
    pub fn append(&mut self, other: Self) {
        self.remarks.extend(other.remarks);
        self.snapshots.extend(other.snapshots);
        self.improved.extend(other.improved);
        self.source_loops.extend(other.source_loops);
        let first = self.verdicts.len();
        let renumber = |verdict: Verdict| Verdict { parent: verdict.parent.map(|at| first + at), ..verdict };
        self.verdicts.extend(other.verdicts.into_iter().map(renumber));
        self.last_step = other.last_step.or(self.last_step.take());
        self.costs.resize_with(self.costs.len().max(other.costs.len()), PassCost::default);
        for (total, PassCost { pass, time, changed, growth }) in self.costs.iter_mut().zip(other.costs) {
            *total = PassCost {
                pass,
                time: total.time + time,
                changed: total.changed + changed,
                growth: total.growth + growth,
            };
        }
    }

    /// The name of each function in which a loop was improved, and the number of such loops.
    pub fn improved_functions(&self) -> impl Iterator<Item = (&str, usize)> {
        let groups = self.improved.chunk_by(|a, b| a.function == b.function);
        groups.map(|loops| (loops[0].function.as_str(), loops.len()))
    }
}

/// A loop to which a pass did more than prepare it for others, as rotation does. All copies of a loop of the
/// input within one function count as one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImprovedLoop {
    /// The function's name.
    pub function: String,
    /// The loop of the input, which may have been written in another function.
    pub source: LoopId,
    /// The passes that improved it, each once, in the order of events.
    pub passes: Vec<&'static str>,
}

/// What a pass did to a loop, or why it did not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The pass.
    pub pass: &'static str,
    /// The function's name.
    pub function: String,
    /// The label of the loop's header; for other passes, of the block concerned.
    pub header: String,
    /// Whether the code changed.
    pub outcome: Outcome,
    /// What was done, or what stood in the way.
    pub reason: String,
    /// The source location, which the bridge can spell out.
    pub location: Option<Payload>,
    /// The locations of the calls through which we inlined it, innermost first.
    pub inlined_at: Vec<Payload>,
    /// The loop of the input that the remark is about; none if it is about a call or a whole function.
    pub source: Option<LoopId>,
    /// Which copy of that loop it is about.
    pub role: LoopRole,
    /// The first few instructions that stood in the way, if the reason has any. For a change, those that
    /// it makes a doubtful assumption about.
    pub culprits: Vec<Culprit>,
    /// For a miss, how much it matters.
    pub miss: Option<Miss>,
    /// What the loop's author could change.
    pub advice: Option<&'static str>,
}

/// What it means that a pass left a loop alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Miss {
    /// The pass is not for such a loop, or the copy seldom runs. Nothing is lost.
    Inapplicable,
    /// The change would not pay, or is not wanted.
    Declined,
    /// The change might well pay, and something stands in the way.
    Blocked,
}

impl Miss {
    /// `inapplicable`, `declined` or `blocked`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Inapplicable => "inapplicable",
            Self::Declined => "declined",
            Self::Blocked => "blocked",
        }
    }
}

/// What became of one loop in one function. A loop that was inlined at several calls has a verdict for each.
///
/// But for `copies` and `history`, it leaves out the copies that seldom run and the misses that were overtaken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The name of the function that has the loop after inlining.
    pub function: String,
    /// The loop of the input.
    pub source: LoopId,
    /// The index in [`Report::verdicts`] of the loop directly around it.
    pub parent: Option<usize>,
    /// Where it stands after inlining.
    pub position: Position,
    /// Where its instructions stand, without those of its inner loops.
    pub body: Vec<Position>,
    /// The roles of the loops that have come of it.
    pub copies: Vec<LoopRole>,
    /// What was done.
    pub changes: Vec<Finding>,
    /// What was done that any optimizer does, such as hoisting.
    pub routine_changes: Vec<Finding>,
    /// The number of its own checks that no longer run in it.
    pub removed_checks: usize,
    /// Its other checks. The first culprit is the check, and the reason completes "it stays, because".
    pub staying_checks: Vec<Finding>,
    /// What else stands in the way.
    pub obstacles: Vec<Finding>,
    /// What would not pay, or is not wanted.
    pub declined: Vec<Finding>,
    /// All remarks on it and its copies.
    pub history: Vec<Remark>,
}

impl Verdict {
    pub(crate) fn new(function: &str, source: LoopId, parent: Option<usize>, position: Position) -> Self {
        Self {
            function: function.to_owned(),
            source,
            parent,
            position,
            body: Vec::new(),
            copies: Vec::new(),
            changes: Vec::new(),
            routine_changes: Vec::new(),
            removed_checks: 0,
            staying_checks: Vec::new(),
            obstacles: Vec::new(),
            declined: Vec::new(),
            history: Vec::new(),
        }
    }

    /// Whether no loop is left of it, but for copies that seldom run.
    pub fn is_removed(&self) -> bool {
        self.copies.iter().all(|role| role.intersects(COLD_ROLES))
    }
}

/// One point of a [`Verdict`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The passes that made the change, or that were kept from one.
    pub passes: Vec<&'static str>,
    /// What was done, or what stands in the way.
    pub reason: String,
    /// What the loop's author could change.
    pub advice: Option<&'static str>,
    /// The first few instructions that stand in the way, or that a change makes a doubtful assumption about.
    pub culprits: Vec<Culprit>,
}

/// One line, such as `f: block2: unroll applied: unrolled by 4`.
impl std::fmt::Display for Remark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { function, header, pass, outcome, reason, .. } = self;
        write!(f, "{function}: {header}: {pass} {}: {reason}", outcome.name())
    }
}

/// A loop of the input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLoop {
    /// What [`Remark::source`] calls it.
    pub id: LoopId,
    /// The loop directly around it in its function.
    pub parent: Option<LoopId>,
    /// The function's name.
    pub function: String,
    /// The label of its header.
    pub header: String,
    /// Where it was written.
    pub position: Position,
    /// Where its own back edges and exit tests stand. Once a front end has merged blocks, any one of them may
    /// belong to a statement of the body, but the one that comes first in the source is the loop statement.
    pub anchors: Vec<Position>,
}

/// An instruction that kept a pass from its work: a check, a call, or one of two accesses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Culprit {
    /// Its operation.
    pub op: Op,
    /// The function that it calls, if that is known.
    pub callee: Option<Symbol>,
    /// Where it was written.
    pub position: Position,
}

/// Where something stands in the input, and in the program that the input was compiled from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Position {
    /// The byte offset in the text that was read.
    pub offset: u32,
    /// The source location, which the bridge can spell out.
    pub location: Option<Payload>,
    /// The locations of the calls through which we inlined it, innermost first.
    pub inlined_at: Vec<Payload>,
}

impl Position {
    /// Where `inst` stands.
    pub fn of(func: &Function, inst: Inst) -> Self {
        let notes = func.notes(inst);
        let inlined_at = notes.inlined_at.into_iter().flat_map(|chain| func.chain_items(chain)).collect();
        Self { offset: notes.offset, location: notes.location, inlined_at }
    }
}

/// A number and its noun, for the text of a remark.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether a pass changed a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It did.
    Applied,
    /// It did not.
    Missed,
}

impl Outcome {
    /// `applied` or `missed`.
    pub fn name(self) -> &'static str {
        if self == Self::Applied { "applied" } else { "missed" }
    }
}

/// What one step of the pipeline cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassCost {
    /// The pass.
    pub pass: &'static str,
    /// The time in the pass and in the analyses that it asked for, on all threads.
    pub time: Duration,
    /// The number of functions that it changed.
    pub changed: usize,
    /// The number of instructions that it added.
    pub growth: isize,
}

/// One numbered step of a bisection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The number, from 1.
    pub number: u64,
    /// The pass.
    pub pass: &'static str,
    /// The function's name.
    pub function: String,
    /// The label of the loop's header, or of the entry block.
    pub header: String,
}

/// Why a run stopped. The module is then not fit for use.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A pass broke a function, which is a bug in Loopwright.
    #[error("internal error: {pass} left invalid IR: {source}")]
    #[non_exhaustive]
    Broken {
        /// The pass.
        pass: &'static str,
        /// What the verifier found.
        source: Box<VerifyError>,
    },
    /// The name that `harden` was given as its handler belongs to something else.
    #[error("the handler `{name}` is not a function without parameters and results")]
    #[non_exhaustive]
    Handler {
        /// The name.
        name: String,
    },
}
