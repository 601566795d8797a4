//! Vectors. Their lanes are kept beside the other values, which leaves a [`Datum`] small.

use super::{Activation, Run};
use crate::datum::State;
use crate::{Datum, Host, Observer, Stop};
use loopwright_ir::semantics::Scalar;
use loopwright_ir::{Constant, Edge, Lane, Op, Value};

impl<H: Host, O: Observer> Run<'_, '_, H, O> {
    /// Whether the current instruction takes or gives a vector.
    pub(super) fn has_vector(&self, op: Op) -> bool {
        let Activation { func, inst, .. } = self.current;
        match op {
            Op::Vector(_) => true,
            Op::Load(_) | Op::Select | Op::Freeze => func.ty(func.result(inst)).lanes().is_some(),
            Op::Store(_) => func.ty(func.args(inst)[1]).lanes().is_some(),
            _ => false,
        }
    }

    /// Runs an instruction that [has a vector](Self::has_vector), and returns its result if that is a scalar.
    pub(super) fn operate_on_vectors(&mut self, op: Op) -> Result<Datum, Stop> {
        let Activation { func, inst, base, .. } = self.current;
        let args = func.args(inst);
        let value = if let Op::Store(_) = op { args[1] } else { func.result(inst) };
        let (lane, count) = func.ty(value).lanes().unwrap_or((Lane::I1, 1));
        let lanes = match op {
            Op::Load(access) | Op::Store(access) => {
                let is_there =
                    |pointer| self.machine.memory.bytes(pointer, access.size().into()).map(|_| pointer);
                let start = self.trapping(self.aligned(access).and_then(is_there))?;
                let (size, mut lanes) = (
                    lane.bits() / 8,
                    if let Op::Store(_) = op { self.lanes(value)? } else { vec![None; count.into()] },
                );
                for (at, content) in (0..).zip(&mut lanes) {
                    let address = self.machine.memory.offset(start, at * i64::from(size));
                    if let Op::Store(_) = op {
                        let stored = self.machine.memory.store(address, size, (*content).into());
                        self.trapping(stored)?;
                    } else {
                        *content = self.settled(self.machine.memory.load(address, size)?, lane.ty())?;
                    }
                }
                lanes
            }
            Op::Freeze => {
                let lanes = self.lanes(args[0])?;
                lanes.into_iter().map(|content| content.or_else(|| Some(self.choose(lane.ty())))).collect()
            }
            Op::Vector(kind) => {
                let operands = args.iter().map(|&arg| self.lanes(arg)).collect::<Result<Vec<_>, _>>()?;
                let operands: Vec<&[Scalar]> = operands.iter().map(Vec::as_slice).collect();
                let lanes = kind.evaluate(func.flags(inst), func.ty(args[0]), func.ty(value), &operands);
                lanes.ok_or_else(|| Stop::Unsupported(format!("the operation {op:?}")))?
            }
            _ => match self.scalar(args[0])? {
                Some(truth) => self.lanes(args[2 - usize::from(truth != 0)])?,
                None => vec![None; count.into()],
            },
        };
        let first = lanes[0].into();
        if count > 1 && !matches!(op, Op::Store(_)) {
            self.vectors.insert(base + value.index(), lanes);
        }
        Ok(first)
    }

    /// The lanes of a vector, or a scalar as one lane.
    fn lanes(&mut self, value: Value) -> Result<Vec<Scalar>, Stop> {
        let Activation { func, base, .. } = self.current;
        let Some((lane, count)) = func.ty(value).lanes() else { return Ok(vec![self.scalar(value)?]) };
        let state = match func.as_constant(value) {
            None => {
                return self.vectors.get(&(base + value.index())).cloned().ok_or_else(Stop::unknown_value);
            }
            Some(Constant::Bits(_)) => State::Defined,
            Some(Constant::Poison) => State::Poison,
            Some(Constant::Undef) => State::Undef,
            Some(_) => State::Unknown,
        };
        (0..count).map(|_| self.settled(Datum::of_state(state), lane.ty())).collect()
    }

    /// Hands the vectors among the arguments of `edge` to their parameters, all at once.
    pub(super) fn pass_vectors(&mut self, edge: Edge) -> Result<(), Stop> {
        let Activation { func, base, .. } = self.current;
        let mut passed = Vec::new();
        for (&param, &arg) in func.params(func.target(edge)).iter().zip(func.edge_args(edge)) {
            if func.ty(param).lanes().is_some() {
                passed.push((base + param.index(), self.lanes(arg)?));
            }
        }
        self.vectors.extend(passed);
        Ok(())
    }
}
