//! Sealing a program, so that one call of it can run as machine code inside this process.
//!
//! The arguments become constants and variables. What the module does not define becomes a hash of its
//! operands. A trap adds its code to a log and returns. The result is another program, but the interpreter and
//! the machine code both get that one.

use crate::case::trial;
use loopwright_interp::{Datum, Machine, Settings};
use loopwright_ir::{
    Access, BinOp, Block, Builder, CastOp, Constant, Data, Effects, Flags, Function, Initializer, Inst,
    Module, Op, Symbol, SymbolData, SymbolKind, Type, Value,
};

/// Takes nothing. It returns the call's results that are numbers, and then the address of each variable.
pub(super) const SEALED: &str = "sealed";

pub(super) fn seal(original: &Module, args: &[String]) -> Option<Module> {
    let mut module = original.clone();
    let entry = original.function(trial(args).function())?;
    let constants = constants(original, &mut module, args)?;
    let log = variable(&mut module, "log.of.sealed", vec![0; 8]);
    let defined: Vec<Symbol> = module.functions.iter().map(Function::symbol).collect();
    for func in &mut module.functions {
        let insts: Vec<Inst> = func.blocks().flat_map(|block| func.insts(block)).collect();
        insts.into_iter().for_each(|inst| rewrite(func, inst, log, &defined));
    }

    let symbols = module
        .globals
        .symbols()
        .filter(|(_, symbol)| symbol.data().is_some_and(|data| data.initializer.is_some()));
    let variables: Vec<Symbol> = symbols.map(|(handle, _)| handle).collect();
    let numbers = entry.returns().iter().copied().filter(|&ty| ty != Type::Ptr);
    let returns: Vec<Type> = numbers.chain(variables.iter().map(|_| Type::Ptr)).collect();
    let func = module.define(SEALED, &[], &returns);
    let types = entry.params(entry.entry()).iter().map(|&param| entry.ty(param));
    let args: Vec<Value> = types.zip(constants).map(|(ty, constant)| func.constant(ty, constant)).collect();
    let call = func.at_end(func.entry()).call(entry.symbol(), Effects::UNKNOWN_CALL, &args, entry.returns());
    let mut results: Vec<Value> = func.results(call).filter(|&result| func.ty(result) != Type::Ptr).collect();
    results
        .extend(variables.into_iter().map(|symbol| func.constant(Type::Ptr, Constant::Address(symbol, 0))));
    func.at_end(func.entry()).ret(&results);
    Some(module)
}

fn variable(module: &mut Module, name: &str, bytes: Vec<u8>) -> Symbol {
    let (mut data, mut initializer) = (Data::default(), Initializer::default());
    (data.size, data.align, initializer.bytes) = (bytes.len() as u64, 64, bytes);
    data.initializer = Some(initializer);
    module.globals.declare(SymbolData::new(name, SymbolKind::Data(data)))
}

/// The arguments as constants of `module`, which gets a variable for each array.
fn constants(original: &Module, module: &mut Module, texts: &[String]) -> Option<Vec<Constant>> {
    let mut machine = Machine::new(original, Settings::default(), &mut ()).ok()?;
    let args = trial(texts).arguments(&mut machine).ok()?;
    let mut objects: Vec<(Symbol, Datum)> =
        original.globals.symbols().map(|(symbol, _)| (symbol, machine.address(symbol))).collect();
    let memory = machine.memory();
    let constant = |(index, (text, arg)): (usize, (&String, Datum))| {
        if text.starts_with('[') {
            let byte = |at| Some(memory.load(memory.offset(arg, at as i64), 1).ok()?.bits()? as u8);
            let bytes = (0..memory.extent(arg)?).map(byte).collect::<Option<_>>()?;
            objects.push((variable(module, &format!("argument.{index}"), bytes), arg));
        } else if !text.starts_with(['@', '$']) {
            return Some(arg.bits().map_or(Constant::Poison, Constant::Bits));
        }
        // Two pointers into one object differ only in their bits.
        let &(symbol, start) = objects.iter().find(|(_, start)| start.with_bits(0) == arg.with_bits(0))?;
        Some(Constant::Address(symbol, arg.bits()?.wrapping_sub(start.bits()?) as i64))
    };
    texts.iter().zip(args).enumerate().map(constant).collect()
}

fn rewrite(func: &mut Function, inst: Inst, log: Symbol, defined: &[Symbol]) {
    let (op, block, args) = (func.op(inst), func.block_of(inst), func.args(inst).to_vec());
    let is_outside = op.is_call() && func.callee(inst).is_some_and(|callee| !defined.contains(&callee));
    match op {
        Op::TrapIf(code) | Op::Guard(code) => {
            let (rest, failed) = (func.split_block(inst), func.add_block());
            func.remove_inst(inst);
            stop(func, failed, log, code);
            let [first, second] = if op == Op::TrapIf(code) { [failed, rest] } else { [rest, failed] };
            func.at_end(block).branch(args[0], (first, &[]), (second, &[]));
        }
        Op::Trap(code) => stop(func, block, log, code),
        Op::Unreachable | Op::Resume => stop(func, block, log, u32::MAX),
        Op::OpaqueTerminator(..) => {
            let mut operands = vec![hash(&mut func.before(inst), &args)];
            operands[0] = func.before(inst).binary_int(BinOp::And, operands[0], 7);
            operands.extend((1..func.outgoing(block).len()).map(|case| func.int(Type::I64, case as i128)));
            func.set_op(inst, Op::Switch);
            func.set_args(inst, &operands);
        }
        Op::Invoke(effects, _) => {
            let results: Vec<Value> = func.results(inst).collect();
            let types: Vec<Type> =
                results[..results.len() - 1].iter().map(|&result| func.ty(result)).collect();
            let call = func.before(inst).inst(Op::Call(effects), Flags::empty(), &args, &types);
            results.into_iter().zip(func.results(call)).for_each(|(old, new)| func.replace_uses(old, new));
            let edge = func.outgoing(block)[0];
            let (target, passed) = (func.target(edge), func.edge_args(edge).to_vec());
            func.at_end(block).jump(target, &passed);
            rewrite(func, call, log, defined);
        }
        _ if is_outside || matches!(op, Op::Opaque(..)) => {
            let hash = hash(&mut func.before(inst), &args);
            if func.effects(inst).has_side_effects() {
                record(&mut func.before(inst), log, hash);
            }
            for result in func.results(inst) {
                let stand_in = match func.ty(result) {
                    Type::I64 => hash,
                    ty @ Type::Int(..64) => func.before(inst).cast(CastOp::Trunc, hash, ty),
                    ty => func.constant(ty, Constant::Bits(0)),
                };
                func.replace_uses(result, stand_in);
            }
            func.remove_inst(inst);
        }
        // Cranelift's frames have a fixed shape.
        Op::Alloca(_) => {
            if args.first().is_some_and(|&count| !func.is_constant(count)) {
                let ample = func.int(Type::I64, 256);
                func.set_args(inst, &[ample]);
            }
            if block != func.entry() {
                func.move_to_end(inst, func.entry());
            }
        }
        // The callee may now return where it used to trap.
        Op::Call(_) => func.set_flags(inst, Flags::empty()),
        _ => {}
    }
}

/// Mixes the operands that are integers.
fn hash(at: &mut Builder<'_>, operands: &[Value]) -> Value {
    operands.iter().fold(at.int(Type::I64, 5), |hash, &operand| {
        let word = match at.func().ty(operand) {
            Type::I64 => operand,
            Type::Int(..64) => at.cast(CastOp::ZExt, operand, Type::I64),
            Type::Int(_) => at.cast(CastOp::Trunc, operand, Type::I64),
            _ => return hash,
        };
        let moved = at.binary_int(BinOp::Mul, hash, 31);
        at.binary(BinOp::Add, moved, word)
    })
}

fn record(at: &mut Builder<'_>, log: Symbol, event: Value) {
    let (address, access) = (at.func().constant(Type::Ptr, Constant::Address(log, 0)), Access::new(8, 8));
    let before = at.load(Type::I64, access, address);
    let after = hash(at, &[before, event]);
    let after = at.binary(BinOp::Xor, after, before);
    at.store(access, address, after);
}

/// Ends `block` by logging `code` and returning zeros.
fn stop(func: &mut Function, block: Block, log: Symbol, code: u32) {
    let zeros: Vec<Value> =
        func.returns().to_vec().into_iter().map(|ty| func.constant(ty, Constant::Bits(0))).collect();
    let code = func.int(Type::I64, code.into());
    record(&mut func.at_end(block), log, code);
    func.at_end(block).ret(&zeros);
}
