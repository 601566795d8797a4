//! Control: the step loop, edges, calls and exceptions.

mod operations;
mod vectors;

use crate::memory::Kind;
use crate::{Datum, Frame, Host, Machine, Observer, Reply, Request, Stop, Trap, Undefined};
use loopwright_ir::semantics::Scalar;
use loopwright_ir::{Edge, Flags, Function, Inst, Op, Payload, Traits, Type, Value};
use smallvec::SmallVec;
use std::collections::BTreeMap;

type Data = SmallVec<[Datum; 6]>;

/// One call in progress.
#[derive(Clone, Copy)]
struct Activation<'m> {
    func: &'m Function,
    inst: Inst,
    /// Where its values start.
    base: usize,
    /// The number of stack objects when it was called.
    stack_height: usize,
}

impl Activation<'_> {
    /// What it counts against the memory limit, which is thereby a limit on recursion too.
    fn cost(&self) -> i64 {
        (size_of::<Self>() + size_of::<Datum>() * self.func.value_bound()) as i64
    }
}

pub(crate) struct Run<'r, 'm, H, O> {
    machine: &'r mut Machine<'m>,
    host: &'r mut H,
    observer: &'r mut O,
    current: Activation<'m>,
    callers: Vec<Activation<'m>>,
    /// The values of all activations, each indexed by handle.
    values: Vec<Datum>,
    /// The lanes of those that are vectors, by their position in `values`.
    vectors: BTreeMap<usize, Vec<Scalar>>,
}

/// The observer's view. A macro, so that the observer itself can be borrowed beside it.
macro_rules! frame {
    ($run:expr) => {
        Frame {
            func: $run.current.func,
            values: &$run.values[$run.current.base..],
            addresses: &$run.machine.addresses,
            depth: $run.callers.len(),
        }
    };
}

impl<'r, 'm, H: Host, O: Observer> Run<'r, 'm, H, O> {
    pub fn to_completion(
        machine: &'r mut Machine<'m>,
        host: &'r mut H,
        observer: &'r mut O,
        func: &'m Function,
        args: &[Datum],
    ) -> Result<Vec<Datum>, Stop> {
        if args.len() != func.params(func.entry()).len() {
            return Err(Undefined::BadCall.into());
        }
        let current = Self::activate(machine, func, 0)?;
        let mut run = Self {
            machine,
            host,
            observer,
            current,
            callers: Vec::new(),
            values: Vec::new(),
            vectors: BTreeMap::new(),
        };
        let outcome = run.enter_function(args).and_then(|()| run.steps());
        run.machine.position = Some((run.current.func, run.current.inst));
        while run.leave_function()? {}
        outcome
    }

    fn steps(&mut self) -> Result<Vec<Datum>, Stop> {
        loop {
            if self.machine.steps >= self.machine.settings.steps {
                return Err(Stop::StepLimit);
            }
            self.machine.steps += 1;
            self.observer.before(frame!(self), self.current.inst);
            match self.step() {
                Ok(None) => {}
                Ok(Some(results)) => return Ok(results),
                Err(Stop::Unwind(exception)) => self.unwind(exception)?,
                Err(stop) => return Err(stop),
            }
        }
    }

    /// Runs one instruction. Yields the results once the outermost call returns.
    fn step(&mut self) -> Result<Option<Vec<Datum>>, Stop> {
        let Activation { func, inst, .. } = self.current;
        let args = func.args(inst);
        match func.op(inst) {
            Op::Jump => self.take_edge(0)?,
            Op::Branch => self.take_edge(usize::from(self.get(args[0]).required()? == 0))?,
            Op::Switch => {
                let chosen = self.get(args[0]).required()?;
                let case = args[1..].iter().position(|&case| self.get(case).bits == chosen);
                self.take_edge(case.map_or(0, |case| case + 1))?;
            }
            Op::Return => {
                let mut results = self.get_all(args);
                if self.callers.is_empty() {
                    return Ok(Some(results.into_vec()));
                }
                self.leave_function()?;
                self.complete_call(&mut results)?;
            }
            Op::Call(_) | Op::Invoke(..) => self.call()?,
            Op::Opaque(payload, _) | Op::OpaqueTerminator(payload, _) => self.opaque(payload)?,
            Op::Resume => return Err(Stop::Unwind(self.get(args[0]))),
            Op::Trap(code) => return Err(Trap::Code(code).into()),
            Op::Unreachable => return Err(Undefined::Unreachable.into()),
            Op::IndirectJump => return Err(Stop::Unsupported("an indirect jump".to_owned())),
            op => {
                let mut results = [Datum::POISON; 2];
                self.operate(op, &mut results)?;
                self.define_results(&mut results[..func.results(inst).len()])?;
                self.advance()?;
            }
        }
        Ok(None)
    }

    fn get(&self, value: Value) -> Datum {
        self.values[self.current.base + value.index()]
    }

    fn get_all(&self, values: &[Value]) -> Data {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn set(&mut self, value: Value, datum: Datum) {
        self.values[self.current.base + value.index()] = datum;
    }

    fn advance(&mut self) -> Result<(), Stop> {
        self.current.inst = self.current.func.next_inst(self.current.inst).ok_or(Undefined::Unreachable)?;
        Ok(())
    }

    fn define_results(&mut self, results: &mut [Datum]) -> Result<(), Stop> {
        let Activation { func, inst, .. } = self.current;
        if let (Some(facts), Some(first)) = (func.notes(inst).facts, results.first_mut()) {
            *first = self.promised(*first, &self.machine.module.globals[facts])?;
        }
        self.define_unchecked(results);
        Ok(())
    }

    fn define_unchecked(&mut self, results: &mut [Datum]) {
        let Activation { func, inst, .. } = self.current;
        self.observer.after(frame!(self), inst, results);
        func.results(inst).zip(results).for_each(|(value, datum)| self.set(value, *datum));
    }

    fn take_edge(&mut self, index: usize) -> Result<(), Stop> {
        let Activation { func, inst, .. } = self.current;
        let edge: Edge = *func.outgoing(func.block_of(inst)).get(index).ok_or(Undefined::Unreachable)?;
        let target = func.target(edge);
        // All arguments are read before any parameter is written.
        let args = self.get_all(func.edge_args(edge));
        self.pass_vectors(edge)?;
        func.params(target).iter().zip(&args).for_each(|(&param, &arg)| self.set(param, arg));
        self.current.inst = func.first_inst(target).ok_or(Undefined::Unreachable)?;
        self.observer.enter(frame!(self), target, Some(edge));
        Ok(())
    }

    fn activate(machine: &mut Machine<'m>, func: &'m Function, base: usize) -> Result<Activation<'m>, Stop> {
        let inst = func.first_inst(func.entry()).ok_or(Undefined::Unreachable)?;
        let activation = Activation { func, inst, base, stack_height: machine.memory.stack_height() };
        machine.memory.charge(activation.cost()).map(|()| activation)
    }

    fn enter_function(&mut self, args: &[Datum]) -> Result<(), Stop> {
        let (func, globals) = (self.current.func, &self.machine.module.globals);
        self.values.extend_from_slice(self.machine.blank_frame(func));
        for (&param, &(mut arg)) in func.params(func.entry()).iter().zip(args) {
            if let Some(attributes) = globals.attributes(func, param) {
                if let Some(size) = attributes.byval {
                    let copy = self.machine.memory.create(Kind::Stack, size, attributes.align.max(16))?;
                    self.machine.memory.copy(copy, std::mem::replace(&mut arg, copy), size)?;
                }
                arg = self.promised(arg, attributes)?;
            }
            self.set(param, arg);
        }
        self.observer.enter(frame!(self), func.entry(), None);
        Ok(())
    }

    /// Drops the current activation, and says whether there was a caller to go back to.
    fn leave_function(&mut self) -> Result<bool, Stop> {
        self.machine.memory.pop_stack(self.current.stack_height);
        self.machine.memory.charge(-self.current.cost())?;
        self.values.truncate(self.current.base);
        Ok(self.callers.pop().map(|caller| self.current = caller).is_some())
    }

    /// The types that the current call expects back.
    fn expected_results(&self) -> impl ExactSizeIterator<Item = Type> + use<'m, H, O> {
        let Activation { func, inst, .. } = self.current;
        let count = func.results(inst).len() - usize::from(matches!(func.op(inst), Op::Invoke(..)));
        func.results(inst).take(count).map(|result| func.ty(result))
    }

    fn call(&mut self) -> Result<(), Stop> {
        let Activation { func, inst, .. } = self.current;
        let globals = &self.machine.module.globals;
        let (pointer, operands) = (self.get(func.args(inst)[0]), &func.args(inst)[1..]);
        pointer.required()?;
        let (symbol, body) = self.machine.callee(pointer).ok_or(Undefined::BadCall)?;
        let args = self.get_all(operands);
        let Some(callee) = body else {
            let request = Request { func, inst, args: &args, memory: &mut self.machine.memory };
            let reply = self.host.call(&globals[symbol], request)?;
            return self.complete_call(&mut self.fitted(&reply));
        };
        let params = callee.params(callee.entry());
        // A bridge may append operands of its own, so surplus ones are no mistake.
        let fits = operands.len() >= params.len()
            && params.iter().zip(operands).all(|(&param, &operand)| callee.ty(param) == func.ty(operand))
            && (self.expected_results().len() == 0
                || self.expected_results().eq(callee.returns().iter().copied()));
        if !fits {
            return Err(Undefined::BadCall.into());
        }
        if operands.len() > params.len() && globals.traits(callee).contains(Traits::VARIADIC) {
            return Err(Stop::Unsupported(format!("the variadic function @{}", callee.name())));
        }
        let activation = Self::activate(self.machine, callee, self.values.len())?;
        self.callers.push(std::mem::replace(&mut self.current, activation));
        self.enter_function(&args)
    }

    /// A host's results, in the number and the widths that the instruction has.
    fn fitted(&self, reply: &Reply) -> Data {
        let fit = |(index, ty): (usize, Type)| {
            reply.results.get(index).map_or(Datum::UNDEF, |&datum| self.narrowed(datum, ty))
        };
        self.expected_results().enumerate().map(fit).collect()
    }

    fn complete_call(&mut self, results: &mut Data) -> Result<(), Stop> {
        let Activation { func, inst, .. } = self.current;
        if func.flags(inst).contains(Flags::NO_RETURN) {
            return Err(Undefined::Unreachable.into());
        }
        results.truncate(self.expected_results().len());
        self.define_results(results)?;
        if func.op(inst).is_terminator() { self.take_edge(0) } else { self.advance() }
    }

    fn opaque(&mut self, payload: Payload) -> Result<(), Stop> {
        let Activation { func, inst, .. } = self.current;
        let args = self.get_all(func.args(inst));
        let reply = self
            .host
            .opaque(payload, Request { func, inst, args: &args, memory: &mut self.machine.memory })?;
        self.define_results(&mut self.fitted(&reply))?;
        if func.op(inst).is_terminator() { self.take_edge(reply.edge) } else { self.advance() }
    }

    /// Goes to the handler of the innermost `invoke` in progress.
    fn unwind(&mut self, exception: Datum) -> Result<(), Stop> {
        while !matches!(self.current.func.op(self.current.inst), Op::Invoke(..)) {
            if self.callers.is_empty() {
                return Err(Stop::Unwind(exception));
            }
            self.leave_function()?;
        }
        let Activation { func, inst, .. } = self.current;
        let mut results: Data = self.expected_results().map(|_| Datum::POISON).collect();
        results.extend(func.results(inst).next_back().map(|last| self.narrowed(exception, func.ty(last))));
        self.define_unchecked(&mut results);
        self.take_edge(1)
    }
}
