//! The first phase: chooses how a nest is prepared, if at all.

use super::polls::Detached;
use super::reroll::Rerolled;
use super::warm_up::WarmUp;
use super::{Debt, Debts, Failures, Reason, is_unforeseeable, meets_debt};
use crate::Level;
use crate::driver::{self, LoopView};
use crate::tools::body::LoopBody;
use crate::tools::version::Fallback;
use loopwright_ir::{Block, Disabled, Function};
use loopwright_loops::Loop;
use rustc_hash::FxHashSet;

pub struct Plan {
    body: LoopBody,
    warm_up: Option<WarmUp>,
    edit: Option<Edit>,
}

enum Edit {
    Detach(Detached),
    /// With the original, if the nest has been detached before.
    Reroll(Rerolled, Option<Fallback>),
}

impl Plan {
    pub fn header(&self) -> Block {
        self.body.header()
    }
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        let warm_up =
            self.warm_up.as_ref().map(|_| "ran a copy until the lengths have been loaded once".to_owned());
        let edit = self.edit.as_ref().map(|edit| match edit {
            Edit::Detach(_) => "left interrupts and the end of fuel to the original".to_owned(),
            Edit::Reroll(rerolled, _) => rerolled.summary(),
        });
        warm_up.into_iter().chain(edit).collect::<Vec<_>>().join(", and ")
    }

    fn growth(&self) -> usize {
        let copies = matches!(self.edit, Some(Edit::Detach(_) | Edit::Reroll(_, None)));
        self.body.size * (usize::from(self.warm_up.is_some()) + usize::from(copies))
    }

    fn is_improvement(&self) -> bool {
        false
    }
}

/// The body of `lp`, if a fast copy of it is allowed and affordable.
pub fn copyable(view: &LoopView<'_>, lp: Loop) -> Result<LoopBody, Reason> {
    let body = LoopBody::duplicable(view, lp, Disabled::RCE)?;
    body.check_worth_growing(view)?;
    let limit = if view.level >= Level::O3 { 800 } else { 250 };
    if body.cost > limit && !view.force { Err(Reason::TooLarge) } else { Ok(body) }
}

pub fn plan(view: &LoopView<'_>, lp: Loop, debts: &Debts, failed: &Failures) -> Result<Plan, Reason> {
    if let Some(&reason) = failed.get(&view.loops.header(lp)) {
        return Err(reason);
    }
    let is_for_us = |_: &LoopBody| !meets_debt(view, lp, debts) && !view.loops.has_irreducible_cycle(lp);
    let body = copyable(view, lp).ok().filter(is_for_us).ok_or(Reason::NothingToDo)?;
    let edit = match Detached::plan(view, lp, &body) {
        Some(detached) => Some(Edit::Detach(detached)),
        None if body.insts(view.func).any(|inst| is_unforeseeable(view.func, inst)) => {
            return Err(Reason::NothingToDo);
        }
        None => {
            Rerolled::plan(view, lp, &body, &Debt::default()).map(|rerolled| Edit::Reroll(rerolled, None))
        }
    };
    let warm_up = match &edit {
        Some(Edit::Reroll(..)) => None,
        Some(Edit::Detach(detached)) => WarmUp::plan(view, lp, &body, &detached.skipped),
        None => WarmUp::plan(view, lp, &body, &FxHashSet::default()),
    };
    if edit.is_none() && warm_up.is_none() {
        Err(Reason::NothingToDo)
    } else {
        Ok(Plan { body, warm_up, edit })
    }
}

/// Only once a nest has lost its detours is an unrolled loop in it one block, and can be rolled up.
pub fn plan_after_detours(view: &LoopView<'_>, lp: Loop, debts: &Debts) -> Result<Plan, Reason> {
    let debt = debts.get(&view.loops.header(lp)).filter(|debt| debt.may_reroll).ok_or(Reason::NothingToDo)?;
    let body = LoopBody::new(view, lp)?;
    let fallback = Some(Fallback::find(view, lp, &body)).filter(|fallback| fallback.exists());
    let rerolled = fallback.and_then(|_| Rerolled::plan(view, lp, &body, debt));
    Ok(Plan { body, warm_up: None, edit: Some(Edit::Reroll(rerolled.ok_or(Reason::NothingToDo)?, fallback)) })
}

pub fn apply(func: &mut Function, Plan { body, warm_up, edit }: Plan, debt: &mut Debt) {
    debt.readable.extend(warm_up.into_iter().flat_map(|warm_up| warm_up.apply(func, &body)));
    debt.is_edited |= edit.is_some();
    match edit {
        Some(Edit::Detach(detached)) => detached.apply(func, &body, debt),
        Some(Edit::Reroll(rerolled, earlier)) => rerolled.apply(func, &body, earlier, debt),
        None => {}
    }
}
