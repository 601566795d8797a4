//! `--before-llvm`: only what LLVM would not do by itself is worth a change to a function.
//!
//! A function that we rewrite has our inlining and our shape of its loops, which can cost size and spoil
//! LLVM's own work. So the pipeline runs on all functions, and those without a gain are put back.

use std::collections::HashSet;

use loopwright_transforms::{ImprovedLoop, Miss, Outcome, Remark, Report};

use crate::args::Optimization;
use crate::document::Document;

/// The passes of which LLVM's pipeline has its own kind.
const LLVM_HAS: [&str; 8] =
    ["rotate", "licm", "unswitch", "peel", "unroll", "indvars", "loop-delete", "idioms"];

const RESTORED: &str = "the function is left as it came, because LLVM does all of this by itself";

impl Optimization {
    /// Passes that the user has named, such as `harden`, or has forced are wanted whatever they gain.
    pub fn restores(&self) -> bool {
        self.before_llvm && self.passes.is_none() && !self.force
    }

    /// The loops that are better for our work.
    pub fn gains<'r>(&self, report: &'r Report) -> impl Iterator<Item = &'r ImprovedLoop> {
        let counts_all = !self.restores();
        report
            .improved
            .iter()
            .filter(move |lp| counts_all || lp.passes.iter().any(|pass| !LLVM_HAS.contains(pass)))
    }

    fn gainers<'r>(&self, report: &'r Report) -> HashSet<&'r str> {
        self.gains(report).map(|lp| lp.function.as_str()).collect()
    }

    /// Says of a function's name whether it will be put back.
    pub fn restored_functions(&self, report: &Report) -> impl Fn(&str) -> bool {
        let gainers = self.restores().then(|| self.gainers(report));
        move |name| gainers.as_ref().is_some_and(|gainers| !gainers.contains(name))
    }

    /// Puts the functions without a gain back. After this, the document is only fit to be written.
    pub fn undo_needless_work(&self, document: &mut Document<'_>, report: &Report) {
        if self.restores() {
            let gainers = self.gainers(report);
            document.restore_all_but(|name| gainers.contains(name));
        }
    }

    /// Ends the remarks on each function that will be put back with one that says so.
    pub fn remark_on_needless_work(&self, report: &mut Report) {
        if !self.restores() {
            return;
        }
        let (gainers, mut remarks) = (self.gainers(report), Vec::new());
        for group in report.remarks.chunk_by(|a, b| a.function == b.function) {
            remarks.extend_from_slice(group);
            let last_change = group.iter().rfind(|remark| remark.outcome == Outcome::Applied);
            if let Some(last) = last_change.filter(|last| !gainers.contains(last.function.as_str())) {
                let mut remark: Remark = last.clone();
                (remark.pass, remark.outcome, remark.reason) =
                    ("write", Outcome::Missed, RESTORED.to_owned());
                remark.miss = Some(Miss::Declined);
                remarks.push(remark);
            }
        }
        report.remarks = remarks;
    }
}
