//! Shows that the body of a loop is several copies of one template.
//!
//! ```text
//!   head(p, s):   s1 = s  + load p          the template; p steps by 4, and s becomes s1
//!                 s2 = s1 + load (p + 4)    copy 1 is the template with p + 4 for p, and s1 for s
//!                 jump head(p + 8, s2)
//! ```
//! Copies are compared by data flow, back from their stores and from what they hand to the next one. A value that
//! follows a counter is compared by its expression, however it is spelt. A load must follow the same stores in each
//! copy, and each load of the body must be found.

use crate::driver::LoopView;
use crate::tools::body::LoopBody;
use crate::tools::linear::LinearAccess;
use loopwright_ir::{CastOp, Flags, Inst, Op, Value};
use loopwright_loops::Loop;
use loopwright_scev::{Expr, Kind};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_FACTOR: usize = 8;
/// The most instructions of the body, which bounds the depth of the comparison too.
const MAX_SIZE: usize = 300;
/// The most pairs of values that are compared for one copy.
const MAX_STEPS: usize = 1000;

pub struct Template {
    pub lp: Loop,
    pub factor: usize,
    /// In the order of the body.
    pub insts: Vec<Inst>,
    pub stores: Vec<Inst>,
    /// For each parameter of the header that is no counter, its value in the next copy.
    pub next: Vec<Option<Value>>,
    /// The operands from inside the loop that follow a counter, and what each copy adds to them.
    pub counters: Vec<(Value, Expr)>,
    /// The loads of the body, and how many stores precede each.
    pub epochs: FxHashMap<Inst, usize>,
    /// Its values, and what they are in the last copy.
    last: Vec<(Value, Value)>,
}

/// Where a copy stands, which says how its values are read.
pub trait Place {
    /// The value that `value` only hands on.
    fn resolve(&self, value: Value) -> Value {
        value
    }

    /// Whether a value of the copy with the expression `found` is `expected`, and goes on by `step` if it repeats.
    fn agrees(&self, found: Expr, expected: Expr, _step: Expr) -> bool {
        found == expected
    }

    /// How many stores precede `load` since the loop's last iteration began.
    fn epoch(&self, load: Inst) -> Option<usize>;
}

impl Place for Template {
    fn epoch(&self, load: Inst) -> Option<usize> {
        self.epochs.get(&load).copied()
    }
}

/// The comparison of the template with one copy.
pub struct Comparison<'a> {
    view: &'a LoopView<'a>,
    template: &'a Template,
    place: &'a dyn Place,
    /// The number of the copy. The template itself is copy 0.
    number: usize,
    /// The values of the template that follow no counter, and what they are in the copy.
    pub images: Vec<(Value, Value)>,
    steps: usize,
}

impl Template {
    pub fn find(view: &LoopView<'_>, lp: Loop, body: &LoopBody) -> Option<Self> {
        let func = view.func;
        let (mut stores, mut epochs, mut is_linear) = (Vec::new(), FxHashMap::default(), false);
        for inst in body.insts(func) {
            let is_in_memory = LinearAccess::of(func, inst).is_some();
            let flags = if is_in_memory { func.flags(inst) - Flags::TRAPS } else { func.flags(inst) };
            match func.op(inst) {
                _ if flags.intersects(Flags::TRAPS | Flags::VOLATILE) && !func.effects(inst).is_empty() => {
                    return None;
                }
                Op::Load(_) => _ = epochs.insert(inst, stores.len()),
                Op::Store(_) => stores.push(inst),
                _ if func.effects(inst).is_empty() => {}
                _ => return None,
            }
            is_linear |= is_in_memory;
        }
        if !is_linear || body.size > MAX_SIZE || body.exits.len() != 1 {
            return None;
        }
        let mut factors =
            (2..=MAX_FACTOR).rev().filter(|factor| stores.len() % factor == 0 && epochs.len() % factor == 0);
        factors.find_map(|factor| {
            let (insts, next, counters, last) = Default::default();
            let own = stores[..stores.len() / factor].to_vec();
            let template =
                Self { lp, factor, insts, stores: own, next, counters, epochs: epochs.clone(), last };
            template.with_carried_values(view, body)?.compared(view, body, &stores)?.with_code(view, body)
        })
    }

    /// Guesses what the template hands on: the first value that is to it what the back edge takes from the last copy.
    fn with_carried_values(mut self, view: &LoopView<'_>, body: &LoopBody) -> Option<Self> {
        let func = view.func;
        for (&param, &last) in func.params(body.header()).iter().zip(func.edge_args(body.back_edge)) {
            let mut candidates = body.insts(func).flat_map(|inst| func.results(inst));
            let is_it = |&own: &Value| Comparison::new(view, &self, &self, self.factor - 1).same(own, last);
            let next = if is_counter(view, self.lp, param) { None } else { Some(candidates.find(is_it)?) };
            self.next.push(next);
        }
        Some(self)
    }

    /// Compares each copy, the last one first. What it starts from is what the one before it must hand on.
    fn compared(mut self, view: &LoopView<'_>, body: &LoopBody, stores: &[Inst]) -> Option<Self> {
        let func = view.func;
        let (params, mut handed) = (func.params(body.header()), func.edge_args(body.back_edge).to_vec());
        let (mut found, mut last) = (FxHashSet::default(), None);
        for number in (0..self.factor).rev() {
            let mut copy = Comparison::new(view, &self, &self, number);
            let hands_on = self
                .next
                .iter()
                .zip(&handed)
                .all(|(own, &image)| own.is_none_or(|own| copy.same(own, image)));
            (hands_on && copy.same_stores(&stores[number * self.stores.len()..][..self.stores.len()]))
                .then_some(())?;
            for (at, &param) in params.iter().enumerate() {
                handed[at] = if self.next[at].is_some() { copy.image(param)? } else { param };
            }
            found.extend(copy.loads());
            last.get_or_insert(copy.images);
        }
        self.last = last?;
        (handed == params && self.epochs.keys().all(|load| found.contains(load))).then_some(self)
    }

    /// Gathers what the stores and the carried values need, back to the counters.
    fn with_code(mut self, view: &LoopView<'_>, body: &LoopBody) -> Option<Self> {
        let func = view.func;
        let mut needed: FxHashSet<Inst> = self.stores.iter().copied().collect();
        let operands = self.stores.iter().flat_map(|&store| func.args(store));
        let mut pending: Vec<Value> = operands.chain(self.next.iter().flatten()).copied().collect();
        while let Some(value) = pending.pop() {
            if view.is_invariant(self.lp, value) || self.counters.iter().any(|&(known, _)| known == value) {
                continue;
            }
            if is_counter(view, self.lp, value) {
                self.counters.push((value, self.step(view, view.scev.expr(value)?)?));
            } else if let Some(inst) = func.def_inst(value).filter(|&inst| needed.insert(inst)) {
                pending.extend(func.args(inst));
            }
        }
        self.insts = body.insts(func).filter(|inst| needed.contains(inst)).collect();
        Some(self)
    }

    /// What one copy adds to `expr`.
    fn step(&self, view: &LoopView<'_>, expr: Expr) -> Option<Expr> {
        divided(view, view.scev.affine(expr, self.lp)?.step, self.factor as i128)
    }

    /// The value of the template that `value` is in the last copy, unless it follows a counter.
    pub fn in_last_copy(&self, view: &LoopView<'_>, value: Value) -> Option<Value> {
        if view.is_invariant(self.lp, value) {
            return Some(value);
        }
        let stays = |own: Value| view.func.def_inst(own).is_none_or(|inst| self.insts.contains(&inst));
        self.last.iter().find(|&&(own, image)| image == value && stays(own)).map(|&(own, _)| own)
    }
}

/// Whether `value` is an integer that each iteration adds the same to. An extension is compared by its operand, as
/// it is known not to wrap in some copies only.
fn is_counter(view: &LoopView<'_>, lp: Loop, value: Value) -> bool {
    let LoopView { func, scev, .. } = *view;
    func.ty(value).int_width().is_some_and(|width| width <= 64)
        && !matches!(func.def_op(value), Some((Op::Cast(CastOp::ZExt | CastOp::SExt), _)))
        && scev.expr(value).is_some_and(|expr| scev.affine(expr, lp).is_some())
}

/// `expr` with each coefficient divided by `factor`.
fn divided(view: &LoopView<'_>, expr: Expr, factor: i128) -> Option<Expr> {
    let scev = view.scev;
    let (rest, coefficient) = match scev.kind(expr) {
        Kind::Add(..) | Kind::Recurrence { .. } => {
            return scev.map_operands(expr, |part| divided(view, part, factor));
        }
        Kind::Constant(int) => (scev.constant(int.with(1)), int),
        _ => scev.split_coefficient(expr),
    };
    let quotient = scev.constant(coefficient.with((coefficient.signed() / factor) as u128));
    (coefficient.signed() % factor == 0).then(|| scev.mul(rest, quotient))
}

impl<'a> Comparison<'a> {
    pub fn new(view: &'a LoopView<'a>, template: &'a Template, place: &'a dyn Place, number: usize) -> Self {
        Self { view, template, place, number, images: Vec::new(), steps: 0 }
    }

    pub fn image(&self, own: Value) -> Option<Value> {
        self.images.iter().find(|&&(known, _)| known == own).map(|&(_, image)| image)
    }

    /// The loads of the copy that have been found.
    pub fn loads(&self) -> impl Iterator<Item = Inst> {
        let func = self.view.func;
        let is_load = |value: Value| matches!(func.def_op(value), Some((Op::Load(_), _)));
        self.images
            .iter()
            .filter(move |&&(own, _)| is_load(own))
            .filter_map(|&(_, image)| func.def_inst(image))
    }

    /// Whether these are the stores of the template.
    pub fn same_stores(&mut self, stores: &[Inst]) -> bool {
        let (func, own) = (self.view.func, &self.template.stores);
        own.len() == stores.len()
            && own.iter().zip(stores).all(|(&own, &image)| {
                self.same_kind(own, image)
                    && self.same_address(own, image)
                    && self.same(func.args(own)[1], func.args(image)[1])
            })
    }

    /// Whether `image` is what the template computes as `own`, if it starts from the images of its parameters.
    pub fn same(&mut self, own: Value, image: Value) -> bool {
        let (func, lp, image) = (self.view.func, self.template.lp, self.place.resolve(image));
        self.steps += 1;
        if self.steps > MAX_STEPS || func.ty(own) != func.ty(image) {
            return false;
        } else if is_counter(self.view, lp, own) {
            return self.same_counter(own, image, 0).is_some();
        } else if self.view.is_invariant(lp, own) {
            return own == image;
        } else if let Some(known) = self.image(own) {
            return known == image;
        }
        let is_same = match (func.def_inst(own), func.def_inst(image)) {
            (None, _) => true,
            (Some(own), Some(image)) => func.results(own).len() == 1 && self.same_operation(own, image),
            _ => false,
        };
        self.images.extend(is_same.then_some((own, image)));
        is_same
    }

    fn same_kind(&self, own: Inst, image: Inst) -> bool {
        let func = self.view.func;
        let kind = |inst| {
            let notes = func.notes(inst);
            (
                func.op(inst),
                func.flags(inst),
                func.args(inst).len(),
                notes.kept,
                notes.facts,
                notes.type_tag,
                notes.scopes,
            )
        };
        kind(own) == kind(image)
    }

    fn same_operation(&mut self, own: Inst, image: Inst) -> bool {
        let (func, before) = (self.view.func, self.images.len());
        match (func.op(own), func.args(own), func.args(image)) {
            _ if !self.same_kind(own, image) => false,
            (Op::Load(_), ..) => {
                let (epoch, stores) = (self.template.epochs[&own], self.template.stores.len());
                epoch <= stores
                    && self.place.epoch(image) == Some(epoch + self.number * stores)
                    && self.same_address(own, image)
            }
            (_, ours, theirs) if ours.iter().zip(theirs).all(|(&own, &image)| self.same(own, image)) => true,
            (Op::Binary(kind), &[a, b], &[x, y]) if kind.is_commutative() && !kind.is_float() => {
                self.images.truncate(before);
                self.same(a, y) && self.same(b, x)
            }
            _ => false,
        }
    }

    fn same_address(&mut self, own: Inst, image: Inst) -> bool {
        let func = self.view.func;
        let (Some(ours), Some(theirs)) = (LinearAccess::of(func, own), LinearAccess::of(func, image)) else {
            return !func.flags(own).contains(Flags::TRAPS)
                && self.same(func.args(own)[0], func.args(image)[0]);
        };
        let further = i128::from(theirs.offset) - i128::from(ours.offset);
        match (ours.index, theirs.index) {
            _ if ours.memory != theirs.memory => false,
            (None, None) => further == 0,
            (Some(own), Some(image)) if further == 0 => self.same(own, image),
            // `zext(p) + 4` is `zext(p + 4)` unless `p` wraps. The test shows that the template's index does not, and
            // the copy's index is that of an earlier iteration, or above it.
            (Some(own), Some(image)) if func.ty(own) == func.ty(image) => {
                let step = self.same_counter(own, self.place.resolve(image), further);
                let travelled =
                    |step| self.view.scev.as_constant(step).map(|step| step.signed() * self.number as i128);
                step.and_then(travelled).is_some_and(|travelled| (0..=travelled).contains(&further))
            }
            _ => false,
        }
    }

    /// If `image + further` is the counter `own` in this copy: what each copy adds to it.
    fn same_counter(&self, own: Value, image: Value, further: i128) -> Option<Expr> {
        let scev = self.view.scev;
        let (own, image) = (scev.expr(own)?, scev.expr(image)?);
        let step = self.template.step(self.view, own)?;
        let number = scev.constant(loopwright_ir::Int::new(scev.width(own), self.number as u128));
        let expected = scev.add_constant(scev.add(own, scev.mul(step, number)), -further);
        self.place.agrees(image, expected, step).then_some(step)
    }
}
