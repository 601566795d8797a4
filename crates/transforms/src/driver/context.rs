//! What a pass gets to work with on one function.

use super::analyses::{Findings, Graphs};
use super::call_graph::CallGraph;
use super::verdicts::{self, Ledger};
use super::{Assessment, COLD_ROLES, Caveat, Plan, Unit, sources};
use crate::passes::Kind;
use crate::passes::scalar::inline::PendingScopes;
use crate::pipeline::{Args, Entry};
use crate::tools::{form, prune, version};
use crate::{
    Culprit, Error, ImprovedLoop, Level, Miss, Options, Outcome, PassCost, Pipeline, Position, Remark,
    Report, SourceLoop, Step, Target, Verdict,
};
use loopwright_ir::{
    Block, Callable, Function, Globals, Inst, LoopId, LoopRole, Payload, Symbol, Traits, verify,
};
use loopwright_memory::infer_effects;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// What all functions of a wave can read.
pub(super) struct Shared<'a> {
    pub globals: &'a Globals,
    pub options: &'a Options,
    pub pipeline: &'a Pipeline,
    /// The functions that are not in this wave.
    pub units: &'a [Option<Unit>],
    pub calls: &'a CallGraph,
    pub last_step: &'a Mutex<Option<Step>>,
}

/// One function's share of the report, and what the driver remembers of it between stages.
#[derive(Default)]
pub(super) struct Journal {
    remarks: Vec<Remark>,
    improved: BTreeMap<LoopId, ImprovedLoop>,
    source_loops: Vec<SourceLoop>,
    verdicts: Vec<Verdict>,
    costs: Vec<(usize, PassCost)>,
    snapshots: Vec<Function>,
    error: Option<Error>,
    /// The entries of the pipeline that would find nothing new, since no pass has changed the function.
    settled: Vec<usize>,
    /// Whether the function is known to have no cycle. Only inlining can give it one.
    is_acyclic: bool,
}

impl Unit {
    /// Shows the function the alias scopes that inlining has given it.
    pub fn install_scopes(&mut self, globals: &mut Globals) {
        if std::mem::take(&mut self.pending_scopes).install(&mut self.func, globals) {
            self.journal.settled.clear();
        }
    }
}

impl Journal {
    /// The journal of a function that no pass has changed yet.
    pub fn new(func: &Function, options: &Options) -> Self {
        let source_loops = if options.remarks { sources::source_loops(func) } else { Vec::new() };
        Self { source_loops, ..Self::default() }
    }

    pub fn add_to(self, report: &mut Report) -> Result<(), Error> {
        report.remarks.extend(self.remarks);
        report.improved.extend(self.improved.into_values());
        report.source_loops.extend(self.source_loops);
        let first = report.verdicts.len();
        let renumber = |verdict: Verdict| Verdict { parent: verdict.parent.map(|at| first + at), ..verdict };
        report.verdicts.extend(self.verdicts.into_iter().map(renumber));
        report.snapshots.extend(self.snapshots);
        for (at, cost) in self.costs {
            let total = &mut report.costs[at];
            total.time += cost.time;
            total.changed += cost.changed;
            total.growth += cost.growth;
        }
        self.error.map_or(Ok(()), Err)
    }
}

/// A state that a pass can go back to.
pub(crate) struct Checkpoint {
    budget: usize,
    remarks: usize,
    improved: BTreeMap<LoopId, ImprovedLoop>,
    ledger: Ledger,
}

/// One pass at work on one function.
pub(crate) struct Context<'a> {
    pub func: &'a mut Function,
    pub globals: &'a Globals,
    pub options: &'a Options,
    pub target: Target,
    pub level: Level,
    /// The options of this pass.
    pub args: &'a Args,
    /// The function's exception routine, which inlining may give it.
    pub personality: Option<Payload>,
    pub pending_scopes: &'a mut PendingScopes,
    /// How many instructions loop passes may still add.
    pub(super) budget: usize,
    pass: &'static str,
    shared: &'a Shared<'a>,
    journal: &'a mut Journal,
    graphs: Option<Rc<Graphs>>,
    pub(super) findings: Option<Findings>,
    pub(super) ledger: Ledger,
    /// Whether a loop pass has asked for the form, and another is still to come in this stage.
    keeps_form: bool,
    /// The revisions of the graph when loops were last simplified, and of the function when they were closed.
    simplified_at: Option<u64>,
    closed_at: Option<u64>,
    /// How far this pass has raised the revision merely by putting loops into form.
    form_edits: u64,
}

impl Shared<'_> {
    /// Runs these entries of the pipeline on one function. In a bottom-up stage, returns what its callers
    /// may now assume of it.
    pub fn run(&self, unit: &mut Unit, stage: Range<usize>) -> Option<Callable> {
        let Unit { func, journal, pending_scopes, .. } = unit;
        if self.globals.traits(func).contains(Traits::NO_OPTIMIZE) {
            if stage.start == 0 && self.options.remarks {
                let is_skipped = self.options.skip_functions.contains(func.name());
                journal.verdicts = verdicts::on_skipped(func, self.globals, is_skipped);
            }
            return None;
        }
        if stage.start == 0 {
            sources::name_loops(func);
        }
        let symbol = func.symbol();
        let first = &self.pipeline.entries[stage.start];
        let gives_verdicts = self.options.remarks && first.pass.kind.is_on_loops();
        let ledger = if gives_verdicts { Ledger::open(func, self.globals) } else { Ledger::default() };
        let target = self.options.function_targets.get(func.name()).unwrap_or(&self.options.target);
        let mut cx = Context {
            target: self.pipeline.costed_for(*target),
            budget: match self.pipeline.level {
                Level::O0 | Level::O1 => 100 + func.size() / 4,
                Level::O2 => 1000 + func.size(),
                Level::O3 => 6000 + 4 * func.size(),
            },
            func,
            globals: self.globals,
            options: self.options,
            level: self.pipeline.level,
            args: &first.args,
            personality: self.globals[symbol].callable().and_then(|callable| callable.personality),
            pass: first.pass.name,
            shared: self,
            journal,
            pending_scopes,
            graphs: None,
            findings: None,
            ledger,
            keeps_form: false,
            simplified_at: None,
            closed_at: None,
            form_edits: 0,
        };
        let budget = cx.budget;
        let last_loop_pass = stage.clone().rfind(|&at| self.pipeline.entries[at].pass.kind.is_on_loops());
        for at in stage {
            cx.keeps_form = cx.closed_at.is_some() && Some(at) < last_loop_pass;
            if cx.journal.error.is_none() {
                cx.run(at, &self.pipeline.entries[at]);
            }
            let has_failed =
                |pass| !cx.journal.improved.values().any(|improved| improved.passes.contains(&pass));
            if self.options.decisive_pass == Some(cx.pass) && has_failed(cx.pass) {
                break;
            }
        }
        // Only a pass that has copied a loop can have left a test open.
        if cx.budget < budget {
            version::close_tests(cx.func);
        }
        // A function that a pass has broken cannot be analysed.
        if gives_verdicts && cx.journal.error.is_none() {
            cx.journal.verdicts = std::mem::take(&mut cx.ledger).close(cx.func, self.globals);
        }
        if !first.pass.kind.is_bottom_up() {
            return None;
        }
        let mut callable = self.globals[symbol].callable()?.clone();
        callable.personality = cx.personality;
        infer_effects(cx.func, self.globals).refine(&mut callable);
        Some(callable)
    }
}

impl<'a> Context<'a> {
    fn run(&mut self, at: usize, Entry { pass, args }: &'a Entry) {
        (self.pass, self.args) = (pass.name, args);
        let (revision, size) = (self.func.revision(), self.func.size());
        let started = self.options.time_passes.then(Instant::now);
        let entries = &self.shared.pipeline.entries;
        let is_same = |&other: &usize| entries[other].pass.name == pass.name && entries[other].args == *args;
        let calls_a_body = pass.kind.is_bottom_up() && self.shared.calls.calls_a_body(self.func.symbol());
        let wanted = match pass.kind {
            kind if !kind.is_bottom_up() && self.journal.settled.iter().any(is_same) => false,
            Kind::Loop => !self.journal.is_acyclic && !self.graphs().loops.is_empty(),
            Kind::Calls if !calls_a_body => false,
            _ => self.step(self.func.entry()),
        };
        self.form_edits = 0;
        if wanted {
            (pass.run)(self);
        }
        // The form does not count, or clean-up and loop passes would undo and redo it in turn for nothing.
        let changed = self.func.revision() != revision + self.form_edits;
        // In a bottom-up stage, what is known of the callees has changed.
        if changed || calls_a_body {
            self.journal.settled.clear();
        }
        self.journal.is_acyclic &= !(changed && calls_a_body);
        if wanted && (!changed || pass.kind.is_on_functions()) {
            self.journal.settled.push(at);
        }
        if let Some(started) = started {
            let growth = self.func.size() as isize - size as isize;
            // The form is all that `loop-simplify` and `lcssa` change.
            let changed = changed || pass.kind.is_on_functions() && self.func.revision() != revision;
            let cost = PassCost { pass: pass.name, time: started.elapsed(), changed: changed.into(), growth };
            self.journal.costs.push((at, cost));
        }
        if self.func.revision() != revision {
            self.verify();
        }
        if self.options.snapshot_after.as_deref() == Some(pass.name) {
            self.journal.snapshots.push(self.func.clone());
        }
    }

    /// Under `verify_each`, records an error if the function is broken. Returns whether to go on.
    pub(super) fn verify(&mut self) -> bool {
        if self.options.verify_each && self.journal.error.is_none() {
            self.journal.error =
                verify(self.func).err().map(|error| Error::Broken { pass: self.pass, source: error.into() });
        }
        self.journal.error.is_none()
    }

    /// Counts one step of a bisection, and says whether it may be taken.
    pub(super) fn step(&self, header: Block) -> bool {
        let Some(limit) = self.options.bisect_limit else { return true };
        let mut last = self.shared.last_step.lock().unwrap_or_else(PoisonError::into_inner);
        let number = last.as_ref().map_or(1, |step| step.number + 1);
        if number <= limit {
            let (function, header) = (self.func.name().to_owned(), self.func.block_label(header));
            *last = Some(Step { number, pass: self.pass, function, header });
        }
        number <= limit
    }

    /// Records that the pass improves the loop at `header`.
    pub(super) fn count_improvement(&mut self, header: Block) {
        // A cycle that the input enters at several blocks can become a loop, which has no name yet.
        let function = self.func.symbol();
        let name = *self.func.loop_hints_mut(header).source.get_or_insert(LoopId { function, header });
        let source = self.ledger.source(self.func, header).unwrap_or(name);
        let fresh = || ImprovedLoop { function: self.func.name().to_owned(), source, passes: Vec::new() };
        let passes = &mut self.journal.improved.entry(source).or_insert_with(fresh).passes;
        if !passes.contains(&self.pass) {
            passes.push(self.pass);
        }
    }

    /// Says what the pass did about the whole function.
    pub fn remark(&mut self, outcome: Outcome, reason: impl Display) {
        if self.options.remarks {
            let entry = self.func.entry();
            let remark =
                self.new_remark(entry, sources::loop_position(self.func, entry, &[]), outcome, reason);
            self.journal.remarks.push(remark);
        }
    }

    /// Says what the pass did about `inst`. Call it before changing the instruction.
    pub fn remark_on(&mut self, inst: Inst, outcome: Outcome, reason: impl Display) {
        if self.options.remarks {
            let at = Position::of(self.func, inst);
            let mut remark = self.new_remark(self.func.block_of(inst), at, outcome, reason);
            if outcome == Outcome::Missed {
                remark.culprits = sources::culprits(self.func, vec![inst]);
            }
            self.journal.remarks.push(remark);
        }
    }

    /// Says what the pass is about to do to the loop of these blocks, the header first.
    pub(super) fn remark_on_change(&mut self, body: &[Block], plan: &impl Plan) {
        let mut remark = self.new_loop_remark(body, Outcome::Applied, plan.summary());
        if let Some(Caveat { text, insts }) = plan.caveat(self.func) {
            remark.reason.extend([", ", text]);
            remark.culprits = sources::culprits(self.func, insts);
        }
        self.ledger.enter(self.func, body[0], &remark, Some(plan.impact()));
        self.journal.remarks.push(remark);
    }

    /// Says why the pass leaves the loop of these blocks alone.
    pub(super) fn remark_on_miss(
        &mut self,
        body: &[Block],
        reason: impl Display,
        Assessment { miss, advice, wording }: Assessment,
        culprits: Vec<Culprit>,
    ) {
        if self.options.remarks {
            let remark =
                self.new_loop_remark(body, Outcome::Missed, wording.unwrap_or_else(|| reason.to_string()));
            let miss = if remark.role.intersects(COLD_ROLES) { Miss::Inapplicable } else { miss };
            let remark = Remark { miss: Some(miss), advice, culprits, ..remark };
            self.ledger.enter(self.func, body[0], &remark, None);
            self.journal.remarks.push(remark);
        }
    }

    fn new_loop_remark(&self, body: &[Block], outcome: Outcome, reason: String) -> Remark {
        let header = body[0];
        Remark {
            source: self.ledger.source(self.func, header),
            role: self.func.loop_hints(header).role,
            ..self.new_remark(header, sources::loop_position(self.func, header, body), outcome, reason)
        }
    }

    fn new_remark(&self, block: Block, at: Position, outcome: Outcome, reason: impl Display) -> Remark {
        Remark {
            pass: self.pass,
            function: self.func.name().to_owned(),
            header: self.func.block_label(block),
            outcome,
            reason: reason.to_string(),
            location: at.location,
            inlined_at: at.inlined_at,
            source: None,
            role: LoopRole::empty(),
            culprits: Vec::new(),
            miss: (outcome == Outcome::Missed).then_some(Miss::Declined),
            advice: None,
        }
    }

    /// The dominators and loops of the function as it is now, once its unreachable blocks are gone.
    pub fn graphs(&mut self) -> Rc<Graphs> {
        if let Some(graphs) = self.known_graphs() {
            return graphs;
        }
        let mut graphs = Graphs::new(self.func);
        prune::remove_blocks_unless(self.func, |block| graphs.dom.is_reachable(block));
        graphs.revision = self.func.graph_revision();
        Rc::clone(self.graphs.insert(Rc::new(graphs)))
    }

    /// The dominators and loops, if they are at hand without any work.
    pub fn known_graphs(&self) -> Option<Rc<Graphs>> {
        self.graphs.clone().filter(|graphs| graphs.revision == self.func.graph_revision())
    }

    /// The loops whose exit blocks and exit parameters a later pass would only have to put back.
    pub fn loops_to_keep_in_form(&mut self) -> Option<Rc<Graphs>> {
        self.keeps_form.then(|| self.graphs())
    }

    /// What the pass has done so far, apart from the function itself.
    pub fn checkpoint(&self) -> Checkpoint {
        let (remarks, improved) = (self.journal.remarks.len(), self.journal.improved.clone());
        Checkpoint { budget: self.budget, remarks, improved, ledger: self.ledger.clone() }
    }

    /// Takes back all that was done since `checkpoint`, when the function was `func`.
    pub fn restore(&mut self, checkpoint: Checkpoint, func: Function) {
        *self.func = func;
        self.journal.remarks.truncate(checkpoint.remarks);
        (self.budget, self.journal.improved, self.ledger) =
            (checkpoint.budget, checkpoint.improved, checkpoint.ledger);
        // Revisions will come again, for other contents.
        (self.graphs, self.findings, self.simplified_at, self.closed_at) = (None, None, None, None);
        self.form_edits = 0;
    }

    /// Spares later loop passes the search for loops.
    pub fn note_acyclic(&mut self) {
        self.journal.is_acyclic = true;
    }

    /// Gives each loop a preheader, one back edge and exits of its own, where no indirect jump prevents it.
    pub fn simplify_loops(&mut self) {
        if self.simplified_at != Some(self.func.graph_revision()) {
            let graphs = self.graphs();
            self.edit_form(|func| form::simplify_loops(func, &graphs.loops));
            self.simplified_at = Some(self.func.graph_revision());
        }
    }

    /// Simplifies the loops, and lets values leave them only as arguments of exit edges.
    pub fn close_loops(&mut self) {
        if self.closed_at != Some(self.func.revision()) {
            self.simplify_loops();
            let graphs = self.graphs();
            self.edit_form(|func| form::close_loops(func, &graphs.dom, &graphs.loops));
            self.closed_at = Some(self.func.revision());
        }
    }

    fn edit_form(&mut self, edit: impl FnOnce(&mut Function)) {
        let before = self.func.revision();
        edit(self.func);
        self.form_edits += self.func.revision() - before;
    }

    /// Whether the module has a body for `symbol`.
    pub fn is_defined(&self, symbol: Symbol) -> bool {
        self.shared.calls.body(symbol).is_some()
    }

    /// Whether any body of the module has an `invariant` load.
    pub fn has_invariant_load(&self) -> bool {
        self.shared.calls.has_invariant_load
    }

    /// Whether the function may come to call itself through the bodies of the module.
    pub fn may_recur(&self) -> bool {
        self.shared.calls.body(self.func.symbol()).is_some_and(|at| self.shared.calls.may_recur(at))
    }

    /// The body of a function that is not being edited now, and whether this is the only reference to it.
    pub fn callee(&self, symbol: Symbol) -> Option<(&'a Function, bool)> {
        let at = self.shared.calls.body(symbol)?;
        Some((&self.shared.units[at].as_ref()?.func, self.shared.calls.has_single_use(at)))
    }
}
