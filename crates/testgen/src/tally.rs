//! Counts what the checks exercised.

use loopwright_transforms::{Outcome, Report};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// How often each pass fired and why it did not, and how many runs and claims were checked.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub(crate) programs: u64,
    pub(crate) runs: u64,
    pub(crate) inconclusive: u64,
    pub(crate) failed_early: u64,
    pub(crate) claims: BTreeMap<&'static str, u64>,
    passes: BTreeMap<&'static str, PassTally>,
}

#[derive(Clone, Debug, Default)]
struct PassTally {
    programs: u64,
    fired: u64,
    reasons: BTreeMap<(Outcome, String), u64>,
}

impl Tally {
    pub(crate) fn record(&mut self, report: &Report) {
        for pass in report.costs.iter().map(|cost| cost.pass).collect::<BTreeSet<_>>() {
            let remarks: Vec<_> = report.remarks.iter().filter(|remark| remark.pass == pass).collect();
            // Only a pass without remarks is judged by the change, since bringing loops into form is one too.
            let changed =
                remarks.is_empty() && report.costs.iter().any(|cost| cost.pass == pass && cost.changed > 0);
            let tally = self.passes.entry(pass).or_default();
            tally.programs += 1;
            tally.fired +=
                u64::from(changed || remarks.iter().any(|remark| remark.outcome == Outcome::Applied));
            for remark in remarks {
                *tally.reasons.entry((remark.outcome, generalized(&remark.reason))).or_default() += 1;
            }
        }
    }

    /// The number of programs that were checked.
    pub fn programs(&self) -> u64 {
        self.programs
    }

    /// The share of runs in which the original was undefined, too long, or depended on an arbitrary choice.
    pub fn inconclusive_share(&self) -> f64 {
        share(self.inconclusive, self.runs)
    }

    /// Each pass that ran, and the share of the programs given to it that it changed.
    pub fn fire_rates(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.passes.iter().map(|(&pass, tally)| (pass, share(tally.fired, tally.programs)))
    }
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// A reason with `_` for each word that holds a number or a name.
fn generalized(reason: &str) -> String {
    let is_particular = |word: &str| word.contains(|c: char| c.is_ascii_digit() || c == '%' || c == '@');
    reason.split(' ').map(|word| if is_particular(word) { "_" } else { word }).collect::<Vec<_>>().join(" ")
}

/// A table for people. The alternate form, `{:#}`, lists each pass's reasons too.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (pass, tally) in &self.passes {
            let percent = 100.0 * share(tally.fired, tally.programs);
            let warning = if percent < 5.0 { "  <- too seldom" } else { "" };
            writeln!(f, "{pass:<16} fired in {percent:5.1}% of {} programs{warning}", tally.programs)?;
            let mut reasons: Vec<_> = tally.reasons.iter().filter(|_| f.alternate()).collect();
            reasons.sort_by_key(|&(&(outcome, _), &count)| (outcome, std::cmp::Reverse(count)));
            for ((outcome, reason), count) in reasons {
                writeln!(f, "    {count:>8} {:<7} {reason}", outcome.name())?;
            }
        }
        self.claims.iter().try_for_each(|(claim, count)| writeln!(f, "{count:>12} checks of {claim}"))?;
        write!(
            f,
            "{} programs, {} runs: {:.1}% inconclusive, {:.1}% with a guard that failed early",
            self.programs,
            self.runs,
            100.0 * self.inconclusive_share(),
            100.0 * share(self.failed_early, self.runs),
        )
    }
}
