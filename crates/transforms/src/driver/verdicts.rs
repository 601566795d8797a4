//! Sums up what a stage of loop passes did to each loop.
//!
//! Remarks tell a story in which later events overtake earlier ones: a pass that fails on a nest may succeed on
//! its inner loop, and a loop that one pass refuses may be deleted by the next. A verdict holds only what is true
//! at the end, of the copies that do the work.
//!
//! Inlining can put one loop of the input into a function twice, with different outcomes. So for the length of
//! the stage each loop gets a name of its own, which its copies inherit.

use super::analyses::Findings;
use super::{Graphs, LoopView, sources};
use crate::passes::checks::cause;
use crate::pipeline::Args;
use crate::tools::{form, prune};
use crate::{Culprit, Finding, Level, Miss, Position, Remark, Target, Verdict};
use loopwright_ir::{Block, Disabled, Function, Globals, LoopId, LoopRole};
use loopwright_loops::Loop;
use loopwright_scev::Scev;
use rustc_hash::{FxHashMap, FxHashSet};

/// The roles of the copies that seldom run.
pub(crate) const COLD_ROLES: LoopRole = LoopRole::ORIGINAL.union(LoopRole::REMAINDER);

/// What a change means for the verdict on its loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Impact {
    /// It only prepares the loop for other passes.
    Preparation,
    /// It is a gain that any optimizer makes, and is mentioned only briefly.
    Routine,
    Major,
    /// It leaves no loop.
    Removal,
}

/// The loops of one function, and what has happened to them in this stage. It is empty unless remarks are wanted.
#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// Each after the loop around it.
    accounts: Vec<Account>,
    by_name: FxHashMap<LoopId, usize>,
}

#[derive(Clone)]
struct Account {
    verdict: Verdict,
    /// What was turned off for the loop before any loop pass ran.
    disabled: Disabled,
    /// Its own checks at the start.
    checks: FxHashSet<Position>,
    /// For each remark of the history.
    impacts: Vec<Option<Impact>>,
}

impl Ledger {
    /// Takes stock of the loops of `func`, and renames them.
    pub(super) fn open(func: &mut Function, globals: &Globals) -> Self {
        let mut ledger = Self::default();
        let function = func.symbol();
        let name = |header| LoopId { function, header };
        let mut headers = Vec::new();
        inspect(func, globals, |view| {
            for lp in view.loops.loops() {
                let (header, func) = (view.loops.header(lp), view.func);
                let hints = func.loop_hints(header);
                let parent =
                    view.loops.parent(lp).map(|parent| ledger.by_name[&name(view.loops.header(parent))]);
                let position = sources::loop_position(func, header, view.loops.blocks(lp));
                let own = own_blocks(view, lp);
                let body = own.iter().flat_map(|&block| func.insts(block));
                let verdict = Verdict {
                    body: body.map(|inst| Position::of(func, inst)).collect(),
                    ..Verdict::new(func.name(), hints.source.unwrap_or(name(header)), parent, position)
                };
                let checks = cause::checks(view, lp, &own).into_iter();
                let checks = checks.map(|site| Position::of(func, site.inst)).collect();
                ledger.by_name.insert(name(header), ledger.accounts.len());
                ledger.accounts.push(Account {
                    verdict,
                    disabled: hints.disabled,
                    checks,
                    impacts: Vec::new(),
                });
                headers.push(header);
            }
        });
        headers.into_iter().for_each(|header| func.loop_hints_mut(header).source = Some(name(header)));
        ledger
    }

    fn index(&self, func: &Function, header: Block) -> Option<usize> {
        self.by_name.get(&func.loop_hints(header).source?).copied()
    }

    /// The loop of the input that the loop at `header` came from.
    pub(super) fn source(&self, func: &Function, header: Block) -> Option<LoopId> {
        let account = self.index(func, header).map(|at| &self.accounts[at]);
        account.map(|account| account.verdict.source).or(func.loop_hints(header).source)
    }

    /// Whether a pass has turned something off for the loop at `header`, as it does once its own work is done.
    pub fn is_closed_by_pass(&self, func: &Function, header: Block) -> bool {
        self.index(func, header)
            .is_some_and(|at| self.accounts[at].disabled != func.loop_hints(header).disabled)
    }

    pub(super) fn enter(&mut self, func: &Function, header: Block, remark: &Remark, impact: Option<Impact>) {
        if let Some(at) = self.index(func, header) {
            self.accounts[at].verdict.history.push(remark.clone());
            self.accounts[at].impacts.push(impact);
        }
    }

    /// Judges the loops as they are now, and gives them their names back.
    pub(super) fn close(mut self, func: &mut Function, globals: &Globals) -> Vec<Verdict> {
        if self.accounts.is_empty() {
            return Vec::new();
        }
        inspect(func, globals, |view| {
            let copies =
                view.loops.loops().filter_map(|lp| Some((lp, self.index(view.func, view.loops.header(lp))?)));
            let copies: Vec<(Loop, usize)> = copies.collect();
            let role = |lp: Loop| view.func.loop_hints(view.loops.header(lp)).role;
            copies.iter().for_each(|&(lp, at)| self.accounts[at].verdict.copies.push(role(lp)));
            self.pass_checks_outward();
            for (lp, at) in copies.into_iter().filter(|&(lp, _)| !role(lp).intersects(COLD_ROLES)) {
                self.accounts[at].find_staying_checks(view, lp);
            }
        });
        for block in (0..func.block_bound()).map(Block::new) {
            func.loop_hints_mut(block).source = self.source(func, block);
        }
        self.accounts.into_iter().map(Account::settle).collect()
    }

    /// The checks of a loop that is gone, as by unrolling, now belong to the loop around it.
    fn pass_checks_outward(&mut self) {
        for at in (0..self.accounts.len()).rev() {
            let account = &mut self.accounts[at];
            if let Some(parent) = account.verdict.parent.filter(|_| account.verdict.is_removed()) {
                let checks = std::mem::take(&mut account.checks);
                self.accounts[parent].checks.extend(checks);
            }
        }
    }
}

impl Account {
    /// A check that has come from an inner loop is not listed, since it has left the loop that matters.
    fn find_staying_checks(&mut self, view: &LoopView<'_>, lp: Loop) {
        for site in cause::checks(view, lp, &own_blocks(view, lp)) {
            if self.checks.remove(&Position::of(view.func, site.inst)) {
                let is_examined = self.verdict.staying_checks.len() < cause::MAX_CHECKS;
                let ((reason, advice), insts) = match is_examined.then(|| cause::find(view, lp, &site)) {
                    Some(Some(cause)) => {
                        ((cause.to_string(), cause.advice()), cause.culprits(view, lp, site.inst))
                    }
                    Some(None) => (cause::last_refusal(&self.verdict.history), vec![site.inst]),
                    None => (
                        ("of a cause that was not sought, among so many checks".to_owned(), None),
                        vec![site.inst],
                    ),
                };
                let culprits = sources::culprits(view.func, insts);
                self.verdict.staying_checks.push(Finding { passes: Vec::new(), reason, advice, culprits });
            }
        }
    }

    fn settle(self) -> Verdict {
        let Self { mut verdict, checks, impacts, .. } = self;
        verdict.removed_checks = checks.len();
        let history = std::mem::take(&mut verdict.history);
        let events: Vec<_> =
            history.iter().zip(impacts).filter(|(remark, _)| !remark.role.intersects(COLD_ROLES)).collect();
        let is_removed = verdict.is_removed();
        let last_words: FxHashMap<&str, usize> =
            events.iter().enumerate().map(|(at, (remark, _))| (remark.pass, at)).collect();
        for (at, &(remark, impact)) in events.iter().enumerate() {
            // What is true of checks has been found afresh.
            let stands =
                last_words[remark.pass] == at && !is_removed && !cause::REMOVERS.contains(&remark.pass);
            let mut finding = Finding::of(remark);
            let list = match (impact, remark.miss) {
                (Some(Impact::Removal), _) if !is_removed => {
                    finding.reason.insert_str(0, "in one copy, ");
                    &mut verdict.routine_changes
                }
                (Some(Impact::Major | Impact::Removal), _) => &mut verdict.changes,
                (Some(Impact::Routine), _) => &mut verdict.routine_changes,
                (_, Some(Miss::Declined)) if stands => &mut verdict.declined,
                (_, Some(Miss::Blocked)) if stands => {
                    // What keeps a check in the loop is told with that check.
                    match verdict.staying_checks.iter_mut().find(|check| check.shares_culprit(&finding)) {
                        Some(check) => {
                            check.absorb(finding);
                            continue;
                        }
                        None => &mut verdict.obstacles,
                    }
                }
                _ => continue,
            };
            match list.iter_mut().find(|known| known.covers(&finding)) {
                Some(known) => known.absorb(finding),
                None => list.push(finding),
            }
        }
        Verdict { history, ..verdict }
    }
}

impl Finding {
    fn of(remark: &Remark) -> Self {
        let Remark { pass, reason, advice, culprits, .. } = remark.clone();
        Self { passes: vec![pass], reason, advice, culprits }
    }

    fn absorb(&mut self, other: Self) {
        self.passes
            .extend(other.passes.into_iter().filter(|pass| !self.passes.contains(pass)).collect::<Vec<_>>());
    }

    /// Whether `other` would tell a reader nothing new: it has the same words, or blames the same instruction first.
    fn covers(&self, other: &Self) -> bool {
        self.reason == other.reason || other.culprits.first().is_some_and(|first| self.blames(first))
    }

    /// The first two culprits are the ones that a reason speaks of, such as a load and a store.
    fn shares_culprit(&self, other: &Self) -> bool {
        other.culprits.iter().take(2).any(|culprit| self.blames(culprit))
    }

    fn blames(&self, culprit: &Culprit) -> bool {
        self.culprits.iter().any(|known| known.position == culprit.position)
    }
}

/// The verdicts on the loops of a function that is not to be optimized.
pub(super) fn on_skipped(func: &Function, globals: &Globals, is_by_option: bool) -> Vec<Verdict> {
    let (reason, advice) = if is_by_option {
        ("the options leave the function out", None)
    } else {
        let advice = "clang marks every function so at -O0; compile with `-O2 -Xclang -disable-llvm-passes`";
        ("the function is marked as not to be optimized", Some(advice))
    };
    let finding = Finding { passes: Vec::new(), reason: reason.to_owned(), advice, culprits: Vec::new() };
    let accounts = Ledger::open(&mut func.clone(), globals).accounts.into_iter();
    let judge = |account: Account| Verdict {
        copies: vec![LoopRole::empty()],
        obstacles: vec![finding.clone()],
        ..account.verdict
    };
    accounts.map(judge).collect()
}

fn own_blocks(view: &LoopView<'_>, lp: Loop) -> Vec<Block> {
    let blocks = view.loops.blocks(lp).iter().copied();
    blocks.filter(|&block| view.loops.innermost(block) == Some(lp)).collect()
}

/// Shows `look` a copy of `func` whose loops are in form. Asking for remarks must not change the code.
fn inspect(func: &Function, globals: &Globals, look: impl FnOnce(&LoopView<'_>)) {
    let graphs = Graphs::new(func);
    if graphs.loops.is_empty() {
        return;
    }
    let mut func = func.clone();
    prune::remove_blocks_unless(&mut func, |block| graphs.dom.is_reachable(block));
    form::simplify_loops(&mut func, &graphs.loops);
    let graphs = Graphs::new(&func);
    form::close_loops(&mut func, &graphs.dom, &graphs.loops);
    let (func, dom, loops) = (&func, &graphs.dom, &*graphs.loops);
    let findings = Findings::new(func, &graphs);
    look(&LoopView {
        func,
        globals,
        dom,
        loops,
        scev: &Scev::new(func, globals, dom, loops),
        aliases: findings.aliases.view(func, globals),
        bodies: &findings.bodies,
        ledger: &Ledger::default(),
        target: &Target::default(),
        level: Level::O3,
        args: &Args::default(),
        force: false,
        budget: 0,
    });
}
