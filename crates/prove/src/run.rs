//! Runs blocks on symbolic values. What the table of semantics does not have, such as a load, yields anything.

use crate::semantics::{Scalar, evaluate};
use crate::smt::{Formulas, Term};
use loopwright_ir::{
    Block, Constant, Edge, Flags, Function, Globals, Inst, Int, IntPred, Op, Symbol, Traits, Type, Value,
};
use rustc_hash::FxHashMap;

/// When an edge is taken or a function returns, and the values that go along.
#[derive(Clone)]
pub struct Passage<'f> {
    pub taken: Term<'f>,
    pub args: Vec<Scalar<'f>>,
}

impl<'f> Passage<'f> {
    /// Either of two that exclude each other.
    pub fn or(self, other: Self) -> Self {
        let args = self.args.iter().zip(&other.args).map(|(&a, &b)| Scalar::choose(self.taken, a, b));
        Self { args: args.collect(), taken: self.taken | other.taken }
    }
}

/// The last run of each block so far.
pub struct Run<'f> {
    pub formulas: &'f Formulas,
    pub func: &'f Function,
    globals: &'f Globals,
    /// Makes what a `freeze` of poison yields.
    choice: fn(&'f Formulas, u32) -> Term<'f>,
    /// Whether a run ends at an access through poison. Otherwise it may go on.
    pub checks_addresses: bool,
    /// Whether floats are computed. Otherwise they are anything.
    pub has_floats: bool,
    values: FxHashMap<Value, Scalar<'f>>,
    pub symbols: FxHashMap<Symbol, Term<'f>>,
    /// When an instruction is reached, with nothing undefined on the way.
    pub reached: FxHashMap<Inst, Term<'f>>,
    pub edges: FxHashMap<Edge, Passage<'f>>,
    pub returns: Option<Passage<'f>>,
    pub undefined: Term<'f>,
}

impl<'f> Run<'f> {
    pub fn new(
        formulas: &'f Formulas,
        globals: &'f Globals,
        func: &'f Function,
        choice: fn(&'f Formulas, u32) -> Term<'f>,
    ) -> Self {
        let (values, symbols, reached, edges) = Default::default();
        let undefined = formulas.truth(false);
        Self {
            formulas,
            func,
            globals,
            choice,
            checks_addresses: true,
            has_floats: true,
            values,
            symbols,
            reached,
            edges,
            returns: None,
            undefined,
        }
    }

    /// The width of a value. One that is no scalar is only passed on, and gets a single bit.
    fn width(&self, value: Value) -> u32 {
        self.func.ty(value).bits(self.func.pointer_bits()).unwrap_or(1)
    }

    pub fn anything(&self, like: Value) -> Scalar<'f> {
        Scalar::variable(self.formulas, self.width(like))
    }

    /// A call with any arguments.
    pub fn any_call(&self) -> Passage<'f> {
        let params = self.func.params(self.func.entry()).iter();
        Passage {
            taken: self.formulas.truth(true),
            args: params.map(|&param| self.anything(param)).collect(),
        }
    }

    pub fn symbol(&mut self, symbol: Symbol) -> Term<'f> {
        *self.symbols.entry(symbol).or_insert_with(|| self.formulas.variable(self.func.pointer_bits()))
    }

    pub fn value(&mut self, value: Value) -> Scalar<'f> {
        let number = |bits| self.formulas.number(Int::new(self.width(value), bits));
        match self.func.as_constant(value) {
            Some(Constant::Bits(bits)) => Scalar::defined(number(bits)),
            Some(Constant::Poison) => Scalar { bits: number(0), poison: self.formulas.truth(true) },
            Some(Constant::Address(symbol, offset)) => {
                Scalar::defined(number(offset as u128) + self.symbol(symbol))
            }
            _ => {
                let width = self.width(value);
                *self.values.entry(value).or_insert_with(|| Scalar::variable(self.formulas, width))
            }
        }
    }

    /// Gives `value` its meaning, with what its attributes promise. Returns when that is undefined.
    fn define(&mut self, value: Value, Scalar { bits, mut poison }: Scalar<'f>) -> Term<'f> {
        let mut undefined = self.formulas.truth(false);
        if let Some(promised) = self.globals.attributes(self.func, value) {
            if let Some((start, end)) = promised.range {
                let (start, length) = (bits.with(start as i128), bits.with(end.wrapping_sub(start) as i128));
                poison = poison | (bits - start).compare(IntPred::Uge, length);
            }
            if promised.nonnull {
                poison = poison | bits.is_zero();
            }
            if promised.noundef {
                std::mem::swap(&mut undefined, &mut poison);
            }
        }
        self.values.insert(value, Scalar { bits, poison });
        undefined
    }

    /// The edges of this list that have been run, as one.
    pub fn join(&self, edges: impl Iterator<Item = Edge>) -> Option<Passage<'f>> {
        edges.filter_map(|edge| self.edges.get(&edge).cloned()).reduce(Passage::or)
    }

    pub fn block(&mut self, block: Block, Passage { mut taken, args }: Passage<'f>) {
        for (&param, arg) in self.func.params(block).iter().zip(args) {
            let undefined = self.define(param, arg);
            taken = self.survive(taken, undefined);
        }
        for inst in self.func.insts(block) {
            self.reached.insert(inst, taken);
            taken = self.inst(inst, taken);
        }
        let Some(last) = self.func.terminator(block) else { return };
        let args: Vec<Scalar<'f>> = self.func.args(last).iter().map(|&arg| self.value(arg)).collect();
        let is_case = |case: &Scalar<'f>| case.bits.equals(args[0].bits);
        for (index, &edge) in self.func.outgoing(block).iter().enumerate() {
            let condition = match (self.func.op(last), index) {
                (Op::Jump, _) => self.formulas.truth(true),
                (Op::Branch, 0) => args[0].bits.is_set(),
                (Op::Branch, _) => args[0].bits.is_zero(),
                (Op::Switch, 0) => !self.formulas.any(args[1..].iter().map(is_case)),
                (Op::Switch, _) => is_case(&args[index]),
                _ => self.formulas.truth_variable(),
            };
            let args = self.func.edge_args(edge).iter().map(|&arg| self.value(arg)).collect();
            self.edges.insert(edge, Passage { taken: taken & condition, args });
        }
        if self.func.op(last) == Op::Return {
            self.returns =
                self.returns.take().into_iter().chain([Passage { taken, args }]).reduce(Passage::or);
        }
    }

    /// Lets a block do anything, provided that `reached` is true.
    pub fn skip(&mut self, block: Block, reached: Term<'f>) {
        let func = self.func;
        for value in
            func.params(block).iter().copied().chain(func.insts(block).flat_map(|inst| func.results(inst)))
        {
            self.values.remove(&value);
        }
        self.reached.extend(func.terminator(block).map(|last| (last, reached)));
        for &edge in func.outgoing(block) {
            let args = func.edge_args(edge).iter().map(|&arg| self.value(arg)).collect();
            self.edges.insert(edge, Passage { taken: reached & self.formulas.truth_variable(), args });
        }
    }

    fn survive(&mut self, reached: Term<'f>, undefined: Term<'f>) -> Term<'f> {
        self.undefined = self.undefined | reached & undefined;
        reached & !undefined
    }

    /// Returns when the run goes on after `inst`.
    fn inst(&mut self, inst: Inst, reached: Term<'f>) -> Term<'f> {
        let (func, never) = (self.func, self.formulas.truth(false));
        let args: Vec<Scalar<'f>> = func.args(inst).iter().map(|&arg| self.value(arg)).collect();
        let types: Vec<Type> =
            func.args(inst).iter().copied().chain(func.results(inst)).map(|value| func.ty(value)).collect();
        let is_known = |ty: &Type| ty.is_int() || *ty == Type::Ptr || ty.is_float() && self.has_floats;
        let is_computed = types.len() > args.len() && types.iter().all(is_known);
        let (mut undefined, mut leaves, mut results) = (never, never, Vec::new());
        match (func.op(inst), args.first()) {
            (Op::Unreachable, _) => undefined = !never,
            (Op::Branch | Op::Switch, Some(tested)) => undefined = tested.poison,
            (Op::Load(_) | Op::Store(_), Some(address)) if self.checks_addresses => {
                undefined = address.poison
            }
            (Op::Assume, Some(holds)) => undefined = holds.poison | holds.bits.is_zero(),
            (Op::TrapIf(_), Some(fails)) => (undefined, leaves) = (fails.poison, fails.bits.is_set()),
            (Op::Guard(_), Some(holds)) => (undefined, leaves) = (holds.poison, holds.bits.is_zero()),
            (Op::WidenableCondition, _) => results.push(Scalar::defined(self.formulas.variable(1))),
            (Op::LinearMemory, Some(&base)) => results.push(base),
            (Op::Freeze, Some(&Scalar { bits, poison })) => {
                results
                    .push(Scalar::defined(poison.choose((self.choice)(self.formulas, bits.width()), bits)));
            }
            (op, Some(_)) if is_computed => {
                let shape = [types[0], types[args.len()]];
                if let Some(outcome) = evaluate(op, func.flags(inst), shape, func.pointer_bits(), &args) {
                    (undefined, leaves, results) = (outcome.undefined, outcome.traps, outcome.results);
                }
            }
            _ => {}
        }
        // The table knows no objects. The one fact about them that a rule needs is that none lies at null.
        if let [moved] = &mut results[..]
            && func.flags(inst).contains(Flags::INBOUNDS)
            && !self.globals.traits(func).contains(Traits::NULL_IS_VALID)
        {
            moved.poison = moved.poison | moved.bits.is_zero() & !args[0].bits.is_zero();
        }
        for (index, result) in func.results(inst).enumerate() {
            let scalar = results.get(index).copied().unwrap_or_else(|| self.anything(result));
            undefined = undefined | self.define(result, scalar);
        }
        self.survive(reached, undefined) & !leaves
    }
}

/// The variables of a call's arguments, to ask the solver for.
pub fn variables<'f>(args: &[Scalar<'f>]) -> Vec<Term<'f>> {
    args.iter().flat_map(|arg| [arg.bits, arg.poison]).collect()
}

/// The solver's values of those [`variables`] as literals. Those that do not matter are `None`.
pub fn literals(func: &Function, values: &[Option<u128>]) -> Vec<Option<String>> {
    let literal = |(&param, values): (&Value, &[Option<u128>])| match (func.ty(param), values) {
        (_, [_, Some(1)]) => Some("poison".to_owned()),
        (Type::Int(width), _) => Some(Int::new(width.into(), values[0]?).to_string()),
        _ => Some(format!("{:#x}", values[0]?)),
    };
    func.params(func.entry()).iter().zip(values.chunks(2)).map(literal).collect()
}
