//! Builds a program, and with it the arguments of a few calls.
//!
//! The code is structured, with a handful of variables that every join and every loop header takes as
//! parameters; the needless ones are removed at the end. Whatever the optimizer must not know, such as a
//! loop's limit, is a new parameter of the function, whose value in each call the generator picks on the spot.
//! So it knows the span of every counter, and can keep accesses in bounds or put a length just at the edge.

mod checks;
mod control;
mod counters;
mod heap;
mod inputs;
mod iterators;
mod kernels;
mod lanes;
pub(crate) mod large;
mod loops;
mod memory;
mod narrow;
mod nests;
mod poison;
mod repair;
mod runtime;
mod statements;
mod values;

use crate::dice::Dice;
use crate::tidy;
use inputs::{Input, Spanned};
use loopwright_ir::text::parse;
use loopwright_ir::{
    BinOp, Block, Builder, Callable, CastOp, Constant, Flags, Function, Globals, Inst, Module, Op, Symbol,
    SymbolData, SymbolKind, Traits, Type, Value,
};
pub(crate) use narrow::narrow_pointers;
use statements::Theme;

/// The number of calls that come with a program.
pub(crate) const CALLS: usize = 4;
/// The function that they call.
pub(crate) const ENTRY: &str = "main";

/// The interpreter's stand-ins act on these names and effects.
const PRELUDE: &str = r#"
    type any
    type int(0: any)
    type other(0: any)
    data @shared [size(16), align(16)] = "\03"
    data @grid [internal, size(1024), align(16)] = "\01\00\00\00\02\00\00\00\03"
    data @sink [internal, size(16), align(16)] = "\00"
    data @digits [internal, constant, size(64), align(16)] = "\03\00\00\00\01\00\00\00\04\00\00\00\01\00\00\00\05"
    fn @log [effects(observable)]
    fn @unknown
    fn @hash [effects()]
    fn @peek [effects(reads)]
    fn @touch(_ [uncaptured]) [effects(reads_args, writes_args, may_be_undefined)]
    fn @throw_if [effects(observable, may_unwind)]
    fn @exit_if [effects(observable, may_not_return)]
    fn @panic [cold]
    fn @allocate [effects(observable)]
    fn @release(_ [uncaptured]) [effects(observable, writes_args, may_be_undefined)]
    fn @collect [effects(unknown_call, safepoint)]
"#;

/// A module, and the arguments of each call of [`ENTRY`].
pub(crate) fn program(dice: &mut Dice<'_>, is_big_endian: bool) -> (Module, Vec<Vec<String>>) {
    let mut module = parse(PRELUDE).expect("the prelude is valid");
    module.globals.set_big_endian(is_big_endian);
    let mut shared = Shared {
        unlocked: std::array::from_fn(|call| call == 0 || dice.flip()),
        restricted: [!dice.one_in(4), !dice.one_in(4)],
        is_typed: dice.one_in(4),
        is_flat: dice.one_in(10),
        may_hang: dice.one_in(8),
        is_fast_math: dice.one_in(3),
        helpers: Vec::new(),
        spared: Vec::new(),
    };
    for name in ["helper", "second_helper"].into_iter().take(dice.weighted(&[(5, 0), (2, 1), (1, 2)])) {
        let (func, inputs) = Generator::new(dice, &mut module.globals, &mut shared, name).build();
        shared.helpers.push((func.symbol(), inputs));
        module.functions.push(func);
    }
    let (func, inputs) = Generator::new(dice, &mut module.globals, &mut shared, ENTRY).build();
    module.functions.push(func);
    let arguments = |call: usize| {
        let mut args = memory::array_arguments(dice);
        args.push(dice.number(32).to_string());
        args.extend(inputs.iter().map(|input| input.texts[call].clone()));
        args
    };
    let calls: Vec<Vec<String>> = (0..CALLS).map(arguments).collect();
    repair::drop_false_flags(&mut module, &calls, &shared.spared);
    (module, calls)
}

/// The same for a program as a runtime emits it.
pub(crate) fn runtime_program(dice: &mut Dice<'_>) -> (Module, Vec<Vec<String>>) {
    parsed(runtime::program(dice))
}

/// The same for a loop over an iterator or a container, which is the latter if it `reloads_size`.
pub(crate) fn iterator_program(dice: &mut Dice<'_>, reloads_size: bool) -> (Module, Vec<Vec<String>>) {
    parsed(iterators::program(dice, reloads_size))
}

/// The same for a large nest.
pub(crate) fn large_program(dice: &mut Dice<'_>) -> (Module, Vec<Vec<String>>) {
    parsed(large::program(dice))
}

fn parsed((text, calls): (String, Vec<Vec<String>>)) -> (Module, Vec<Vec<String>>) {
    (parse(&text).unwrap_or_else(|error| panic!("{error}, at byte {} of\n{text}", error.offset)), calls)
}

/// What holds for all functions of a program.
struct Shared {
    /// The calls in which code behind a gate runs. In the others it would be undefined.
    unlocked: [bool; CALLS],
    /// Whether the third and the fourth array are `noalias`.
    restricted: [bool; 2],
    /// Whether accesses have type tags.
    is_typed: bool,
    /// Whether some addresses are computed as integers.
    is_flat: bool,
    /// Whether a call may run forever. If so, nothing promises progress.
    may_hang: bool,
    /// Whether floats may be regrouped. They are then small whole numbers, so that all orders give the same.
    is_fast_math: bool,
    helpers: Vec<(Symbol, Vec<Input>)>,
    /// The instructions whose poison does no harm.
    spared: Vec<(Symbol, Inst)>,
}

/// What the code that is being built can see. It is put back when a branch or a loop ends.
#[derive(Clone)]
struct Scope {
    /// Integers whose definitions dominate.
    values: Vec<Value>,
    /// The counters of the loops around, outermost first.
    counters: Vec<Spanned>,
    loops: Vec<loops::Targets>,
    /// How often the code may run in one call.
    repeats: i128,
    depth: usize,
    is_gated: bool,
    /// Whether to leave out the oddities for which passes over whole loops and nests decline.
    is_plain: bool,
    theme: Theme,
}

struct Generator<'g, 'd> {
    dice: &'g mut Dice<'d>,
    globals: &'g mut Globals,
    shared: &'g mut Shared,
    func: Function,
    block: Block,
    /// The present value of each variable. The last is a float, and the others are integers.
    vars: Vec<Value>,
    scope: Scope,
    inputs: Vec<Input>,
    /// Stack objects of 64 bytes, and whether only constant offsets are used in them.
    slots: Vec<(Value, bool)>,
    /// How many more statements to make.
    fuel: usize,
}

impl<'g, 'd> Generator<'g, 'd> {
    fn new(dice: &'g mut Dice<'d>, globals: &'g mut Globals, shared: &'g mut Shared, name: &str) -> Self {
        let is_entry = name == ENTRY;
        let mut callable = Callable::default();
        callable.params.resize_with(memory::ARRAYS + 1, Default::default);
        (callable.params[2].noalias, callable.params[3].noalias) = shared.restricted.into();
        for array in callable.params.iter_mut().take(memory::ARRAYS).filter(|_| dice.one_in(3)) {
            (array.dereferenceable, array.align, array.writable) = (memory::ARRAY_BYTES, 4, true);
        }
        callable.traits.set(Traits::MUST_PROGRESS, !shared.may_hang && dice.flip());
        callable.traits.set(Traits::ALWAYS_INLINE, !is_entry && dice.flip());
        let mut data = SymbolData::new(name, SymbolKind::Function(callable));
        if !is_entry && dice.flip() {
            data.linkage = loopwright_ir::Linkage::Internal;
        }
        let symbol = globals.declare(data);
        let params = [Type::Ptr, Type::Ptr, Type::Ptr, Type::Ptr, Type::I32];
        let mut func = Function::new(globals, symbol, &params, &[Type::I64]);
        for (param, name) in func.params(func.entry()).to_vec().into_iter().zip(["a", "b", "c", "d", "x"]) {
            func.set_value_name(param, name);
        }
        // The entry block is kept for stack objects, which are made when they are first needed.
        let (entry, block) = (func.entry(), func.add_block());
        func.at_end(entry).jump(block, &[]);
        let scope = Scope {
            values: Vec::new(),
            counters: Vec::new(),
            loops: Vec::new(),
            repeats: if is_entry { 1 } else { 40 },
            depth: 0,
            is_gated: false,
            is_plain: false,
            theme: Theme::Mixed,
        };
        let fuel = if is_entry { 4 + dice.below(14) } else { 1 + dice.below(4) };
        Self {
            dice,
            globals,
            shared,
            func,
            block,
            vars: Vec::new(),
            scope,
            inputs: Vec::new(),
            slots: Vec::new(),
            fuel,
        }
    }

    fn build(mut self) -> (Function, Vec<Input>) {
        self.vars.push(self.func.params(self.func.entry())[memory::ARRAYS]);
        for _ in 0..1 + self.dice.below(3) {
            let ty = if self.dice.flip() { self.int_type() } else { Type::I32 };
            let first = self.invariant(ty);
            self.vars.push(first);
        }
        self.vars.push(self.func.constant(Type::F32, Constant::Bits(0)));
        if self.func.name() == ENTRY {
            if self.dice.one_in(3) {
                self.statement();
            }
            // Other code often ends the run, so the kernel comes first.
            if self.dice.below(8) > 0 {
                self.kernel();
            }
            if self.dice.flip() {
                self.fill_or_copy();
            }
            if self.dice.one_in(4) {
                self.affine_nest()
            } else {
                self.any_loop()
            }
            if self.dice.one_in(4) {
                self.call_helper();
            }
        }
        self.statements(3);
        if self.func.name() != ENTRY && self.dice.one_in(6) {
            self.recurse();
        }
        self.finish_with_return();

        let func = &mut self.func;
        tidy::remove_unreachable(func);
        if !self.dice.one_in(8) {
            tidy::remove_needless_params(func);
        }
        if !self.dice.one_in(4) {
            tidy::remove_dead_insts(func);
            tidy::merge_blocks(func);
        }
        (self.func, self.inputs)
    }

    /// Returns a number that depends on every variable.
    fn finish_with_return(&mut self) {
        let mut sum = self.func.int(Type::I64, 0);
        for mut var in self.vars.clone() {
            if self.func.ty(var).is_float() {
                if self.func.is_constant(var) {
                    continue;
                }
                // This takes away the sign of a zero, which `nsz` leaves open.
                let zero = self.float(0.0);
                let plain = self.at().binary(BinOp::FAdd, var, zero);
                var = self.at().cast(CastOp::Bitcast, plain, Type::I32);
            }
            let wide = self.convert(var, Type::I64, false);
            let scaled = if self.func.is_constant(sum) {
                sum
            } else {
                self.at().binary_int(BinOp::Mul, sum, 1_000_003)
            };
            sum =
                if self.func.is_constant(scaled) { wide } else { self.at().binary(BinOp::Add, scaled, wide) };
        }
        self.at().ret(&[sum]);
    }

    fn at(&mut self) -> Builder<'_> {
        self.func.at_end(self.block)
    }

    fn emit(&mut self, op: Op, args: &[Value]) -> Inst {
        self.at().inst(op, Flags::empty(), args, &[])
    }

    fn symbol(&self, name: &str) -> Symbol {
        self.globals.symbols().find(|(_, data)| data.name == name).expect("the prelude declares it").0
    }

    fn address_of(&mut self, name: &str) -> Value {
        self.func.constant(Type::Ptr, Constant::Address(self.symbol(name), 0))
    }

    fn call(&mut self, name: &str, args: &[Value], results: &[Type]) -> Inst {
        let symbol = self.symbol(name);
        let effects = self.globals[symbol].callable().map(|callable| callable.effects).unwrap_or_default();
        self.at().call(symbol, effects, args, results)
    }

    /// Keeps the flags of the instruction that yields `value`, even if they make it poison.
    fn spare(&mut self, value: Value) {
        self.shared.spared.extend(self.func.def_inst(value).map(|inst| (self.func.symbol(), inst)));
    }

    /// Builds something in a scope of its own.
    fn scoped<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        self.scope.depth += 1;
        let built = build(self);
        self.scope = outer;
        built
    }

    /// A block that takes all variables, and then values of these types.
    fn junction(&mut self, name: &str, extra: &[Type]) -> Block {
        let block = self.func.add_block();
        self.func.set_block_name(block, name);
        for ty in
            self.vars.iter().map(|&var| self.func.ty(var)).chain(extra.iter().copied()).collect::<Vec<_>>()
        {
            self.func.add_param(block, ty);
        }
        block
    }

    /// Goes on in a junction, and returns its extra parameters.
    fn enter(&mut self, junction: Block) -> Vec<Value> {
        let (vars, extra) = self.func.params(junction).split_at(self.vars.len());
        (self.block, self.vars) = (junction, vars.to_vec());
        extra.to_vec()
    }

    fn jump(&mut self, junction: Block, extra: &[Value]) {
        let args = [&self.vars, extra].concat();
        self.at().jump(junction, &args);
    }

    /// Branches to two junctions. Half of the time, a comparison is inverted and the edges are swapped.
    fn branch(&mut self, condition: Value, if_true: (Block, &[Value]), if_false: (Block, &[Value])) {
        let arms = [if_true, if_false].map(|(block, extra)| (block, [&self.vars, extra].concat()));
        self.branch_with(condition, arms);
    }

    /// A [`branch`](Self::branch) with all the arguments of its edges.
    fn branch_with(&mut self, mut condition: Value, mut arms: [(Block, Vec<Value>); 2]) {
        if let Some((Op::ICmp(pred), &[a, b])) = self.func.def_op(condition)
            && self.dice.flip()
        {
            condition = self.at().icmp(pred.inverse(), a, b);
            arms.reverse();
        }
        self.at().branch(condition, (arms[0].0, &arms[0].1), (arms[1].0, &arms[1].1));
    }
}
