//! Builds the fused nest, and makes the original its remainder.

use super::super::emit::Emitter;
use super::super::nest::{Nest, Param};
use super::super::test::Original;
use super::super::values::accessed_value;
use super::sharing::{Fate, Sharing};
use super::{Flow, Jam};
use crate::tools::clone::Cloner;
use crate::tools::fold::build;
use loopwright_ir::{BinOp, Disabled, Flags, Function, Inst, IntPred, LoopRole, Op, Request, Type, Value};

struct Jammer<'a> {
    emitter: Emitter<'a>,
    nest: Nest,
    flow: Flow,
    sharing: Sharing,
    /// One for each copy.
    cloners: Vec<Cloner<'static>>,
}

pub fn apply(func: &mut Function, Jam { mut nest, factor, flow, sharing }: Jam) {
    let mut emitter = Emitter::new(func, &mut nest, Original::Kept);
    let cloners = (0..factor).map(|_| emitter.cloner(&nest)).collect();
    let last = nest.root().last;
    let last = emitter.term(&mut nest, last);
    // Counted in back edges, since the trips may be 2^64.
    let beyond_first_group = emitter.binary_int(BinOp::Sub, last, factor as i128 - 1);
    let last_group = emitter.binary_int(BinOp::UDiv, beyond_first_group, factor as i128);
    let left = emitter.binary_int(BinOp::URem, beyond_first_group, factor as i128);
    let first: Vec<Value> =
        nest.root().params.iter().map(|param| emitter.func.resolve(param.first)).collect();
    let groups = emitter.open(nest.root(), last_group, &first);
    let iteration = emitter.binary_int(BinOp::Mul, groups.index, factor as i128);

    let mut jammer = Jammer { emitter, nest, flow, sharing, cloners };
    jammer.fore(&groups.params);
    jammer.inner_loop(iteration);
    let next = jammer.aft();
    let Jammer { mut emitter, nest, cloners, .. } = jammer;
    emitter.close(&groups, &next);

    let original = &nest.root().body;
    let (exit, exit_args) =
        (emitter.func.target(original.exits[0]), emitter.exit_args(&cloners[factor - 1], &nest));
    let zero = emitter.func.int(emitter.func.ty(left), 0);
    let is_done = emitter.op(Op::ICmp(IntPred::Eq), Flags::empty(), left, zero);
    let [done, _] = emitter.builder().branch(is_done, (exit, &exit_args), (original.header(), &next));
    if emitter.func.as_int(is_done).is_some_and(|is_done| is_done.is_one()) {
        emitter.func.keep_only_edge(done);
    }
    emitter.finish();
    original.add_role(func, LoopRole::REMAINDER);
    for header in [groups.header, original.header()] {
        let hints = func.loop_hints_mut(header);
        hints.unroll_and_jam = Request::None;
        hints.disabled |= Disabled::UNROLL_AND_JAM;
    }
}

impl Jammer<'_> {
    /// Gives the outer parameters of a copy the values that the copy before it has worked out so far.
    fn hand_on(&mut self, copy: usize) {
        for param in &self.nest.root().params {
            let value = self.cloners[copy - 1].value(self.emitter.func, param.next);
            self.cloners[copy].bind(param.value, value);
        }
    }

    fn fore(&mut self, params: &[Value]) {
        let outer = self.nest.root().params.clone();
        outer.iter().zip(params).for_each(|(param, &value)| self.cloners[0].bind(param.value, value));
        let mut counters = params.to_vec();
        for copy in 0..self.cloners.len() {
            if copy > 0 {
                self.hand_on(copy);
            }
            for (param, counter) in outer.iter().zip(&mut counters) {
                let Some((step, flags)) = param.step else { continue };
                let step = self.emitter.term(&mut self.nest, step);
                self.cloners[copy].bind(param.value, *counter);
                *counter = self.emitter.advance(*counter, step, flags);
            }
            let (cloner, outer) = (&mut self.cloners[copy], self.nest.root());
            self.emitter.steps(cloner, &outer.fore, |_| true);
            let is_early = |inst| self.flow.early.insts.contains(&inst);
            self.emitter.steps(cloner, &outer.aft, is_early);
        }
    }

    /// Returns the values with which the next group begins.
    fn aft(&mut self) -> Vec<Value> {
        for copy in 0..self.cloners.len() {
            for param in self.nest.root().params.iter().filter(|param| copy > 0 && param.step.is_none()) {
                let value = self.cloners[copy - 1].value(self.emitter.func, param.next);
                self.cloners[copy].bind(param.value, value);
            }
            // The parameters of fore blocks may be other names for those values.
            self.emitter.steps(&mut self.cloners[copy], &self.nest.root().fore, |_| false);
            let is_late = |inst| !self.flow.early.insts.contains(&inst);
            self.emitter.steps(&mut self.cloners[copy], &self.nest.root().aft, is_late);
        }
        let last = &self.cloners[self.cloners.len() - 1];
        self.nest.root().params.iter().map(|param| last.value(self.emitter.func, param.next)).collect()
    }

    /// Whether the copies need only one of this parameter: a counter that they all agree on, or a reduction.
    fn is_shared(&self, param: &Param) -> bool {
        self.is_reduced(param)
            || (param.step.is_some() && self.nest.is_invariant(self.emitter.func, param.first))
    }

    fn is_reduced(&self, param: &Param) -> bool {
        self.flow.reductions.iter().any(|scalar| scalar.params[0] == param.value)
    }

    fn inner_loop(&mut self, iteration: Value) {
        let (params, factor) = (self.nest.innermost().params.clone(), self.cloners.len());
        let slots: Vec<(usize, Param)> = (0..factor)
            .flat_map(|copy| params.iter().map(move |&param| (copy, param)))
            .filter(|(copy, param)| *copy == 0 || !self.is_shared(param))
            .collect();
        let mut first: Vec<Value> = slots
            .iter()
            .map(|&(copy, param)| self.cloners[copy].value(self.emitter.func, param.first))
            .collect();
        let rows = self.rows(iteration);
        for at in 0..self.sharing.registers.len() {
            first.push(self.load_register(at, &rows));
        }
        let last = self.nest.innermost().last;
        let last = self.emitter.term(&mut self.nest, last);
        let lp = self.emitter.open(self.nest.innermost(), last, &first);
        let pointers = self.pointers(&rows, lp.index);

        let mut own = lp.params.iter().copied();
        let mut args: Vec<Value> = own.by_ref().take(params.len()).collect();
        for copy in 0..factor {
            for (param, arg) in params.iter().zip(&mut args).filter(|_| copy > 0) {
                if self.is_reduced(param) {
                    *arg = self.cloners[copy - 1].value(self.emitter.func, param.next);
                } else if !self.is_shared(param) {
                    *arg = own.next().expect("there is a parameter for each slot");
                }
            }
            self.emitter.body(&mut self.cloners[copy], &self.nest, &args, &self.flow.updates);
        }
        let registers = &lp.params[slots.len()..];
        let values = self.share(&pointers, registers);

        let mut next = Vec::new();
        for (copy, param) in slots {
            let copy = if self.is_reduced(&param) { factor - 1 } else { copy };
            next.push(self.cloners[copy].value(self.emitter.func, param.next));
        }
        let kept = self.sharing.registers.iter().zip(registers);
        next.extend(kept.map(|(register, &held)| register.last_store.map_or(held, |store| values[store])));
        self.emitter.close(&lp, &next);
        for at in 0..self.sharing.registers.len() {
            self.store_register(at, &rows, &values);
        }
    }

    /// Each stream's pointer for the first inner iteration of the group that begins at `iteration`.
    fn rows(&mut self, iteration: Value) -> Vec<Value> {
        let rows = self.sharing.streams.iter().map(|stream| {
            let [start, stride] =
                [stream.start, stream.outer].map(|term| self.emitter.term(&mut self.nest, term));
            let offset = self.emitter.scale(stride, iteration);
            self.emitter.advance(start, offset, Flags::empty())
        });
        rows.collect()
    }

    /// Each stream's pointer for the inner iteration `index`.
    fn pointers(&mut self, rows: &[Value], index: Value) -> Vec<Value> {
        let pointers = (0..rows.len()).map(|stream| {
            let stride = self.emitter.term(&mut self.nest, self.sharing.streams[stream].inner);
            let offset = self.emitter.scale(stride, index);
            let anchor = self.sharing.addresses.iter().position(|&address| address == Some((stream, 0)));
            let flags = anchor.map_or(Flags::empty(), |copy| self.bounds(copy));
            self.emitter.advance(rows[stream], offset, flags)
        });
        pointers.collect()
    }

    fn original(&self, copy: usize) -> Inst {
        self.sharing.insts[copy % self.sharing.insts.len()]
    }

    /// Every pointer that is computed from a stream is accessed, so it is in bounds if the original was.
    fn bounds(&self, copy: usize) -> Flags {
        let func = &*self.emitter.func;
        let address =
            func.def_inst(func.args(self.original(copy))[0]).filter(|&inst| func.op(inst) == Op::PtrAdd);
        let is_in_bounds = address.is_some_and(|inst| func.flags(inst).contains(Flags::INBOUNDS));
        if is_in_bounds && self.sharing.has_bases { Flags::INBOUNDS | Flags::NSW } else { Flags::empty() }
    }

    /// The address of a copy of an access, if it belongs to one of the streams, which are at `pointers`.
    fn address(&mut self, copy: usize, pointers: &[Value]) -> Option<Value> {
        let (stream, gap) = self.sharing.addresses[copy]?;
        let gap = self.emitter.func.int(self.emitter.func.offset_type(), gap);
        Some(self.emitter.advance(pointers[stream], gap, self.bounds(copy)))
    }

    fn load_register(&mut self, at: usize, rows: &[Value]) -> Value {
        let copy = self.sharing.registers[at].first;
        let address = self.address(copy, rows).expect("a register has a stream");
        self.emitter.load_like(self.original(copy), address)
    }

    fn store_register(&mut self, at: usize, rows: &[Value], values: &[Value]) {
        let Some(copy) = self.sharing.registers[at].last_store else { return };
        let address = self.address(copy, rows).expect("a register has a stream");
        self.emitter.store_like(self.original(copy), address, values[copy]);
    }

    /// Carries out the fates of the accesses, and returns the value that each loads or stores.
    fn share(&mut self, pointers: &[Value], registers: &[Value]) -> Vec<Value> {
        let mut values = Vec::new();
        for copy in 0..self.sharing.fates.len() {
            let cloner = &self.cloners[copy / self.sharing.insts.len()];
            let inst =
                cloner.copies.inst(self.original(copy)).expect("a plain cloner copies every instruction");
            let func = &mut *self.emitter.func;
            let own = accessed_value(func, inst);
            values.push(match self.sharing.fates[copy] {
                Fate::Forwarded(source) => values[source],
                Fate::Register(register) => registers[register],
                Fate::Kept | Fate::Dropped => own,
            });
            match self.sharing.fates[copy] {
                Fate::Dropped => func.remove_inst(inst),
                Fate::Forwarded(_) | Fate::Register(_) => func.replace_inst(inst, values[copy]),
                Fate::Kept => {
                    // A load may now stand for others, which promised nothing of the value.
                    func.notes_mut(inst).facts = None;
                    if let Some((stream, gap)) = self.sharing.addresses[copy] {
                        let (flags, func) = (self.bounds(copy), &mut *self.emitter.func);
                        let args = [pointers[stream], func.int(func.offset_type(), gap)];
                        let address = build(&mut func.before(inst), Op::PtrAdd, flags, &args, Type::Ptr);
                        func.set_arg(inst, 0, address);
                    }
                }
            }
        }
        values
    }
}
