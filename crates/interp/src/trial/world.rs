//! The stand-ins for everything outside the module, and the observer that keeps count.

use crate::datum::State;
use crate::{Datum, Frame, Host, Memory, Observer, Reply, Request, Stop, Trap, Undefined};
use loopwright_ir::{
    Attributes, Block, Edge, Effects, Flags, Function, Inst, Op, Payload, SymbolData, Type, Value,
};
use rustc_hash::FxHasher;
use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};

/// Something that the outside world saw happen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Event {
    what: String,
    args: Vec<Option<u128>>,
    /// A hash of the memory that could be read then.
    memory: u64,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args: Vec<_> =
            self.args.iter().map(|arg| arg.map_or("poison".into(), |bits| bits.to_string())).collect();
        write!(f, "{}({}) with memory {:04x}", self.what, args.join(", "), self.memory >> 48)
    }
}

/// The bits of `datum` as they compare between runs: where a stack object lies is up to the compiler.
pub(super) fn portable(datum: Datum) -> Datum {
    let is_on_stack = datum.origin.is_some_and(|origin| origin.is_on_stack());
    Datum { bits: if is_on_stack { 0 } else { datum.bits }, origin: None, ..datum }
}

pub(super) struct World<'a> {
    pub events: &'a RefCell<Vec<Event>>,
    /// The objects that anybody may read.
    pub readable: Vec<Datum>,
    /// The objects that anybody may write.
    pub writable: Vec<Datum>,
}

impl World<'_> {
    fn act(
        &self,
        what: String,
        effects: Effects,
        params: &[Attributes],
        request: Request<'_>,
    ) -> Result<Reply, Stop> {
        let Request { func, inst, args, memory } = request;
        let operands = &func.args(inst)[usize::from(func.op(inst).is_call())..];
        let results = func.results(inst).map(|result| func.ty(result));
        if effects.is_empty() && !func.op(inst).is_terminator() && args.iter().any(|arg| arg.is_poison()) {
            return Ok(Reply { results: results.map(|_| Datum::POISON).collect(), edge: 0 });
        }
        let bits: Vec<u128> = args.iter().map(|&arg| portable(arg).required()).collect::<Result<_, _>>()?;
        let pointers = (0..args.len()).filter(|&index| func.ty(operands[index]) == Type::Ptr);

        let mut hasher = FxHasher::default();
        for index in pointers.clone().filter(|_| effects.contains(Effects::READS_ARGS)) {
            digest(memory, args[index], 4, &mut hasher)?;
        }
        for &object in self.readable.iter().filter(|_| effects.contains(Effects::READS_OTHER)) {
            digest(memory, object, u64::MAX, &mut hasher)?;
        }
        let seen = hasher.finish();
        (&what, &bits).hash(&mut hasher);
        let never_returns = func.flags(inst).contains(Flags::NO_RETURN)
            || what.starts_with("@panic")
            || what.starts_with("@abort");
        let stop = match bits.first() {
            _ if never_returns => Some(Stop::Abort),
            Some(0) if effects == Effects::MAY_TRAP => Some(Trap::Code(0).into()),
            Some(0) if effects == Effects::MAY_BE_UNDEFINED => Some(Undefined::Assumption.into()),
            Some(0) => None,
            first if what.starts_with("@exit") => Some(Stop::Exit(first.map_or(0, |&bits| bits as i32))),
            first => {
                what.starts_with("@throw").then(|| Stop::Unwind(Datum::new(first.map_or(1, |&bits| bits))))
            }
        };
        if effects.contains(Effects::OBSERVABLE) || never_returns {
            let mut events = self.events.borrow_mut();
            events.push(Event { what, args: bits.iter().copied().map(Some).collect(), memory: seen });
            events.len().hash(&mut hasher);
        }
        stop.map_or(Ok(()), Err)?;

        let hash = hasher.finish();
        let through_args = pointers.filter(|&index| {
            effects.contains(Effects::WRITES_ARGS) && !params.get(index).is_some_and(|param| param.readonly)
        });
        let others = self.writable.iter().filter(|_| effects.contains(Effects::WRITES_OTHER));
        for pointer in through_args.map(|index| args[index]).chain(others.copied()) {
            // A stand-in keeps to memory that is there.
            memory.write(pointer, &[hash as u8 % 16]).ok();
        }
        let result = |(index, ty): (u32, Type)| {
            let hash = hash.rotate_right(8 * index);
            Datum::new(match ty {
                Type::F32 => f32::from(hash as u8).to_bits().into(),
                Type::F64 => f64::from(hash as u8).to_bits().into(),
                Type::Ptr => 0,
                _ => hash.into(),
            })
        };
        let edges = func.outgoing(func.block_of(inst)).len().max(1);
        let edge = bits.first().map_or(0, |&first| (first % edges as u128) as usize);
        Ok(Reply { results: (0..).zip(results).map(result).collect(), edge })
    }
}

/// Hashes up to `most` bytes behind `pointer`. To show poison to the world is undefined.
fn digest(memory: &Memory, pointer: Datum, most: u64, hasher: &mut FxHasher) -> Result<(), Stop> {
    let Some(size) = memory.extent(pointer) else { return Ok(()) };
    for bytes in memory.bytes(pointer, size.min(most))?.chunks(8) {
        if bytes.iter().any(|byte| byte.state == State::Poison) {
            return Err(Undefined::Poison.into());
        }
        hasher.write_u64(bytes.iter().fold(1, |word, byte| word << 8 | u64::from(byte.value)));
    }
    Ok(())
}

/// A new object of zeros.
fn allocate(memory: &mut Memory, size: u64) -> Result<Datum, Stop> {
    let object = memory.allocate(size, 16)?;
    memory.fill(object, Datum::new(0), size).map(|()| object)
}

/// Moves the object that the pointer at `root` points to.
fn collect(memory: &mut Memory, root: Datum) -> Result<(), Stop> {
    let old = memory.load(root, memory.pointer_size())?;
    let size = memory.extent(old).ok_or(Undefined::Dead)?;
    let new = allocate(memory, size)?;
    memory.copy(new, old, size)?;
    memory.free(old)?;
    memory.store(root, memory.pointer_size(), new)
}

impl Host for World<'_> {
    fn call(&mut self, callee: &SymbolData, request: Request<'_>) -> Result<Reply, Stop> {
        let callable = callee.callable().ok_or(Undefined::BadCall)?;
        let effects = callable.effects & request.func.effects(request.inst);
        let Request { func, inst, args, memory } = request;
        if let ("collect", &[root]) = (callee.name.as_str(), args) {
            return collect(memory, root).map(|()| Reply::default());
        }
        let reply = self.act(
            format!("@{}", callee.name),
            effects,
            &callable.params,
            Request { func, inst, args, memory },
        )?;
        match (callee.name.as_str(), args) {
            ("allocate", &[size]) => return allocate(memory, size.required()? as u64).map(Reply::from),
            ("release", &[object]) => memory.free(object)?,
            _ => {}
        }
        Ok(reply)
    }

    fn opaque(&mut self, payload: Payload, request: Request<'_>) -> Result<Reply, Stop> {
        self.act(format!("opaque {}", payload.as_u32()), request.func.effects(request.inst), &[], request)
    }
}

/// Logs volatile accesses, counts checks, makes chosen guards fail early, and passes all on to `inner`.
pub(super) struct Recorder<'a, O> {
    pub events: &'a RefCell<Vec<Event>>,
    pub inner: &'a mut O,
    pub checks: u64,
    /// For each chance to fail early, the number of events before it.
    pub chances: Vec<usize>,
    pub fail_at: &'a [usize],
}

/// Whether `edge` leads straight to a trap or to the end of a call that does not return.
fn is_failure(func: &Function, edge: Edge) -> bool {
    let follow =
        |&block: &Block| if let [only] = *func.outgoing(block) { Some(func.target(only)) } else { None };
    let ends = std::iter::successors(Some(func.target(edge)), follow)
        .take(4)
        .filter_map(|block| func.terminator(block));
    ends.into_iter().any(|end| matches!(func.op(end), Op::Trap(_) | Op::Unreachable))
}

impl<O: Observer> Observer for Recorder<'_, O> {
    fn enter(&mut self, frame: Frame<'_>, block: Block, by: Option<Edge>) {
        self.inner.enter(frame, block, by);
    }

    fn before(&mut self, frame: Frame<'_>, inst: Inst) {
        let func = frame.func();
        self.checks += u64::from(match func.op(inst) {
            Op::Guard(_) | Op::TrapIf(_) => true,
            Op::Branch => func.outgoing(func.block_of(inst)).iter().any(|&edge| is_failure(func, edge)),
            _ => false,
        });
        if func.flags(inst) & (Flags::VOLATILE | Flags::POLL) == Flags::VOLATILE {
            // A pointer that was made from an integer has no origin, but the stack is the upper half of the addresses.
            let logged = |&arg: &Value| match portable(frame.value(arg)).bits() {
                Some(bits) if func.ty(arg) == Type::Ptr && bits >> (func.pointer_bits() - 1) != 0 => Some(0),
                bits => bits,
            };
            let args = func.args(inst).iter().map(logged).collect();
            self.events.borrow_mut().push(Event { what: "volatile access".to_owned(), args, memory: 0 });
        }
        self.inner.before(frame, inst);
    }

    fn after(&mut self, frame: Frame<'_>, inst: Inst, results: &mut [Datum]) {
        self.inner.after(frame, inst, results);
    }

    fn fails_early(&mut self) -> bool {
        self.chances.push(self.events.borrow().len());
        self.fail_at.contains(&(self.chances.len() - 1))
    }
}
