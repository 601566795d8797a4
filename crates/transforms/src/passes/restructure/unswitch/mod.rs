//! Unswitching: test a loop-invariant condition once, ahead of the loop.
//!
//! An invariant exit that the first iteration reaches before any side effect simply moves (`trivial`). For
//! any other invariant test the loop is copied for each outcome (`cloning`). Either way each loop that
//! remains is simplified by what it now knows.

mod cloning;
mod conditions;
mod trivial;

use crate::driver::{self, Assessment, LoopView, Refusal};
use crate::tools::body::{LoopBody, Obstacle};
use loopwright_ir::{Function, Inst};
use loopwright_loops::Loop;

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
    #[error("the loop tests nothing that is invariant")]
    NoInvariantCondition,
    #[error("no invariant exit comes before the loop's side effects, and copying the loop is turned off")]
    NotTrivial,
    #[error("the copies would add {0} to the code's size, over the limit of {1}")]
    TooLarge(usize, usize),
}

impl Refusal for Reason {
    fn culprits(&self, view: &LoopView<'_>, lp: Loop) -> Vec<Inst> {
        match *self {
            Self::Obstacle(obstacle) => obstacle.culprits(view, lp),
            _ => Vec::new(),
        }
    }

    fn assess(&self, view: &LoopView<'_>, lp: Loop) -> Assessment {
        match self {
            Self::Obstacle(obstacle) => obstacle.assess(view, lp),
            Self::TooLarge(..) => Assessment::DECLINED,
            Self::NoInvariantCondition | Self::NotTrivial => Assessment::INAPPLICABLE,
        }
    }
}

pub struct Plan {
    body: LoopBody,
    kind: Kind,
}

enum Kind {
    Trivial(Vec<trivial::Exit>),
    Cloning(cloning::Split),
}

impl driver::Plan for Plan {
    fn summary(&self) -> String {
        match &self.kind {
            Kind::Trivial(exits) if exits.len() == 1 => {
                "moved an invariant exit ahead of the loop".to_owned()
            }
            Kind::Trivial(exits) => format!("moved {} invariant exits ahead of the loop", exits.len()),
            Kind::Cloning(split) => split.summary(),
        }
    }

    fn growth(&self) -> usize {
        match &self.kind {
            Kind::Trivial(_) => 0,
            Kind::Cloning(split) => split.growth,
        }
    }
}

pub fn plan(view: &LoopView<'_>, lp: Loop) -> Result<Plan, Reason> {
    let body = LoopBody::new(view, lp)?;
    let exits = trivial::find(view, &body);
    let kind = if !exits.is_empty() {
        Kind::Trivial(exits)
    } else if view.args.flag("nontrivial") == Some(false) {
        return Err(Reason::NotTrivial);
    } else {
        Kind::Cloning(cloning::choose(view, lp, &body)?)
    };
    Ok(Plan { body, kind })
}

pub fn apply(func: &mut Function, Plan { body, kind }: Plan) {
    match kind {
        Kind::Trivial(exits) => trivial::apply(func, &body, &exits),
        Kind::Cloning(split) => cloning::apply(func, &body, &split),
    }
}
