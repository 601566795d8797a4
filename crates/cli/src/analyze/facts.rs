//! What scalar evolution and dependence analysis say about a loop.

use std::collections::HashSet;

use loopwright_ir::text::display_value;
use loopwright_loops::Loop;
use loopwright_scev::{Kind, Scev};
use serde_json::{Value, json};

use super::Subject;
use super::dependences::{self, MAX_ACCESSES, Pair};
use crate::args::Analysis;

pub(super) struct Facts<'a> {
    subject: &'a Subject<'a>,
    wanted: &'a [Analysis],
    scev: Scev<'a>,
    /// By loop; empty unless they are wanted.
    dependences: Vec<Option<Vec<Pair>>>,
}

/// People are shown this many dependences of a loop.
const MAX_LINES: usize = 16;

/// A bound from here up says no more than the type of the counter does.
const HUGE_COUNT: u128 = 1 << 30;

/// A title and its lines.
pub type Row = (&'static str, Vec<String>);

impl<'a> Facts<'a> {
    pub(super) fn new(subject: &'a Subject<'a>, wanted: &'a [Analysis]) -> Self {
        let Subject { func, globals, dom, loops, .. } = subject;
        let scev = Scev::new(func, globals, dom, loops);
        let dependences =
            if wanted.contains(&Analysis::Deps) { dependences::by_loop(subject, &scev) } else { Vec::new() };
        Self { subject, wanted, scev, dependences }
    }

    /// The wanted facts, for people.
    pub fn rows(&self, lp: Loop) -> Vec<Row> {
        let mut rows = Vec::new();
        if self.wanted.contains(&Analysis::Scev) {
            rows.push(("back edges", self.count_lines(lp)));
            rows.push((
                "induction",
                self.inductions(lp).map(|(name, expr)| format!("{name} = {expr}")).collect(),
            ));
        }
        if let Some(pairs) = self.dependences.get(lp.index()) {
            rows.push(("dependences", dependence_lines(pairs.as_deref())));
        }
        rows.retain(|(_, lines)| !lines.is_empty());
        rows
    }

    /// Adds the wanted facts to the object of a loop.
    pub fn add_json(&self, lp: Loop, object: &mut Value) {
        let scev = &self.scev;
        if self.wanted.contains(&Analysis::Scev) {
            let count = scev.count(lp);
            object["backedge_taken"] = json!({
                "exact": count.ok().map(|count| scev.display(count).to_string()),
                "constant": count.ok().and_then(|count| scev.as_constant(count)).map(|count| count.unsigned()),
                "max": scev.max_count(lp),
                "reason": count.err().map(|reason| reason.to_string()),
            });
            let induction = |(name, expr): (String, String)| json!({ "value": bare(&name), "expr": expr });
            object["induction"] = self.inductions(lp).map(induction).collect();
        }
        if let Some(pairs) = self.dependences.get(lp.index()) {
            object["dependences"] =
                pairs.as_ref().map(|pairs| pairs.iter().map(Pair::to_json).collect::<Value>()).into();
        }
    }

    fn count_lines(&self, lp: Loop) -> Vec<String> {
        let scev = &self.scev;
        let mut assumptions = Vec::new();
        let mut lines = match scev.count(lp) {
            Ok(count) if let Some(count) = scev.as_constant(count) => {
                return vec![count.unsigned().to_string()];
            }
            Ok(count) => vec![scev.display(count).to_string()],
            Err(reason) => match scev.count_assuming(lp, &mut assumptions) {
                Ok(count) => {
                    let conditions =
                        assumptions.iter().map(|each| format!("if {}", scev.display_assumption(each)));
                    [scev.display(count).to_string()].into_iter().chain(conditions).collect()
                }
                Err(_) => vec![format!("unknown: {reason}")],
            },
        };
        lines.extend(
            scev.max_count(lp).filter(|&most| most < HUGE_COUNT).map(|most| format!("at most {most}")),
        );
        lines
    }

    /// The name and expression of each parameter of the header that is a recurrence of the loop.
    fn inductions(&self, lp: Loop) -> impl Iterator<Item = (String, String)> {
        let (Subject { func, globals, loops, .. }, scev) = (self.subject, &self.scev);
        func.params(loops.header(lp)).iter().filter_map(move |&param| {
            let recurs = |part| matches!(scev.kind(part), Kind::Recurrence { lp: of, .. } if of == lp);
            let expr = scev.expr(param).filter(|&expr| scev.any_part(expr, recurs))?;
            Some((display_value(globals, func, param).to_string(), scev.display(expr).to_string()))
        })
    }
}

fn dependence_lines(pairs: Option<&[Pair]>) -> Vec<String> {
    let Some(pairs) = pairs else {
        return vec![format!("not listed: the loop has more than {MAX_ACCESSES} accesses")];
    };
    // Accesses go by their addresses and their places, so several pairs can read the same.
    let mut seen = HashSet::new();
    let lines: Vec<_> = pairs.iter().map(Pair::to_line).filter(|line| seen.insert(line.clone())).collect();
    let rest = (lines.len() > MAX_LINES).then(|| format!("and {} more", lines.len() - MAX_LINES));
    lines.into_iter().take(MAX_LINES).chain(rest).collect()
}

/// A value's name without sigil and quotes.
fn bare(name: &str) -> &str {
    name.trim_start_matches('%').trim_matches('"')
}
