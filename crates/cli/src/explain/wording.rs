//! The sentences that sum up a loop.

use loopwright_transforms::Verdict;

use super::facts::{Checks, Point, SourceLoop, Status};

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a`, `a and b`, or `a, b and c`.
fn listed(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// The text of an obstacle that keeps this many checks in the loop, or none.
pub fn obstacle(point: &Point, checks: usize) -> String {
    let subject = match checks {
        0 => String::new(),
        1 => "a check stays, because ".to_owned(),
        _ => format!("{checks} checks stay, each because "),
    };
    let stops =
        if point.passes.is_empty() { String::new() } else { format!(" (stops {})", listed(&point.passes)) };
    format!("{subject}{}{stops}", point.reason)
}

/// What a loop's verdict must know of the world around it.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// The line of a loop around it that was changed.
    pub changed_outer: Option<u32>,
    /// The line of a loop inside it whose obstacles are its own too, and are told only there.
    pub blocked_inner: Option<u32>,
    /// Whether its function goes to LLVM as it came.
    pub is_restored: bool,
}

/// Gives `lp` its status and its verdict.
pub fn conclude(lp: &mut SourceLoop, verdict: &Verdict, surroundings: Surroundings) {
    let Surroundings { changed_outer, blocked_inner, is_restored } = surroundings;
    if is_restored && !(lp.changes.is_empty() && lp.routine_changes.is_empty() && lp.checks.removed == 0) {
        (lp.changes, lp.routine_changes) = Default::default();
        if lp.obstacles.is_empty() && blocked_inner.is_none() {
            lp.verdict =
                "it is left to LLVM, which has passes of its own for all that would be done here".to_owned();
            return;
        }
    }
    let has_gained = !lp.changes.is_empty() || lp.checks.removed > 0 && !is_restored;
    let texts =
        |points: &[Point]| points.iter().map(|point| point.text.clone()).collect::<Vec<_>>().join("; ");
    let status = if has_gained { Status::PartlyImproved } else { Status::Blocked };
    (lp.status, lp.verdict) = if let Some(first) = lp.obstacles.first() {
        (
            status,
            if lp.checks.staying > 0 { on_staying_checks(lp.checks, verdict) } else { first.text.clone() },
        )
    } else if let Some(line) = blocked_inner {
        (status, format!("the same stands in its way as in the loop inside it, at line {line}"))
    } else if lp.checks.removed > 0 {
        let checks = match lp.checks.removed {
            1 => "its check leaves".to_owned(),
            2 => "both checks leave".to_owned(),
            count => format!("all {count} checks leave"),
        };
        (Status::Improved, format!("{checks} the loop"))
    } else if has_gained {
        (Status::Improved, texts(&lp.changes))
    } else if let Some(line) = changed_outer.filter(|_| !is_restored) {
        if verdict.is_removed() || verdict.copies.iter().any(|role| !role.is_empty()) {
            (Status::Improved, format!("it is changed as a part of the loop at line {line}"))
        } else {
            let status = if lp.routine_changes.is_empty() { Status::Unchanged } else { Status::Tidied };
            (status, format!("no pass changes it by itself, but see the loop around it, at line {line}"))
        }
    } else if verdict.is_removed() {
        (Status::Improved, "no loop is left of it".to_owned())
    } else if !lp.routine_changes.is_empty() {
        (Status::Tidied, texts(&lp.routine_changes[..1]))
    } else {
        (Status::Unchanged, "nothing stands in the way, and no pass finds a gain".to_owned())
    };
}

fn on_staying_checks(Checks { removed, staying }: Checks, verdict: &Verdict) -> String {
    let reason = &verdict.staying_checks[0].reason;
    let stay = match staying {
        1 => "stays, because",
        _ if verdict.staying_checks.iter().all(|check| check.reason == *reason) => "stay, each because",
        _ => "stay, the first because",
    };
    let leave = if removed == 1 { "leaves" } else { "leave" };
    match removed {
        0 if staying == 1 => format!("a check {stay} {reason}"),
        0 => format!("{staying} checks {stay} {reason}"),
        _ => format!("{removed} of {} checks {leave} the loop; {staying} {stay} {reason}", removed + staying),
    }
}
