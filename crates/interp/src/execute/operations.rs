//! The instructions after which control goes straight on.

use super::{Activation, Run};
use crate::datum::State;
use crate::memory::Kind;
use crate::{Datum, Host, Observer, Stop, Trap, Undefined};
use loopwright_ir::semantics::{Outcome, Shape, evaluate};
use loopwright_ir::{Access, Attributes, Flags, Int, Op, Type, Value};

impl<H: Host, O: Observer> Run<'_, '_, H, O> {
    pub(super) fn operate(&mut self, op: Op, results: &mut [Datum; 2]) -> Result<(), Stop> {
        let Activation { func, inst, .. } = self.current;
        let args = func.args(inst);
        match op {
            _ if self.has_vector(op) => results[0] = self.operate_on_vectors(op)?,
            Op::Freeze => {
                let datum = self.get(args[0]);
                let is_loose = matches!(datum.state, State::Poison | State::Undef);
                results[0] = if is_loose { Datum::new(self.choose(func.ty(args[0]))) } else { datum };
            }
            Op::Hide | Op::LinearMemory => results[0] = self.get(args[0]),
            Op::Select if func.flags(inst).is_empty() || !func.ty(args[1]).is_float() => {
                results[0] = self
                    .scalar(args[0])?
                    .map_or(Datum::POISON, |truth| self.get(args[2 - usize::from(truth != 0)]));
            }
            Op::PtrAdd => results[0] = self.ptr_add()?,
            Op::Alloca(access) => {
                let count = args.first().map_or(Ok(1), |&count| self.size(count))?;
                let size = count.saturating_mul(access.size().into());
                results[0] = self.machine.memory.create(Kind::Stack, size, access.align())?;
            }
            Op::Load(access) => {
                let loaded =
                    self.aligned(access).and_then(|pointer| self.machine.memory.load(pointer, access.size()));
                results[0] = self.narrowed(self.trapping(loaded)?, func.ty(func.result(inst)));
            }
            Op::Store(access) => {
                let datum = self.get(args[1]);
                let stored = self
                    .aligned(access)
                    .and_then(|pointer| self.machine.memory.store(pointer, access.size(), datum));
                self.trapping(stored)?;
            }
            Op::MemCopy | Op::MemMove | Op::MemSet => {
                let done = self.bulk(op, self.get(args[0]), self.get(args[1]), self.size(args[2])?);
                self.trapping(done)?;
            }
            Op::LifetimeStart | Op::LifetimeEnd => {
                let pointer = self.get(args[0]);
                self.machine.memory.set_alive(pointer, op == Op::LifetimeStart);
            }
            Op::StackSave => results[0] = Datum::new(self.machine.memory.stack_height() as u128),
            Op::StackRestore => {
                let height = self.get(args[0]).required()? as usize;
                self.machine.memory.pop_stack(height.max(self.current.stack_height));
            }
            Op::DeclareScope(_) => {}
            Op::Assume | Op::TrapIf(_) | Op::Guard(_) => match (op, self.get(args[0]).required()? != 0) {
                (Op::Assume, false) => return Err(Undefined::Assumption.into()),
                (Op::TrapIf(code), true) => return Err(Trap::Code(code).into()),
                (Op::Guard(code), holds) if !holds || self.observer.fails_early() => {
                    return Err(Stop::Guard(code, self.get_all(&args[1..]).into_vec()));
                }
                _ => {}
            },
            Op::WidenableCondition => results[0] = Datum::new((!self.observer.fails_early()).into()),
            _ => *results = self.arithmetic(op)?,
        }
        Ok(())
    }

    fn arithmetic(&mut self, op: Op) -> Result<[Datum; 2], Stop> {
        let Activation { func, inst, .. } = self.current;
        let unsupported = || Stop::Unsupported(format!("the operation {op:?}"));
        let (args, mut scalars) = (func.args(inst), [None; 3]);
        let (Some(&first), Some(result), ..=3) = (args.first(), func.results(inst).next(), args.len()) else {
            return Err(unsupported());
        };
        for (scalar, &arg) in scalars.iter_mut().zip(args) {
            *scalar = self.scalar(arg)?;
        }
        let shape = Shape::new(func.ty(first), func.ty(result), func.pointer_bits());
        match evaluate(op, func.flags(inst), shape, &scalars[..args.len()]) {
            Some(Outcome::One(only)) => Ok([only.into(), Datum::POISON]),
            Some(Outcome::Two(first, second)) => Ok([first.into(), second.into()]),
            Some(Outcome::Undefined) => Err(Undefined::Division.into()),
            Some(Outcome::Trap) => Err(Trap::Division.into()),
            _ => Err(unsupported()),
        }
    }

    fn ptr_add(&mut self) -> Result<Datum, Stop> {
        let Activation { func, inst, .. } = self.current;
        let pointer = self.get(func.args(inst)[0]);
        let [sum, _] = self.arithmetic(Op::PtrAdd)?;
        let sum = Datum { origin: pointer.origin.filter(|_| !sum.is_poison()), ..sum };
        let must_stay = func.flags(inst).contains(Flags::INBOUNDS) && sum.bits != pointer.bits;
        let memory = &self.machine.memory;
        Ok(if must_stay && !(memory.is_in_bounds(pointer) && memory.is_in_bounds(sum)) {
            Datum::POISON
        } else {
            sum
        })
    }

    fn bulk(&mut self, op: Op, to: Datum, source: Datum, size: u64) -> Result<(), Stop> {
        if op == Op::MemSet {
            return self.machine.memory.fill(to, source, size);
        }
        self.machine.memory.copy(to, source, size)?;
        let overlaps = (1..size.into()).contains(&to.bits.abs_diff(source.bits));
        if overlaps && op == Op::MemCopy { Err(Undefined::Overlap.into()) } else { Ok(()) }
    }

    /// The address of the current load or store.
    pub(super) fn aligned(&self, access: Access) -> Result<Datum, Stop> {
        let pointer = self.get(self.current.func.args(self.current.inst)[0]);
        let is_aligned = pointer.required()? as u64 & (access.align() - 1) == 0;
        if is_aligned { Ok(pointer) } else { Err(Undefined::Misaligned.into()) }
    }

    /// Turns a bad address into a trap, if the current instruction asks for that.
    pub(super) fn trapping<T>(&self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        let traps = || self.current.func.flags(self.current.inst).contains(Flags::TRAPS);
        outcome.map_err(|stop| match stop {
            Stop::Undefined(kind) if kind != Undefined::Poison && traps() => Trap::Access.into(),
            _ => stop,
        })
    }

    fn size(&self, value: Value) -> Result<u64, Stop> {
        Ok(u64::try_from(self.get(value).required()?).unwrap_or(u64::MAX))
    }

    /// An operand of arithmetic.
    pub(super) fn scalar(&mut self, value: Value) -> Result<Option<u128>, Stop> {
        self.settled(self.get(value), self.current.func.ty(value))
    }

    /// The bits of `datum`, with a choice made for undef.
    pub(super) fn settled(&mut self, datum: Datum, ty: Type) -> Result<Option<u128>, Stop> {
        match datum.state {
            State::Defined => Ok(Some(datum.bits)),
            State::Poison => Ok(None),
            State::Undef => Ok(Some(self.choose(ty))),
            State::Unknown => Err(Stop::unknown_value()),
        }
    }

    pub(super) fn choose(&mut self, ty: Type) -> u128 {
        self.machine.choices += 1;
        self.narrowed(Datum::new(self.machine.settings.arbitrary), ty).bits
    }

    /// `datum` as a value of type `ty`. Integers and floats have no provenance.
    pub(super) fn narrowed(&self, datum: Datum, ty: Type) -> Datum {
        ty.bits(self.current.func.pointer_bits()).map_or(datum, |width| Datum {
            bits: Int::new(width, datum.bits).unsigned(),
            origin: datum.origin.filter(|_| ty == Type::Ptr),
            ..datum
        })
    }

    /// What a parameter or a result becomes under the promises made of it.
    pub(super) fn promised(&self, datum: Datum, promises: &Attributes) -> Result<Datum, Stop> {
        let is_broken = datum.bits().is_some_and(|bits| {
            promises.range.is_some_and(|(start, end)| bits.wrapping_sub(start) >= end.wrapping_sub(start))
                || promises.nonnull && bits == 0
                || promises.align > 1 && !bits.is_multiple_of(promises.align.into())
        });
        let datum = if is_broken { Datum::POISON } else { datum };
        if datum.state != State::Unknown && (promises.noundef || promises.dereferenceable > 0) {
            datum.required()?;
        }
        if promises.dereferenceable > 0 {
            self.machine.memory.bytes(datum, promises.dereferenceable)?;
        }
        Ok(datum)
    }
}
