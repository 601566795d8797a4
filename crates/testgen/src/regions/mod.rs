//! Builds programs that are one region for the scheduler: sibling nests with affine bounds, long enough for blocks.
//!
//! They are built as a front end would, with variables on the stack and loops tested at the top. A few passes then put
//! them into one of the forms in which the scheduler meets them. Updates scale the old value before they add to it, so
//! the result shows an instance that is missed, repeated or out of order.

mod arrays;
mod loops;
mod statements;

use crate::dice::Dice;
use crate::generate::{CALLS, ENTRY};
use arrays::Arrays;
use loopwright_ir::text::parse;
use loopwright_ir::{Access, Block, Builder, Flags, Function, IntPred, Module, Op, Type, Value};
use loopwright_transforms::{Options, optimize};

const PRELUDE: &str = "fn @hash [effects()]";
const PREPARATIONS: [&str; 4] = [
    "mem2reg,simplify,rotate,simplify,licm,gvn,simplify",
    "mem2reg,simplify,rotate,simplify",
    "mem2reg,simplify,rotate,simplify,licm,indvars<no-exit-tests>,gvn,simplify,licm",
    "mem2reg,rotate",
];
/// The greatest size for nests of each depth, which keeps a call within the limit on steps.
const SIZES: [i128; 4] = [0, 0, 27, 10];
/// More iterations than a call may take, and few enough for 32 bits.
const FAR: i128 = 1 << 30;

/// A variable on the stack.
#[derive(Clone, Copy)]
struct Slot {
    address: Value,
    ty: Type,
}

struct Generator<'g, 'd> {
    dice: &'g mut Dice<'d>,
    module: &'g Module,
    func: Function,
    block: Block,
    arrays: Arrays,
    /// The two sizes and a flag, as `i64`.
    sizes: [Value; 2],
    flag: Value,
    /// Some loops count from one of these, far from their neighbours.
    origins: [Value; 2],
    /// The indices of the loops around, as `i64`. Each lies from 0 to the greatest size.
    indices: Vec<Value>,
    /// The variables in scope. The first is returned.
    variables: Vec<Slot>,
    depth: usize,
    /// How many more statements to make.
    fuel: usize,
}

/// A module, and the arguments of each call of [`ENTRY`].
pub(crate) fn program(dice: &mut Dice<'_>) -> (Module, Vec<Vec<String>>) {
    let mut module = parse(PRELUDE).expect("the prelude is valid");
    let depth = dice.pick(&[2, 3]);
    let (mut func, arrays) = Arrays::declare(dice, &mut module, ENTRY, SIZES[depth]);
    let (entry, block) = (func.entry(), func.add_block());
    func.at_end(entry).jump(block, &[]);
    let &[.., n, m, flag] = func.params(entry) else { unreachable!("the sizes come last") };
    let [far, near, other] = [FAR, 0, -FAR].map(|number| func.int(Type::I64, number));
    let is_set = func.at_end(block).icmp(IntPred::Ne, flag, near);
    let far_if_set = func.at_end(block).value(Op::Select, Flags::empty(), &[is_set, far, near], Type::I64);
    let mut generator = Generator {
        origins: [far_if_set, other],
        fuel: 1 + dice.below(4),
        dice,
        module: &module,
        func,
        block,
        arrays,
        sizes: [n, m],
        flag,
        indices: Vec::new(),
        variables: Vec::new(),
        depth,
    };
    generator.build();
    let Generator { func, arrays, .. } = generator;
    module.functions.push(func);
    let preparation = dice.pick(&PREPARATIONS).parse().expect("the preparations are pipelines");
    optimize(&mut module, &preparation, &Options::default()).expect("the program is valid");

    let arguments = |call: usize| {
        let mut size = || {
            if call > 1 && dice.flip() { dice.between(-1..=3) } else { SIZES[depth] - dice.between(0..=3) }
        };
        let sizes = [size(), size(), (call % 2) as i128].map(|number| number.to_string());
        arrays.arguments(dice, call == CALLS - 1).into_iter().chain(sizes).collect()
    };
    (module, (0..CALLS).map(arguments).collect())
}

impl Generator<'_, '_> {
    fn build(&mut self) {
        self.fill_row_tables();
        let first = self.number(1);
        self.declare(first);
        self.nest();
        while self.fuel > 0 {
            if self.dice.one_in(4) {
                self.statement();
            }
            self.nest();
        }
        let total = self.read(self.variables[0]);
        self.at().ret(&[total]);
    }

    fn at(&mut self) -> Builder<'_> {
        self.func.at_end(self.block)
    }

    fn word(&mut self, number: i128) -> Value {
        self.func.int(Type::I64, number)
    }

    fn slot(&mut self, first: Value) -> Slot {
        let (entry, ty) = (self.func.entry(), self.func.ty(first));
        let address =
            self.func.at_start(entry).value(Op::Alloca(access_of(ty)), Flags::empty(), &[], Type::Ptr);
        self.write(Slot { address, ty }, first);
        Slot { address, ty }
    }

    /// A new variable, which the statements of this scope may use.
    fn declare(&mut self, first: Value) -> Slot {
        let slot = self.slot(first);
        *self.variables.push_mut(slot)
    }

    fn read(&mut self, slot: Slot) -> Value {
        self.at().load(slot.ty, access_of(slot.ty), slot.address)
    }

    fn write(&mut self, slot: Slot, value: Value) {
        self.at().store(access_of(slot.ty), slot.address, value);
    }
}

fn access_of(ty: Type) -> Access {
    let size = ty.bits(64).unwrap_or(64) / 8;
    Access::new(size, size.into())
}
