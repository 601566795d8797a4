//! From the optimizer's verdicts, which are about loops of the IR, to facts about loops of the source.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use loopwright_ir::{LoopId, Op};
use loopwright_transforms::{self as transforms, Culprit, Finding, Position, Remark, Report, Verdict};

use super::facts::{Checks, Event, Explanation, Mark, Point, SourceLoop, Status};
use super::span;
use super::wording::{self, Surroundings};
use crate::args::Optimization;
use crate::document::Document;
use crate::names::{self, readable_in};
use crate::places::{Author, Frame, Places, nearest_to_user};
use crate::remarks::{self, PASSED_THROUGH};
use crate::source::Format;

/// A reader follows no more of the instructions that one obstacle blames.
const MAX_MARKS: usize = 3;
/// How far out a loop is related to those around it.
const MAX_DEPTH: usize = 16;
/// How many of a loop's other fates, in other functions, are mentioned.
const MAX_OTHER_FATES: usize = 3;
/// The lines that are quoted before and after a loop or a mark.
const MARGIN: u32 = 2;
/// A function is quoted from its start if a loop comes within this many lines of that.
const NEAR_START: u32 = 5;
/// The most lines that are quoted of a loop in the source, and of one in the input's IR.
const MAX_SOURCE_LINES: u32 = 2000;
const MAX_IR_LINES: u32 = 60;

const NO_DEBUG_INFORMATION: &str =
    "the input has no debug information, so its IR is quoted; compile with -g to see the source";
const NOT_MET: &str = "no loop pass met it: it is never reached, or the pipeline has none";

/// The facts about a run with remarks. `defined` has the symbols of the functions that had a body before it.
pub fn gather(
    document: &Document<'_>,
    report: &Report,
    flags: &Optimization,
    defined: &HashSet<String>,
) -> Explanation {
    let of_calls = report.remarks.iter().filter(|remark| remark.source.is_none());
    let mut gatherer = Gatherer {
        document,
        places: Places::new(document),
        report,
        defined,
        written: report.source_loops.iter().map(|lp| (lp.id, lp)).collect(),
        refused_calls: of_calls
            .filter_map(|remark| Some((remark.culprits.first()?.position.offset, remark)))
            .collect(),
        explanation: Explanation::default(),
    };
    let frames: Vec<Rc<Frame>> = report.verdicts.iter().map(|verdict| gatherer.frame_of(verdict)).collect();
    let mut extents = gatherer.extents(&frames);
    let obstacles = InnerObstacles::new(&report.verdicts, &frames);
    let is_restored = flags.restored_functions(report);
    let mut fates: Vec<(String, SourceLoop)> = Vec::new();
    for (at, verdict) in report.verdicts.iter().enumerate() {
        let (own, blocked_inner) = obstacles.of(at);
        let mut lp = gatherer.describe(verdict, own, &frames[at], std::mem::take(&mut extents[at]));
        let changed_outer =
            ancestors(&report.verdicts, at).find(|&outer| !report.verdicts[outer].changes.is_empty());
        let line_of = |other: usize| frames[other].is_within(&frames[at]).then_some(frames[other].place.line);
        let surroundings = Surroundings {
            changed_outer: changed_outer.and_then(line_of),
            blocked_inner: blocked_inner.and_then(line_of),
            is_restored: is_restored(&verdict.function),
        };
        wording::conclude(&mut lp, verdict, surroundings);
        fates.push((names::plain_path(&verdict.function), lp));
    }
    let met: HashSet<LoopId> = report.verdicts.iter().map(|verdict| verdict.source).collect();
    let shown: HashSet<_> = frames.iter().map(|frame| &frame.place).collect();
    for written in report.source_loops.iter().filter(|lp| !met.contains(&lp.id)) {
        let frame = gatherer.places.of_loop(written);
        if !shown.contains(&frame.place) {
            let lp = gatherer.unchanged(&frame, &written.function, [frame.place.line; 2]);
            fates.push((lp.function.clone(), lp));
        }
    }

    let mut explanation = gatherer.explanation;
    let mut by_place: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (host, lp) in fates {
        by_place.entry((lp.at.location.clone(), lp.function.clone())).or_default().push((host, lp));
    }
    explanation.loops = by_place.into_values().map(unite).collect();
    explanation.sort();
    let quotes_input = |lp: &SourceLoop| lp.at.location.file == document.source.name;
    if document.source.format == Format::Ll
        && !explanation.loops.is_empty()
        && explanation.loops.iter().all(quotes_input)
    {
        explanation.notices.insert(NO_DEBUG_INFORMATION.to_owned());
    }
    explanation.functions.extend(defined.iter().map(|symbol| names::plain_path(symbol)));
    let copied = document.passed_through().into_iter().map(names::plain_path);
    explanation.notices.extend(copied.map(|name| format!("`{name}` is {PASSED_THROUGH}")));
    explanation
}

/// The nearest loops around the one at `at`.
fn ancestors(verdicts: &[Verdict], at: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(verdicts[at].parent, |&outer| verdicts[outer].parent).take(MAX_DEPTH)
}

/// What stops a pass in an inner loop often stops it in all loops around that, and is worth telling once.
struct InnerObstacles<'a> {
    verdicts: &'a [Verdict],
    /// For a loop, a pass and a culprit: the loop inside it, in the same function, where that stops that pass.
    told: HashMap<(usize, &'a str, &'a Position), usize>,
}

impl<'a> InnerObstacles<'a> {
    fn new(verdicts: &'a [Verdict], frames: &[Rc<Frame>]) -> Self {
        let mut told = HashMap::new();
        for (inner, verdict) in verdicts.iter().enumerate() {
            let is_elsewhere = |&outer: &usize| {
                frames[inner].is_within(&frames[outer]) && frames[inner].place != frames[outer].place
            };
            for outer in ancestors(verdicts, inner).filter(is_elsewhere) {
                for Finding { passes, culprits, .. } in
                    verdict.staying_checks.iter().chain(&verdict.obstacles)
                {
                    for &pass in passes {
                        told.extend(culprits.iter().map(|culprit| ((outer, pass, &culprit.position), inner)));
                    }
                }
            }
        }
        Self { verdicts, told }
    }

    /// The obstacles that only the loop at `at` has, and a loop that tells of its others.
    fn of(&self, at: usize) -> (Vec<&'a Finding>, Option<usize>) {
        let teller = |finding: &Finding| {
            let position = &finding.culprits.first()?.position;
            let tellers = finding.passes.iter().map(|&pass| self.told.get(&(at, pass, position)).copied());
            tellers.collect::<Option<Vec<usize>>>()?.pop()
        };
        let all = &self.verdicts[at].obstacles;
        (all.iter().filter(|finding| teller(finding).is_none()).collect(), all.iter().find_map(teller))
    }
}

/// One entry for a loop that is in several functions, or in one several times. The worst fate is told in full.
fn unite(mut fates: Vec<(String, SourceLoop)>) -> SourceLoop {
    fates.sort_by_key(|(host, lp)| (lp.status.min(Status::Improved), *host != lp.function, lp.status));
    let (host, mut lp) = fates.remove(0);
    let mut told = vec![lp.verdict.clone()];
    let mut notes = Vec::new();
    for (other_host, mut other) in fates {
        lp.symbols.append(&mut other.symbols);
        let is_news = other.status != lp.status || !other.obstacles.is_empty();
        if is_news && !told.contains(&other.verdict) && notes.len() < MAX_OTHER_FATES {
            let which = if other_host == host {
                "another copy".to_owned()
            } else {
                format!("its copy in `{other_host}`")
            };
            notes.push(format!("{which} is {}: {}", other.status.name(), other.verdict));
            told.push(other.verdict);
        }
    }
    if host != lp.function {
        lp.at.label += &format!(", inlined into `{host}`");
    }
    lp.notes.extend(notes);
    lp
}

struct Gatherer<'a> {
    document: &'a Document<'a>,
    places: Places<'a>,
    report: &'a Report,
    defined: &'a HashSet<String>,
    written: HashMap<LoopId, &'a transforms::SourceLoop>,
    /// The last remark on each call that was not inlined, by the call's offset in the input.
    refused_calls: HashMap<u32, &'a Remark>,
    explanation: Explanation,
}

impl Gatherer<'_> {
    /// A loop of a library, such as that of `sum` or `std::fill`, belongs to the user's line that calls it.
    fn frame_of(&self, verdict: &Verdict) -> Rc<Frame> {
        let written = self.written.get(&verdict.source).map(|written| self.places.of_loop(written));
        let positions = [&verdict.position].into_iter().chain(&verdict.body);
        let frames =
            positions.flat_map(|position| self.places.frames(position.location, &position.inlined_at));
        match written {
            Some(frame) if frame.location.is_some() && frame.author == Author::User => frame,
            _ => nearest_to_user(
                written.clone().filter(|frame| frame.location.is_some()).into_iter().chain(frames),
            )
            .or(written)
            .unwrap_or_else(|| self.places.in_input(verdict.position.offset)),
        }
    }

    /// For each verdict, the first and the last line of the loop, with the loops inside it.
    fn extents(&self, frames: &[Rc<Frame>]) -> Vec<[u32; 2]> {
        let mut extents: Vec<[u32; 2]> = frames.iter().map(|frame| [frame.place.line; 2]).collect();
        let widen = |extent: &mut [u32; 2], line: u32| *extent = [extent[0].min(line), extent[1].max(line)];
        for (at, verdict) in self.report.verdicts.iter().enumerate().rev() {
            let body = verdict.body.iter().flat_map(|position| self.places.frames_or_input(position));
            body.filter(|frame| frame.is_within(&frames[at]))
                .for_each(|frame| widen(&mut extents[at], frame.place.line));
            if let Some(outer) = verdict.parent.filter(|&outer| frames[at].is_within(&frames[outer])) {
                extents[at].into_iter().for_each(|line| widen(&mut extents[outer], line));
            }
        }
        extents
    }

    /// The entry for a loop of which nothing is known but where it is.
    fn unchanged(&mut self, frame: &Frame, symbol: &str, [first, last]: [u32; 2]) -> SourceLoop {
        let function =
            if frame.function.is_empty() { names::plain_path(symbol) } else { frame.function.clone() };
        let most = if frame.location.is_some() { MAX_SOURCE_LINES } else { MAX_IR_LINES };
        let first = first.max(frame.place.line.saturating_sub(most));
        let is_near_start =
            first.checked_sub(frame.function_line).is_some_and(|distance| distance <= NEAR_START);
        let from = if is_near_start { frame.function_line } else { first.saturating_sub(MARGIN) };
        self.quote(
            &frame.place.file,
            from..=last.min(frame.place.line.saturating_add(most)).saturating_add(MARGIN),
        );
        self.explanation.functions.insert(function.clone());
        SourceLoop {
            at: self.mark(frame, format!("this loop of `{function}`"), span::loop_header),
            function,
            symbols: [symbol.to_owned()].into(),
            lines: [first, last],
            lead: from,
            in_library: frame.author != Author::User,
            status: Status::Unchanged,
            verdict: NOT_MET.to_owned(),
            checks: Checks::default(),
            changes: Vec::new(),
            routine_changes: Vec::new(),
            obstacles: Vec::new(),
            declined: Vec::new(),
            notes: Vec::new(),
            history: Vec::new(),
        }
    }

    fn describe(
        &mut self,
        verdict: &Verdict,
        obstacles: Vec<&Finding>,
        frame: &Frame,
        extent: [u32; 2],
    ) -> SourceLoop {
        let mut lp =
            self.unchanged(frame, &self.document.module.globals[verdict.source.function].name, extent);
        lp.symbols.insert(verdict.function.clone());
        lp.checks = Checks { removed: verdict.removed_checks, staying: verdict.staying_checks.len() };
        if self.is_inside_call(verdict, frame) {
            lp.at.label = format!("a loop inside this call, in `{}`", lp.function);
        }
        for change in &verdict.changes {
            let marks =
                change.culprits.iter().map(|culprit| self.mark_culprit(culprit, frame, false)).collect();
            lp.changes.push(Point { marks, ..point(change) });
        }
        lp.routine_changes = verdict.routine_changes.iter().map(point).collect();
        lp.declined = verdict.declined.iter().map(point).collect();
        let mut alike: Vec<Vec<&Finding>> = Vec::new();
        for check in &verdict.staying_checks {
            match alike.iter_mut().find(|group| group[0].reason == check.reason) {
                Some(group) => group.push(check),
                None => alike.push(vec![check]),
            }
        }
        alike.iter().for_each(|checks| self.add_obstacle(&mut lp, frame, checks, true));
        obstacles.iter().for_each(|&finding| self.add_obstacle(&mut lp, frame, &[finding], false));
        let mut seen = HashSet::new();
        lp.history = verdict.history.iter().map(event).filter(|event| seen.insert(event.clone())).collect();
        lp
    }

    /// Adds one obstacle for `findings`, which have the same reason. It marks all culprits of the first, and then
    /// the first of each other.
    fn add_obstacle(&mut self, lp: &mut SourceLoop, home: &Frame, findings: &[&Finding], are_checks: bool) {
        let mut point = point(findings[0]);
        for pass in findings.iter().flat_map(|finding| &finding.passes).map(|&pass| pass.to_owned()) {
            point.passes.extend((!point.passes.contains(&pass)).then_some(pass));
        }
        point.text = wording::obstacle(&point, if are_checks { findings.len() } else { 0 });
        let of_first =
            findings[0].culprits.iter().enumerate().map(|(at, culprit)| (culprit, are_checks && at == 0));
        let of_others =
            findings[1..].iter().filter_map(|finding| Some((finding.culprits.first()?, are_checks)));
        for (culprit, is_check) in of_first.chain(of_others) {
            if point.marks.len() == MAX_MARKS {
                break;
            }
            let mark = self.mark_culprit(culprit, home, is_check);
            lp.notes.extend(self.why_not_inlined(culprit).filter(|note| !lp.notes.contains(note)));
            point.marks.extend((!point.marks.contains(&mark)).then_some(mark));
        }
        // What lies wholly in a library's loop is not the user's to change.
        let is_foreign = |culprit: &Culprit| self.places.best(&culprit.position).place == home.place;
        if !point.marks.is_empty() && findings[0].culprits.iter().all(is_foreign) {
            point.advice = None;
        }
        lp.obstacles.push(point);
    }

    /// Whether the loop is a library's, so that all of it came through the one call at `home`.
    fn is_inside_call(&self, verdict: &Verdict, home: &Frame) -> bool {
        let stacks =
            verdict.body.iter().map(|position| self.places.frames(position.location, &position.inlined_at));
        let depths = stacks.filter(|stack| stack.iter().any(|frame| frame.is_within(home)));
        let depths: Vec<_> =
            depths.map(|stack| stack.iter().position(|frame| frame.place == home.place)).collect();
        !depths.is_empty() && depths.iter().all(|depth| depth.is_some_and(|depth| depth > 0))
    }

    /// Points at the culprit in the function of the loop at `home`, where that function calls the one it is in.
    fn mark_culprit(&mut self, culprit: &Culprit, home: &Frame, is_check: bool) -> Mark {
        let mut label = format!("this {}", if is_check { "check".to_owned() } else { self.noun(culprit) });
        let innermost = self.places.best(&culprit.position);
        let frames = self.places.frames(culprit.position.location, &culprit.position.inlined_at);
        let frame =
            frames.into_iter().find(|frame| frame.is_within(home)).unwrap_or_else(|| Rc::clone(&innermost));
        if innermost.function != frame.function {
            label += &format!(" in `{}`", innermost.function);
        }
        self.mark(&frame, label, span::at)
    }

    fn callee(&self, culprit: &Culprit) -> Option<&str> {
        culprit.callee.map(|symbol| self.document.module.globals[symbol].name.as_str())
    }

    fn noun(&self, culprit: &Culprit) -> String {
        let noun = match culprit.op {
            _ if let Some(callee) = self.callee(culprit) => {
                return format!("call of `{}`", names::plain_path(callee));
            }
            op if op.is_call() => "call",
            Op::Load(_) => "load",
            Op::Store(_) => "store",
            Op::MemCopy | Op::MemMove => "copy",
            Op::MemSet => "fill",
            Op::TrapIf(_) | Op::Guard(_) => "check",
            Op::Branch | Op::Switch => "test",
            Op::IndirectJump => "jump",
            _ => "operation",
        };
        noun.to_owned()
    }

    fn why_not_inlined(&self, culprit: &Culprit) -> Option<String> {
        let symbol = self.callee(culprit).filter(|symbol| !symbol.starts_with("llvm."));
        let symbol = symbol.filter(|_| self.document.source.format != Format::Clif)?;
        let reason = if self.defined.contains(symbol) {
            let reason = &self.refused_calls.get(&culprit.position.offset)?.reason;
            reason.strip_prefix(symbol).map_or(&**reason, |rest| rest.trim_start_matches([':', ' ']))
        } else {
            "its body is not in this module"
        };
        Some(format!("`{}` is not inlined: {reason}", names::plain_path(symbol)))
    }

    fn mark(&mut self, frame: &Frame, label: String, span: fn(&Frame, &str) -> Range<usize>) -> Mark {
        let location = frame.place.clone();
        self.quote(
            &location.file,
            location.line.saturating_sub(MARGIN)..=location.line.saturating_add(MARGIN),
        );
        let line = self.places.line(&location.file, location.line);
        if line.is_none() && frame.author == Author::User {
            self.explanation
                .notices
                .insert(format!("{} cannot be read, or has changed, so it is not quoted", location.file));
        }
        Mark { span: line.map_or(0..0, |line| span(frame, &line)), location, label }
    }

    fn quote(&mut self, file: &str, lines: RangeInclusive<u32>) {
        let quoted = self.explanation.sources.entry(file.to_owned()).or_default();
        for line in lines {
            if !quoted.contains_key(&line) {
                quoted.extend(self.places.line(file, line).map(|text| (line, text)));
            }
        }
    }
}

fn point(finding: &Finding) -> Point {
    let reason = readable_in(&finding.reason);
    Point {
        passes: finding.passes.iter().map(|&pass| pass.to_owned()).collect(),
        text: reason.clone(),
        reason,
        advice: finding.advice.map(str::to_owned),
        marks: Vec::new(),
    }
}

fn event(remark: &Remark) -> Event {
    Event {
        pass: remark.pass.to_owned(),
        outcome: remark.miss.map_or(remark.outcome.name(), |miss| miss.name()).to_owned(),
        copy: remarks::copy_name(remark.role),
        text: readable_in(&remark.reason),
    }
}
