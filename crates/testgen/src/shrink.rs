//! Makes a failing case small, and finds the step that is to blame.

use crate::generate::ENTRY;
use crate::properties::{catching, passes};
use crate::{Case, Failure, Property, Tally, tidy};
use loopwright_ir::text::{parse, parse_bits};
use loopwright_ir::{
    Block, Constant, Edge, Flags, Function, Inst, LoopHints, Module, Notes, Op, Type, Value,
};
use loopwright_transforms::Step;

/// The most candidates that are tried.
const MAX_ATTEMPTS: usize = 6000;

impl Property {
    /// A small case that fails as `case` does, as the text of a file test. Its first lines give the failure,
    /// and the pass and the step that cause it. Returns `None` if `case` does not fail.
    pub fn shrink(self, case: &Case) -> Option<String> {
        let failure = self.check(case, &mut Tally::default()).err()?;
        let mut shrinker = Shrinker { property: self, case: case.clone(), failure, attempts: 0 };
        shrinker.run();
        let Shrinker { case, failure, .. } = shrinker;
        let blame = guilty_step(self, &case).map(|Step { number, pass, function, header, .. }| {
            format!("; guilty: {pass}, step {number}, at {header} in @{function}\n")
        });
        Some(format!("; {}\n{}{case}", failure.message.replace('\n', "\n; "), blame.unwrap_or_default()))
    }
}

/// The first step after which the case fails, found by bisection.
fn guilty_step(property: Property, case: &Case) -> Option<Step> {
    let fails = |steps| catching(|| passes::check(case, steps, &mut Tally::default())).is_err();
    let mut bad = (0..16)
        .map(|power| 1 << power)
        .take_while(|_| property == Property::Passes)
        .find(|&steps| fails(steps))?;
    let mut good = bad / 2;
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *(if fails(middle) { &mut bad } else { &mut good }) = middle;
    }
    // A step that panics or breaks the IR leaves no report; the failure's own text then names the place.
    catching(|| passes::optimized(case, bad)).ok()?.1.last_step
}

struct Shrinker {
    property: Property,
    case: Case,
    failure: Failure,
    attempts: usize,
}

impl Shrinker {
    fn run(&mut self) {
        for args in self.case.calls.clone() {
            if self.attempt(Case { calls: vec![args], ..self.case.clone() }) {
                break;
            }
        }
        loop {
            let size = self.case.to_string().len();
            self.shrink_recipe();
            self.shrink_code();
            self.shrink_signature();
            if self.case.to_string().len() >= size {
                return self.drop_declarations();
            }
        }
    }

    /// Takes `candidate` if it is valid and fails in the same way.
    fn attempt(&mut self, candidate: Case) -> bool {
        self.attempts += 1;
        let Some(module) =
            (self.attempts < MAX_ATTEMPTS).then(|| parse(&candidate.module.to_string()).ok()).flatten()
        else {
            return false;
        };
        let candidate = Case { module, ..candidate };
        let failure = self.property.check(&candidate, &mut Tally::default()).err();
        let alike = failure.filter(|failure| failure.kind == self.failure.kind);
        alike.map(|failure| (self.case, self.failure) = (candidate, failure)).is_some()
    }

    fn attempt_entries(&mut self, module: Module, entries: Vec<String>) -> bool {
        let mut candidate = Case { module, ..self.case.clone() };
        candidate.recipe.entries = entries;
        self.attempt(candidate)
    }

    fn shrink_recipe(&mut self) {
        let pipeline = self.case.recipe.pipeline().expect("a case holds a valid pipeline");
        if pipeline.passes().len() > self.case.recipe.entries.len() {
            self.attempt_entries(
                self.case.module.clone(),
                pipeline.passes().map(|pass| pass.name().to_owned()).collect(),
            );
        }
        for index in (0..self.case.recipe.entries.len()).rev() {
            let mut entries = self.case.recipe.entries.clone();
            entries.remove(index);
            self.attempt_entries(self.case.module.clone(), entries);
        }
        // What the first pass leaves can be the input of the others.
        while let [first, _, ..] = &self.case.recipe.entries[..] {
            let mut head = self.case.clone();
            head.recipe.entries = vec![first.clone()];
            let Ok((module, _)) = catching(|| passes::optimized(&head, u64::MAX)) else { break };
            if !self.attempt_entries(module, self.case.recipe.entries[1..].to_vec()) {
                break;
            }
        }
    }

    fn shrink_code(&mut self) {
        for at in (0..self.case.module.functions.len()).rev() {
            let mut candidate = self.case.clone();
            if candidate.module.functions.remove(at).name() != ENTRY && self.attempt(candidate) {
                continue;
            }
            let (mut position, mut edits) = (0, Edit::all(&self.case.module.functions[at]));
            while let Some(&edit) = edits.get(position) {
                let mut candidate = self.case.clone();
                let (func, old) = (&mut candidate.module.functions[at], &self.case.module.functions[at]);
                edit.apply(func);
                let is_simpler = weight(func) < weight(old);
                if is_simpler && self.attempt(candidate) {
                    edits = Edit::all(&self.case.module.functions[at]);
                } else {
                    position += 1;
                }
            }
        }
    }

    /// Turns parameters into constants, and drops those that are unused. The first stays: others refer to it.
    fn shrink_signature(&mut self) {
        let Some(at) = self.case.module.functions.iter().position(|func| func.name() == ENTRY) else {
            return;
        };
        for index in (1..self.case.calls[0].len()).rev() {
            let mut candidate = self.case.clone();
            let func = &mut candidate.module.functions[at];
            let (entry, param) = (func.entry(), func.params(func.entry())[index]);
            if let Some(bits) = parse_bits(&candidate.calls[0][index], func.ty(param)) {
                let constant = func.constant(func.ty(param), Constant::Bits(bits));
                func.replace_uses(param, constant);
            }
            if func.is_used(param) {
                continue;
            }
            func.retain_params(entry, |_, other| other != param);
            let promises =
                candidate.module.globals[func.symbol()].callable_mut().map(|callable| &mut callable.params);
            promises.filter(|promises| index < promises.len()).map(|promises| promises.remove(index));
            candidate.calls.iter_mut().for_each(|args| drop(args.remove(index)));
            self.attempt(candidate);
        }
    }

    fn drop_declarations(&mut self) {
        let text = self.case.module.to_string();
        let declarations = text.lines().skip(1).take_while(|line| !line.is_empty());
        for line in declarations.collect::<Vec<_>>().into_iter().rev() {
            let shorter = self.case.module.to_string().replacen(&format!("{line}\n"), "", 1);
            let is_named = |name: &str| self.case.calls.iter().flatten().any(|arg| arg == name);
            if let Some(module) = parse(&shorter).ok().filter(|_| !line.split(' ').any(is_named)) {
                self.attempt(Case { module, ..self.case.clone() });
            }
        }
    }
}

/// A measure that every accepted edit lowers, so that shrinking ends.
fn weight(func: &Function) -> usize {
    let of_inst = |inst| {
        let is_annotated = func.notes(inst) != func.notes(inst).position();
        4 + usize::from(is_annotated) + usize::from(!func.flags(inst).is_empty())
    };
    let of_block = |block| {
        let has_hints = func.loop_hints(block) != LoopHints::default();
        let insts: usize = func.insts_and_records(block).map(of_inst).sum();
        insts + func.params(block).len() + func.outgoing(block).len() + usize::from(has_hints)
    };
    func.blocks().map(of_block).sum()
}

#[derive(Clone, Copy)]
enum Edit {
    KeepEdge(Edge),
    Return(Block),
    /// Removes an instruction, whose results become this number.
    Remove(Inst, u128),
    Replace(Value, Value),
    Strip(Inst),
    StripHints(Block),
}

impl Edit {
    /// The edits to try, those that remove the most first.
    fn all(func: &Function) -> Vec<Self> {
        let branching = func.blocks().filter(|&block| func.outgoing(block).len() > 1);
        let mut edits: Vec<Self> =
            branching.flat_map(|block| func.outgoing(block)).map(|&edge| Self::KeepEdge(edge)).collect();
        edits.extend(func.blocks().map(Self::Return));
        let insts: Vec<Inst> = func.blocks().flat_map(|block| func.insts_and_records(block)).collect();
        for &inst in insts.iter().rev().filter(|&&inst| !func.op(inst).is_terminator()) {
            edits.push(Self::Remove(inst, 0));
            for result in func.results(inst).take(1) {
                let alike = func.args(inst).iter().filter(|&&arg| func.ty(arg) == func.ty(result));
                edits.extend(alike.map(|&arg| Self::Replace(result, arg)).chain([Self::Remove(inst, 1)]));
            }
        }
        for block in func.blocks() {
            for args in func.incoming(block).iter().map(|&edge| func.edge_args(edge)) {
                edits.extend(
                    func.params(block).iter().zip(args).map(|(&param, &arg)| Self::Replace(param, arg)),
                );
            }
        }
        edits.extend(insts.into_iter().map(Self::Strip).chain(func.blocks().map(Self::StripHints)));
        edits
    }

    fn apply(self, func: &mut Function) {
        match self {
            Self::KeepEdge(edge) if func.edge_args(edge).iter().any(|&arg| func.is_edge_result(arg)) => {
                return;
            }
            Self::KeepEdge(edge)
                if func.terminator(func.source(edge)).is_some_and(|end| func.op(end).is_call()) =>
            {
                return;
            }
            Self::KeepEdge(edge) => func.keep_only_edge(edge),
            Self::Return(block) => {
                let zero = func.int(Type::I64, 0);
                func.at_end(block).ret(&[zero]);
            }
            Self::Remove(inst, _) if matches!(func.op(inst), Op::DeclareScope(_)) => return,
            Self::Remove(inst, bits) => {
                for result in func.results(inst) {
                    let constant = func.constant(func.ty(result), Constant::Bits(bits));
                    func.replace_uses(result, constant);
                }
                func.remove_inst(inst);
            }
            // A value that may not dominate could send the clean-ups round in circles.
            Self::Replace(old, new) => {
                func.replace_uses(old, new);
                if loopwright_ir::verify(func).is_err() {
                    return;
                }
            }
            Self::Strip(inst) => {
                func.set_flags(inst, Flags::empty());
                *func.notes_mut(inst) = Notes::default();
            }
            Self::StripHints(block) => *func.loop_hints_mut(block) = LoopHints::default(),
        }
        tidy::remove_unreachable(func);
        for _ in 0..2 {
            tidy::remove_dead_insts(func);
            tidy::remove_needless_params(func);
        }
        tidy::merge_blocks(func);
    }
}
