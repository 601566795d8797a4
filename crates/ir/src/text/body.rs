//! Parses a function body into syntax, in which names are not yet resolved and types not yet inferred.

use super::Result;
use super::attributes::{Reader, flag_named, parse_scope};
use super::lexer::{Cursor, Kind, Token};
use super::spelling::{PLAIN_VECTOR, natural_access, natural_size, plain_op};
use crate::{BinOp, Chain, Effects, Flags, FloatPred, IntPred, Op, RecordKind, Type, VectorOp};

pub(super) struct BlockSyntax<'a> {
    pub label: Option<Token<'a>>,
    pub params: Vec<(Token<'a>, Type)>,
    pub attributes: Reader<'a>,
    pub statements: Vec<Statement<'a>>,
}

pub(super) struct Statement<'a> {
    pub offset: usize,
    pub results: Vec<(Token<'a>, Option<Type>)>,
    /// Accesses, effects and chains are filled in later, from the attributes and the types.
    pub op: Op,
    pub flags: Flags,
    pub operands: Vec<Operand<'a>>,
    pub edges: Vec<EdgeSyntax<'a>>,
    pub attributes: Reader<'a>,
}

pub(super) struct EdgeSyntax<'a> {
    pub label: Token<'a>,
    pub args: Vec<Operand<'a>>,
    pub weight: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    /// The type that is written, or that the literal's form gives.
    pub ty: Option<Type>,
    pub token: Token<'a>,
    /// The bytes after a symbol.
    pub offset: i64,
}

/// Parses up to and including the closing brace.
pub(super) fn parse_body<'a>(
    cursor: &mut Cursor<'a>,
    params: Vec<(Token<'a>, Type)>,
) -> Result<Vec<BlockSyntax<'a>>> {
    let second = cursor.peek_second();
    let is_labelled = cursor.peek().kind != Kind::Local && (second.is(":") || second.is("["));
    let mut blocks = vec![BlockSyntax { params, ..block(cursor, is_labelled)? }];
    while !cursor.eat("}") {
        blocks.push(block(cursor, true)?);
    }
    Ok(blocks)
}

fn block<'a>(cursor: &mut Cursor<'a>, is_labelled: bool) -> Result<BlockSyntax<'a>> {
    let mut block = BlockSyntax {
        label: None,
        params: Vec::new(),
        attributes: Reader::default(),
        statements: Vec::new(),
    };
    if is_labelled {
        block.label =
            Some(cursor.take_kind(&[Kind::Word, Kind::Quoted], "a label or `}` after a terminator")?);
        block.params = cursor.parenthesized(|cursor| {
            let name = cursor.take_kind(&[Kind::Local], "a parameter")?;
            cursor.expect(":")?;
            Ok((name, cursor.ty()?))
        })?;
        block.attributes = Reader::parse(cursor)?;
        cursor.expect(":")?;
    }
    while !block.statements.last().is_some_and(|last| last.op.is_terminator()) {
        block.statements.push(statement(cursor)?);
    }
    Ok(block)
}

fn statement<'a>(cursor: &mut Cursor<'a>) -> Result<Statement<'a>> {
    let offset = cursor.peek().offset;
    let mut results = Vec::new();
    if cursor.peek().kind == Kind::Local {
        results = cursor.list(|cursor| {
            let name = cursor.take_kind(&[Kind::Local], "a result")?;
            Ok((name, if cursor.eat(":") { Some(cursor.ty()?) } else { None }))
        })?;
        cursor.expect("=")?;
    }
    let (op, flags) = operation(cursor)?;
    let (mut operands, mut edges) = (Vec::new(), Vec::new());
    if op.is_call() {
        operands.push(operand(cursor)?);
        operands.extend(cursor.parenthesized(operand)?);
    } else if op == Op::Jump {
        edges.push(edge(cursor)?);
    } else if matches!(op, Op::Branch | Op::Switch) {
        operands.push(operand(cursor)?);
        while cursor.eat(",") {
            if op == Op::Switch && !edges.is_empty() {
                operands.push(operand(cursor)?);
                cursor.expect(":")?;
            }
            edges.push(edge(cursor)?);
        }
    } else if has_operands(cursor) {
        operands = cursor.list(operand)?;
    }
    if op.is_terminator() && edges.is_empty() && cursor.eat_on_line("to") {
        edges = cursor.list(edge)?;
    }
    let attributes = Reader::parse(cursor)?;
    let next = cursor.peek();
    if !next.starts_line && !next.is("}") {
        return Err(next.expected("the end of the line"));
    }
    Ok(Statement { offset, results, op, flags, operands, edges, attributes })
}

fn has_operands(cursor: &Cursor<'_>) -> bool {
    let next = cursor.peek();
    !(next.starts_line || next.kind == Kind::Punctuation || next.is("to"))
}

/// The mnemonic, a predicate or kind, the flags, and a number that belongs to the operation.
fn operation(cursor: &mut Cursor<'_>) -> Result<(Op, Flags)> {
    let is_vector = cursor.eat("vector");
    let token = cursor.take();
    let word = token.word().unwrap_or_default();
    let kind = matches!(word, "icmp" | "fcmp" | "record" | "reduce").then(|| cursor.take()).unwrap_or(token);
    let mut flags = Flags::empty();
    while let Some(flag) = cursor.peek().word().filter(|_| !cursor.peek().starts_line).and_then(flag_named) {
        flags |= flag;
        cursor.take();
    }
    let mut immediate = || {
        let token = cursor.take();
        cursor.eat(",");
        token
    };
    let effects = Effects::UNKNOWN_CALL;
    let op = match word {
        "reduce" if is_vector => Op::Vector(VectorOp::Reduce(
            BinOp::from_name(kind.text).ok_or_else(|| kind.expected("an operation"))?,
        )),
        "extract" if is_vector => Op::Vector(VectorOp::Extract(immediate().number()?)),
        "stride" if is_vector => {
            Op::Vector(VectorOp::Stride { start: immediate().number()?, step: immediate().number()? })
        }
        _ if is_vector && let Some(&(_, op)) = PLAIN_VECTOR.iter().find(|&&(name, _)| name == word) => {
            Op::Vector(op)
        }
        "icmp" => Op::ICmp(IntPred::from_name(kind.text).ok_or_else(|| kind.expected("a predicate"))?),
        "fcmp" => Op::FCmp(FloatPred::from_name(kind.text).ok_or_else(|| kind.expected("a predicate"))?),
        "record" => Op::Record(
            RecordKind::from_name(kind.text).ok_or_else(|| kind.expected("`address`, `value` or `other`"))?,
            immediate().payload()?,
        ),
        "alloca" => {
            let size = immediate();
            let of_type = size.as_type().filter(|&ty| ty != Type::Ptr).and_then(|ty| natural_size(ty, 0));
            Op::Alloca(natural_access(of_type.map_or_else(|| size.number(), Ok)?))
        }
        "load" => Op::Load(natural_access(0)),
        "store" => Op::Store(natural_access(0)),
        "declare_scope" => Op::DeclareScope(parse_scope(immediate())?),
        "call" => Op::Call(effects),
        "invoke" => Op::Invoke(effects, Chain::from_u32(0)),
        "opaque" => Op::Opaque(immediate().payload()?, effects),
        "opaque_terminator" => Op::OpaqueTerminator(immediate().payload()?, effects),
        "trap" => Op::Trap(trap_code(cursor)?),
        "trap_if" => Op::TrapIf(trap_code(cursor)?),
        "guard" => Op::Guard(trap_code(cursor)?),
        _ => plain_op(word).ok_or_else(|| {
            let ends_block = token.is("}") || cursor.peek().is(":") || cursor.peek().is("(");
            token.expected(if ends_block { "a terminator before the block's end" } else { "an operation" })
        })?,
    };
    if !is_vector || matches!(op, Op::Vector(_)) {
        return Ok((op, flags));
    }
    Ok((Op::Vector(VectorOp::lanewise(op).ok_or_else(|| token.expected("an operation on vectors"))?), flags))
}

fn trap_code(cursor: &mut Cursor<'_>) -> Result<u32> {
    if cursor.peek().starts_line || !cursor.peek().is_number() {
        return Ok(0);
    }
    let code = cursor.take().number();
    cursor.eat(",");
    code
}

fn edge<'a>(cursor: &mut Cursor<'a>) -> Result<EdgeSyntax<'a>> {
    Ok(EdgeSyntax {
        label: cursor.label()?,
        args: cursor.parenthesized(operand)?,
        weight: cursor.eat_on_line("weight").then(|| cursor.take().number()).transpose()?,
    })
}

fn operand<'a>(cursor: &mut Cursor<'a>) -> Result<Operand<'a>> {
    let written = cursor.peek().as_type();
    if written.is_some() {
        cursor.take();
    }
    let token = cursor.take_kind(&[Kind::Local, Kind::Global, Kind::Word], "an operand")?;
    let evident = match (token.kind, token.text) {
        (Kind::Global, _) | (Kind::Word, "null") => Some(Type::Ptr),
        (Kind::Word, "true" | "false") => Some(Type::I1),
        _ => None,
    };
    let offset = if token.kind == Kind::Global { symbol_offset(cursor)? } else { 0 };
    Ok(Operand { ty: written.or(evident), token, offset })
}

/// The `+4` or `-4` after a symbol.
pub(super) fn symbol_offset(cursor: &mut Cursor<'_>) -> Result<i64> {
    let is_signed = cursor.peek().word().is_some_and(|word| word.starts_with(['+', '-']));
    if is_signed { cursor.take().number() } else { Ok(0) }
}
