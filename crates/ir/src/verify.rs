//! The verifier: structure, types, edge arguments and dominance.

use crate::{Access, Block, CastOp, Edge, Function, Inst, Lane, Op, Type, UnOp, Value, ValueDef};
use loopwright_cfg::DomTree;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// The first thing that is wrong with a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}, in block {label} of @{function}")]
#[non_exhaustive]
pub struct VerifyError {
    /// The function's name.
    pub function: String,
    /// The block's label.
    pub label: String,
    /// The instruction at fault; none for an empty block.
    pub inst: Option<Inst>,
    /// The byte offset of that instruction in the text that it was read from.
    pub offset: u32,
    /// What is wrong.
    pub problem: Problem,
}

/// A rule of the IR that an instruction breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The block does not end in a terminator.
    #[error("the block does not end in a terminator")]
    NoTerminator,
    /// The operands or results do not fit the operation; the text shows their types.
    #[error("wrong operand or result types: {0}")]
    Types(String),
    /// The terminator has the wrong number of edges.
    #[error("the terminator has the wrong number of edges")]
    EdgeCount,
    /// An edge leads to the entry block or to a removed one.
    #[error("an edge leads to the entry block or to a block that does not exist")]
    BadTarget,
    /// An edge's arguments do not fit the parameters of the block with this label.
    #[error("the arguments do not fit the parameters of block {0}")]
    EdgeArguments(String),
    /// The cases of a switch are not distinct constants.
    #[error("the cases of a switch must be distinct constants")]
    SwitchCases,
    /// The value of this name has no definition.
    #[error("{0} is not defined")]
    Undefined(String),
    /// The value of this name is used where its definition may not have run.
    #[error("the definition of {0} does not dominate this use")]
    NotDominated(String),
    /// The result of a terminator is used elsewhere than on the edge that carries it.
    #[error("{0} exists only on an edge of the terminator that yields it")]
    EdgeResult(String),
}

/// Checks every rule that analyses and transforms rely on. Dominance is not checked in unreachable blocks.
pub fn verify(func: &Function) -> Result<(), VerifyError> {
    let dom = DomTree::new(func);
    for block in func.blocks() {
        let error = |inst: Option<Inst>, problem| VerifyError {
            function: func.name().to_owned(),
            label: func.block_label(block),
            inst,
            offset: inst.map_or(0, |inst| func.notes(inst).offset),
            problem,
        };
        if func.terminator(block).is_none() {
            return Err(error(func.insts(block).last(), Problem::NoTerminator));
        }
        if let Some(&vector) = func
            .params(block)
            .iter()
            .find(|&&param| block == func.entry() && func.ty(param).lanes().is_some())
        {
            return Err(error(
                func.first_inst(block),
                Problem::Types(format!("a function takes no {}", func.ty(vector))),
            ));
        }
        for inst in func.insts(block) {
            Site { func, dom: &dom, block, inst }.check().map_err(|problem| error(Some(inst), problem))?;
        }
    }
    Ok(())
}

struct Site<'a> {
    func: &'a Function,
    dom: &'a DomTree<Block>,
    block: Block,
    inst: Inst,
}

impl Site<'_> {
    fn check(&self) -> Result<(), Problem> {
        let Self { func, inst, block, .. } = *self;
        let (op, args) = (func.op(inst), func.args(inst));
        args.iter().try_for_each(|&arg| self.check_use(arg, None))?;
        let operands: SmallVec<[Type; 4]> = args.iter().map(|&arg| func.ty(arg)).collect();
        let results: SmallVec<[Type; 2]> = func.results(inst).map(|result| func.ty(result)).collect();
        if !types_fit(func, op, &operands, &results) {
            let list = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
            return Err(Problem::Types(format!("({}) -> ({})", list(&operands), list(&results))));
        }
        if !op.is_terminator() {
            return Ok(());
        }
        let edges = func.outgoing(block);
        let expected = match op {
            Op::Jump => 1,
            Op::Branch | Op::Invoke(..) => 2,
            Op::Switch => args.len(),
            Op::IndirectJump | Op::OpaqueTerminator(..) => edges.len(),
            _ => 0,
        };
        if edges.len() != expected {
            return Err(Problem::EdgeCount);
        }
        let mut cases = FxHashSet::default();
        if op == Op::Switch
            && !args[1..].iter().all(|&case| func.as_int(case).is_some() && cases.insert(case))
        {
            return Err(Problem::SwitchCases);
        }
        edges.iter().try_for_each(|&edge| self.check_edge(edge))
    }

    fn check_edge(&self, edge: Edge) -> Result<(), Problem> {
        let func = self.func;
        let (target, args) = (func.target(edge), func.edge_args(edge));
        if target == func.entry() || !func.has_block(target) {
            return Err(Problem::BadTarget);
        }
        args.iter().try_for_each(|&arg| self.check_use(arg, Some(edge)))?;
        let fits = |(&arg, &param)| func.ty(arg) == func.ty(param) && func.ty(param) != Type::Token;
        if args.len() != func.params(target).len() || !args.iter().zip(func.params(target)).all(fits) {
            return Err(Problem::EdgeArguments(func.block_label(target)));
        }
        Ok(())
    }

    fn check_use(&self, value: Value, edge: Option<Edge>) -> Result<(), Problem> {
        let Self { func, dom, block, inst } = *self;
        let name = || func.value_name(value).map_or_else(|| value.to_string(), |name| format!("%{name}"));
        let dominated = match func.def(value) {
            ValueDef::Constant => true,
            ValueDef::Detached => return Err(Problem::Undefined(name())),
            ValueDef::Result(def, index) if func.op(def).is_terminator() => {
                let is_exception = index + 1 == func.results(def).len();
                let on_its_edge = def == inst
                    && edge.is_some_and(|edge| {
                        !func.op(def).is_call() || edge == func.outgoing(block)[usize::from(is_exception)]
                    });
                return if on_its_edge { Ok(()) } else { Err(Problem::EdgeResult(name())) };
            }
            ValueDef::Result(def, _) if func.block_of(def) == block => func.precedes(def, inst),
            ValueDef::Result(def, _) => dom.dominates(func.block_of(def), block),
            ValueDef::Param(def, _) => dom.dominates(def, block),
        };
        if dominated || !dom.is_reachable(block) { Ok(()) } else { Err(Problem::NotDominated(name())) }
    }
}

fn types_fit(func: &Function, op: Op, operands: &[Type], results: &[Type]) -> bool {
    use Type::{Int, Ptr};
    let arithmetic = |float: bool, ty: Type| if float { ty.is_float() } else { ty.is_int() };
    let accessible = |access: Access, ty: Type| match (ty.bits(func.pointer_bits()), ty.lanes()) {
        (Some(bits), _) => ty == Ptr || access.size() == bits.div_ceil(8),
        (_, Some((lane, count))) => lane != Lane::I1 && access.size() == lane.bits() / 8 * u32::from(count),
        _ => ty != Type::Token,
    };
    let takes_vectors = matches!(op, Op::Vector(_) | Op::Load(_) | Op::Store(_) | Op::Select | Op::Freeze);
    let widths_valid = operands.iter().chain(results).all(|&ty| match ty {
        Int(width) => (1..=128).contains(&width),
        Type::Vector(_, count) => takes_vectors && (2..=Lane::MAX_COUNT).contains(&count),
        _ => true,
    });
    widths_valid
        && match (op, operands, results) {
            (Op::Binary(kind), &[a, b], &[r]) => a == r && b == r && arithmetic(kind.is_float(), r),
            (Op::Unary(UnOp::Bswap), &[Int(a)], &[Int(r)]) => a == r && r % 16 == 0,
            (Op::Unary(kind), &[a], &[r]) => a == r && arithmetic(kind.is_float(), r),
            (Op::Cast(kind), &[from], &[to]) => cast_fits(kind, from, to),
            (Op::ICmp(_), &[a, b], &[Int(1)]) => a == b && (a.is_int() || a == Ptr),
            (Op::FCmp(_), &[a, b], &[Int(1)]) => a == b && a.is_float(),
            (Op::Overflow(_), &[a, b], &[r, Int(1)]) => a == r && b == r && r.is_int(),
            (Op::FunnelLeft | Op::FunnelRight | Op::MulAdd, &[a, b, c], &[r]) => {
                a == r && b == r && c == r && arithmetic(op == Op::MulAdd, r)
            }
            (Op::Select, &[Int(1), a, b], &[r]) => a == r && b == r && r != Type::Token,
            (Op::Vector(kind), _, &[r]) => {
                kind.fits(operands, r, |op, lanes, r| types_fit(func, op, lanes, &[r]))
            }
            (Op::Freeze | Op::Hide, &[a], &[r]) => a == r,
            (Op::LinearMemory, &[Ptr, Ptr], &[Ptr]) => true,
            (Op::PtrAdd, &[Ptr, offset], &[Ptr]) => offset == func.offset_type(),
            (Op::Load(access), &[Ptr], &[ty]) | (Op::Store(access), &[Ptr, ty], &[]) => {
                accessible(access, ty)
            }
            (Op::Switch, &[Int(width), ref cases @ ..], &[]) => cases.iter().all(|&case| case == Int(width)),
            (Op::Return, _, &[]) => operands == func.returns(),
            (Op::Alloca(_), &[] | &[Int(_)], &[Ptr])
            | (Op::MemCopy | Op::MemMove, &[Ptr, Ptr, Int(_)], &[])
            | (Op::MemSet, &[Ptr, Int(8), Int(_)], &[])
            | (Op::LifetimeStart | Op::LifetimeEnd | Op::StackRestore | Op::IndirectJump, &[Ptr], &[])
            | (Op::StackSave, &[], &[Ptr])
            | (Op::WidenableCondition, &[], &[Int(1)])
            | (Op::Assume | Op::TrapIf(_) | Op::Branch, &[Int(1)], &[])
            | (Op::Guard(_), &[Int(1), ..], &[])
            | (Op::DeclareScope(_) | Op::Jump | Op::Unreachable | Op::Trap(_), &[], &[])
            | (Op::Call(_), &[Ptr | Type::Opaque(_), ..], _)
            | (Op::Invoke(..), &[Ptr | Type::Opaque(_), ..], &[.., _])
            | (Op::Resume, &[_], &[])
            | (Op::Opaque(..) | Op::OpaqueTerminator(..), _, _) => true,
            _ => false,
        }
}

fn cast_fits(op: CastOp, from: Type, to: Type) -> bool {
    use Type::{F32, F64, Int, Ptr};
    match (op, from, to) {
        (CastOp::Trunc, Int(from), Int(to)) => from > to,
        (CastOp::ZExt | CastOp::SExt, Int(from), Int(to)) => from < to,
        (CastOp::FpTrunc, F64, F32)
        | (CastOp::FpExt, F32, F64)
        | (CastOp::FpToUi | CastOp::FpToSi, F32 | F64, Int(_))
        | (CastOp::UiToFp | CastOp::SiToFp, Int(_), F32 | F64)
        | (CastOp::PtrToInt, Ptr, Int(_))
        | (CastOp::IntToPtr, Int(_), Ptr)
        | (CastOp::Bitcast, Int(32), F32)
        | (CastOp::Bitcast, F32, Int(32))
        | (CastOp::Bitcast, Int(64), F64)
        | (CastOp::Bitcast, F64, Int(64)) => true,
        _ => false,
    }
}
