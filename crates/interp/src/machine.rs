//! The state of a module between calls: its memory and its symbols.

use crate::datum::State;
use crate::execute::Run;
use crate::memory::Kind;
use crate::{Datum, Host, Memory, Observer, Stop};
use loopwright_ir::{Constant, Data, Function, Inst, Module, Symbol, Value};

/// The limits of a run, and its choices where the IR leaves one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The most instructions to run, over all calls.
    pub steps: u64,
    /// The most bytes in use at once, call frames included.
    pub memory: u64,
    /// The bits that `freeze` gives to poison, and that arithmetic takes undef for.
    pub arbitrary: u128,
}

impl Default for Settings {
    /// No step limit, 1 GiB, and zero.
    fn default() -> Self {
        Self { steps: u64::MAX, memory: 1 << 30, arbitrary: 0 }
    }
}

/// Runs the functions of one module, which share its memory.
///
/// ```
/// use loopwright_interp::{Datum, Machine, Settings};
///
/// let module = loopwright_ir::text::parse("fn @twice(%n: i8) -> i8 { %r = add nsw %n, %n \n ret %r }")?;
/// let mut machine = Machine::new(&module, Settings::default(), &mut ())?;
/// let mut twice = |n| machine.call(&module.functions[0], &[Datum::new(n)], &mut (), &mut ());
/// assert_eq!(twice(21)?, [Datum::new(42)]);
/// assert_eq!(twice(100)?, [Datum::POISON]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Machine<'m> {
    pub(crate) module: &'m Module,
    pub(crate) memory: Memory,
    pub(crate) settings: Settings,
    pub(crate) steps: u64,
    pub(crate) choices: u64,
    pub(crate) position: Option<(&'m Function, Inst)>,
    pub(crate) addresses: Vec<Datum>,
    /// By symbol.
    bodies: Vec<Option<&'m Function>>,
    /// By symbol: the values of a new frame, once the function has been called.
    blank_frames: Vec<Vec<Datum>>,
}

impl<'m> Machine<'m> {
    /// Lays out and initializes the variables of a module that verifies.
    ///
    /// # Errors
    /// If they exceed the memory limit.
    pub fn new(module: &'m Module, settings: Settings, host: &mut impl Host) -> Result<Self, Stop> {
        let globals = &module.globals;
        let mut memory = Memory::new(globals, settings.memory);
        let addresses = globals.symbols().map(|(_, symbol)| match symbol.data() {
            Some(data) if data.size > 0 => memory.create(Kind::Variable, data.size, data.align.max(16)),
            _ => memory.create(Kind::Foreign, 0, 16),
        });
        let addresses: Vec<Datum> = addresses.collect::<Result<_, _>>()?;
        let mut bodies = vec![None; addresses.len()];
        module.functions.iter().for_each(|func| bodies[func.symbol().index()] = Some(func));
        let blank_frames = vec![Vec::new(); addresses.len()];
        let mut machine = Self {
            module,
            memory,
            settings,
            steps: 0,
            choices: 0,
            position: None,
            addresses,
            bodies,
            blank_frames,
        };
        for (handle, symbol) in globals.symbols() {
            if let Some(data) = symbol.data().filter(|data| data.size > 0) {
                machine.initialize(machine.address(handle), data, || host.variable(&symbol.name))?;
            }
        }
        Ok(machine)
    }

    fn initialize(
        &mut self,
        base: Datum,
        data: &Data,
        external: impl FnOnce() -> Option<u64>,
    ) -> Result<(), Stop> {
        let memory = &mut self.memory;
        if let Some(initializer) = &data.initializer {
            memory.fill(base, Datum::new(0), data.size)?;
            memory.write(base, &initializer.bytes)?;
            for &(at, target, offset) in &initializer.pointers {
                let pointer = memory.offset(self.addresses[target.index()], offset);
                memory.store(memory.offset(base, at as i64), memory.pointer_size(), pointer)?;
            }
        } else {
            memory.fill(base, Datum::of_state(State::Unknown), data.size)?;
            if let Some(number) = external() {
                memory.store(base, data.size.min(8) as u32, Datum::new(number.into()))?;
            }
        }
        if data.constant {
            memory.make_constant(base);
        }
        Ok(())
    }

    /// Calls a function of the module, and returns its results.
    ///
    /// # Errors
    /// If it does not return. Memory is then as the function left it.
    pub fn call(
        &mut self,
        func: &'m Function,
        args: &[Datum],
        host: &mut impl Host,
        observer: &mut impl Observer,
    ) -> Result<Vec<Datum>, Stop> {
        Run::to_completion(self, host, observer, func, args)
    }

    /// All memory.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// All memory, for preparing arguments.
    pub fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// A pointer to a symbol.
    pub fn address(&self, symbol: Symbol) -> Datum {
        self.addresses[symbol.index()]
    }

    /// The number of instructions that have run.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The instruction at which the last call ended.
    pub fn position(&self) -> Option<(&'m Function, Inst)> {
        self.position
    }

    /// The symbol that `pointer` points at the start of, and its body.
    pub(crate) fn callee(&self, pointer: Datum) -> Option<(Symbol, Option<&'m Function>)> {
        let index = self.memory.origin_of(pointer)?.symbol_index()?;
        (self.addresses.get(index)?.bits == pointer.bits).then(|| (Symbol::new(index), self.bodies[index]))
    }

    /// The values of `func` before it runs: its constants, and otherwise poison.
    pub(crate) fn blank_frame(&mut self, func: &Function) -> &[Datum] {
        let index = func.symbol().index();
        if self.blank_frames[index].is_empty() {
            let blank = |value: usize| match func.as_constant(Value::new(value)) {
                Some(Constant::Bits(bits)) => Datum::new(bits),
                Some(Constant::Address(symbol, offset)) => self.memory.offset(self.address(symbol), offset),
                Some(Constant::Undef) => Datum::UNDEF,
                Some(Constant::Poison) | None => Datum::POISON,
                Some(_) => Datum::of_state(State::Unknown),
            };
            self.blank_frames[index] = (0..func.value_bound()).map(blank).collect();
        }
        &self.blank_frames[index]
    }
}
