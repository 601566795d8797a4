//! Takes a toy register machine into Loopwright's IR, optimizes it, and takes it out again.
//! `docs/own-ir.md` walks through it.

use loopwright_transforms::ir::{self, Access, BinOp, Flags, Function, IntPred, Module, Op, Type, Value};
use loopwright_transforms::{Backend, Level, Options, Pipeline, optimize_function};

type Register = usize;
type Label = usize;

/// An instruction. All registers are 64-bit integers, and the first ones hold the arguments.
#[derive(Clone, Copy, Debug)]
enum Toy {
    Set(Register, i64),
    Move(Register, Register),
    Add(Register, Register, Register),
    Mul(Register, Register, Register),
    Less(Register, Register, Register),
    Jump(Label),
    Branch(Register, Label, Label),
    Return(Register),
}

/// Blocks by label. Each ends in a jump, a branch or a return, and the run starts at the first.
struct Program {
    arguments: usize,
    registers: usize,
    blocks: Vec<Vec<Toy>>,
}

/// The way in. Each register is a stack slot, and the pipeline builds SSA form from those.
fn import(program: &Program, module: &mut Module) {
    let func = module.define("toy", &vec![Type::I64; program.arguments], &[Type::I64]);
    let blocks: Vec<_> = program.blocks.iter().map(|_| func.add_block()).collect();
    let (word, arguments) = (Access::new(8, 8), func.params(func.entry()).to_vec());
    let mut at = func.at_end(func.entry());
    let slots: Vec<Value> =
        (0..program.registers).map(|_| at.value(Op::Alloca(word), Flags::empty(), &[], Type::Ptr)).collect();
    for (&slot, argument) in slots.iter().zip(arguments) {
        at.store(word, slot, argument);
    }
    at.jump(blocks[0], &[]);

    for (&block, code) in blocks.iter().zip(&program.blocks) {
        let mut at = func.at_end(block);
        let read = |at: &mut ir::Builder<'_>, register: Register| at.load(Type::I64, word, slots[register]);
        for &toy in code {
            let (to, value) = match toy {
                Toy::Set(to, number) => (to, at.int(Type::I64, number.into())),
                Toy::Move(to, from) => (to, read(&mut at, from)),
                Toy::Add(to, a, b) | Toy::Mul(to, a, b) => {
                    let (a, b) = (read(&mut at, a), read(&mut at, b));
                    (to, at.binary(if matches!(toy, Toy::Add(..)) { BinOp::Add } else { BinOp::Mul }, a, b))
                }
                Toy::Less(to, a, b) => {
                    let (a, b) = (read(&mut at, a), read(&mut at, b));
                    let is_less = at.icmp(IntPred::Slt, a, b);
                    (to, at.cast(ir::CastOp::ZExt, is_less, Type::I64))
                }
                Toy::Jump(label) => {
                    at.jump(blocks[label], &[]);
                    break;
                }
                Toy::Branch(condition, yes, no) => {
                    let (condition, zero) = (read(&mut at, condition), at.int(Type::I64, 0));
                    let is_set = at.icmp(IntPred::Ne, condition, zero);
                    at.branch(is_set, (blocks[yes], &[]), (blocks[no], &[]));
                    break;
                }
                Toy::Return(result) => {
                    let result = read(&mut at, result);
                    at.ret(&[result]);
                    break;
                }
            };
            at.store(word, slots[to], value);
        }
    }
}

/// The way out. Each value gets the register of its index, and each block the label of its index.
fn export(func: &Function) -> Result<Program, String> {
    let mut program = Program {
        arguments: func.params(func.entry()).len(),
        registers: func.value_bound(),
        blocks: vec![Vec::new(); func.block_bound()],
    };
    for block in func.blocks() {
        let labels: Vec<Label> =
            func.outgoing(block).iter().map(|&edge| program.add_edge(func, edge)).collect();
        let mut code = Vec::new();
        for inst in func.insts(block) {
            let args: Vec<_> = func.args(inst).iter().map(|&arg| register(func, arg, &mut code)).collect();
            let to = func.results(inst).next().map_or(0, Value::index);
            code.push(match (func.op(inst), &args[..]) {
                (Op::Binary(BinOp::Add), &[a, b]) => Toy::Add(to, a, b),
                (Op::Binary(BinOp::Mul), &[a, b]) => Toy::Mul(to, a, b),
                (Op::ICmp(IntPred::Slt), &[a, b]) | (Op::ICmp(IntPred::Sgt), &[b, a]) => Toy::Less(to, a, b),
                (Op::Cast(ir::CastOp::ZExt) | Op::Freeze, &[from]) => Toy::Move(to, from),
                (Op::Jump, _) => Toy::Jump(labels[0]),
                (Op::Branch, &[condition]) => Toy::Branch(condition, labels[0], labels[1]),
                (Op::Return, &[result]) => Toy::Return(result),
                (other, _) => return Err(format!("the toy machine has no {other:?}")),
            });
        }
        program.blocks[block.index()] = code;
    }
    Ok(program)
}

/// The register that holds `value`. A constant has no definition, so it is set where it is used.
fn register(func: &Function, value: Value, code: &mut Vec<Toy>) -> Register {
    code.extend(func.as_int(value).map(|int| Toy::Set(value.index(), int.unsigned() as i64)));
    value.index()
}

impl Program {
    /// A block that passes the arguments of `edge`. They are assigned all at once, so they go through new
    /// registers: one of them may be a parameter that another overwrites.
    fn add_edge(&mut self, func: &Function, edge: ir::Edge) -> Label {
        let (mut code, first) = (Vec::new(), self.registers);
        for &arg in func.edge_args(edge) {
            let from = register(func, arg, &mut code);
            code.push(Toy::Move(self.registers, from));
            self.registers += 1;
        }
        let params = func.params(func.target(edge)).iter().zip(first..);
        code.extend(params.map(|(param, held)| Toy::Move(param.index(), held)));
        code.push(Toy::Jump(func.target(edge).index()));
        self.blocks.push(code);
        self.blocks.len() - 1
    }

    /// The result, and the number of multiplications that it took.
    fn run(&self, arguments: &[i64]) -> (i64, usize) {
        let mut r = arguments.to_vec();
        r.resize(self.registers, 0);
        let (mut label, mut multiplications) = (0, 0);
        loop {
            for &toy in &self.blocks[label] {
                multiplications += usize::from(matches!(toy, Toy::Mul(..)));
                match toy {
                    Toy::Set(to, number) => r[to] = number,
                    Toy::Move(to, from) => r[to] = r[from],
                    Toy::Add(to, a, b) => r[to] = r[a].wrapping_add(r[b]),
                    Toy::Mul(to, a, b) => r[to] = r[a].wrapping_mul(r[b]),
                    Toy::Less(to, a, b) => r[to] = (r[a] < r[b]).into(),
                    Toy::Jump(to) => label = to,
                    Toy::Branch(condition, yes, no) => label = if r[condition] != 0 { yes } else { no },
                    Toy::Return(result) => return (r[result], multiplications),
                }
            }
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // hash = 1; for (i = 0; i < n; i++) hash = hash * (key * key) + i;
    let [n, key, hash, i, one, temporary] = [0, 1, 2, 3, 4, 5];
    let blocks = vec![
        vec![Toy::Set(hash, 1), Toy::Set(i, 0), Toy::Set(one, 1), Toy::Jump(1)],
        vec![Toy::Less(temporary, i, n), Toy::Branch(temporary, 2, 3)],
        vec![
            Toy::Mul(temporary, key, key),
            Toy::Mul(hash, hash, temporary),
            Toy::Add(hash, hash, i),
            Toy::Add(i, i, one),
            Toy::Jump(1),
        ],
        vec![Toy::Return(hash)],
    ];
    let before = Program { arguments: 2, registers: 6, blocks };

    let mut module = Module::new(64);
    import(&before, &mut module);
    let func = &mut module.functions[0];
    ir::verify(func)?;
    let pipeline = Pipeline::standard(Level::O1, Backend::Cranelift);
    optimize_function(func, &module.globals, &pipeline, &Options::default())?;
    let after = export(func)?;

    let [(old, old_count), (new, new_count)] = [before, after].map(|program| program.run(&[100, 3]));
    println!("{module}\n{new} with {new_count} multiplications; before, {old} with {old_count}");
    assert!(new == old && new_count < old_count);
    Ok(())
}
