//! Reading instructions: as the IR's own where it has them, and otherwise as opaque ones with exact effects.

use super::aggregates::Fields;
use super::body::Body;
use super::notes::Details;
use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Lexer};
use crate::spelling::{FLAGS, allowed_flags};
use crate::types::Ty;
use loopwright_ir::{Access, BinOp, CastOp, Effects, Flags, FloatPred, IntPred, Op, Type, UnOp, Value};

/// What an operation that synchronizes with other threads may do.
const SYNCHRONIZES: Effects =
    Effects::READS.union(Effects::WRITES).union(Effects::OBSERVABLE).union(Effects::MAY_BE_UNDEFINED);

#[derive(Clone, Copy)]
enum Opcode {
    Binary(BinOp),
    /// None if the IR has no such conversion.
    Cast(Option<CastOp>),
    Other(for<'r, 'a> fn(&mut Body<'r, 'a>, Flags) -> Result<Option<Value>>),
}

fn opcode(word: &str) -> Option<Opcode> {
    Some(Opcode::Other(match word {
        "load" => |body, flags| body.load(flags),
        "store" => |body, flags| body.store(flags),
        "br" => |body, _| body.branch(),
        "getelementptr" => |body, flags| body.element_address(flags),
        "call" => |body, flags| body.call(flags, false),
        "tail" => |body, _| body.marked_call(Flags::TAIL),
        "musttail" => |body, _| body.marked_call(Flags::MUST_TAIL),
        "notail" => |body, _| body.marked_call(Flags::empty()),
        "invoke" => |body, flags| body.call(flags, true),
        "icmp" => |body, flags| body.compare(flags, |word| IntPred::from_name(word).map(Op::ICmp)),
        "fcmp" => |body, flags| body.compare(flags, |word| FloatPred::from_name(word).map(Op::FCmp)),
        "phi" => |body, _| body.phi(),
        "alloca" => |body, _| body.alloca(),
        "select" => |body, flags| body.select(flags),
        "ret" => |body, _| body.ret(),
        "switch" => |body, _| body.switch(),
        "indirectbr" => |body, _| body.indirect_branch(),
        "unreachable" => |body, _| body.emit(Op::Unreachable, Flags::empty(), Ty::VOID),
        "resume" => |body, _| body.resume(),
        "landingpad" => |body, _| body.landing_pad(),
        "freeze" => |body, _| body.typed_operand().and_then(|ty| body.emit(Op::Freeze, Flags::empty(), ty)),
        "fneg" => |body, flags| {
            body.typed_operand().and_then(|ty| body.arithmetic(Op::Unary(UnOp::FNeg), flags, ty, ty))
        },
        "extractvalue" => |body, _| body.extract_value(),
        "insertvalue" | "insertelement" => |body, _| body.insert(),
        "extractelement" => |body, _| body.extract_element(),
        "shufflevector" => |body, _| body.shuffle(),
        "fence" => |body, _| body.access_tail().and_then(|_| body.emit_opaque(SYNCHRONIZES, Ty::VOID)),
        "cmpxchg" => |body, _| body.compare_exchange(),
        "atomicrmw" => |body, _| body.atomic_update(),
        "va_arg" => |body, _| body.next_variadic(),
        "addrspacecast" | "ptrtoaddr" => return Some(Opcode::Cast(None)),
        _ => {
            return BinOp::from_name(word)
                .map(Opcode::Binary)
                .or_else(|| Some(Opcode::Cast(Some(CastOp::from_name(word)?))));
        }
    }))
}

/// Whether this word, after a call's operands, is no attribute of it.
pub(super) fn ends_call(word: &str) -> bool {
    opcode(word).is_some() || matches!(word, "to" | "callbr" | "catchret" | "cleanupret" | "uselistorder")
}

pub(super) fn flags(lex: &mut Lexer<'_>) -> Flags {
    let mut flags = Flags::empty();
    // Most often a type follows, and all types but `float`, `double` and rare ones fail this test.
    while !matches!(lex.word().as_bytes(), [] | [b'p', ..] | [b'i', b'0'..=b'9', ..])
        && let Some(&(_, flag)) = FLAGS.iter().find(|&&(word, _)| word == lex.text())
    {
        flags |= flag;
        lex.advance();
    }
    flags
}

impl Body<'_, '_> {
    /// Takes an instruction or a debug record, and returns its result.
    pub(super) fn instruction(&mut self) -> Result<Option<Value>> {
        if self.lex.kind == Kind::Hash {
            let kind = self.lex.take().strip_prefix("#dbg_").unwrap_or_default();
            return self.record(kind).map(|()| None);
        }
        let opcode = opcode(self.lex.word()).ok_or_else(|| self.lex.expected("an instruction"))?;
        self.lex.advance();
        let flags = flags(&mut self.lex);
        match opcode {
            Opcode::Binary(kind) => {
                let ty = self.operand_pair()?;
                self.arithmetic(Op::Binary(kind), flags, ty, ty)
            }
            Opcode::Cast(kind) => self.cast(kind, flags),
            Opcode::Other(read) => read(self, flags),
        }
    }

    fn operand_pair(&mut self) -> Result<Ty> {
        let ty = self.typed_operand()?;
        self.lex.expect(b',')?;
        self.operand(ty).map(|_| ty)
    }

    fn arithmetic(&mut self, op: Op, flags: Flags, operand: Ty, result: Ty) -> Result<Option<Value>> {
        if !allowed_flags(op).contains(flags) {
            return Err(ReadError::new(self.start, "this instruction does not take these flags"));
        }
        if [operand, result].iter().any(|&ty| matches!(self.ir(ty), Type::Opaque(_))) {
            let opaque = Op::Opaque(self.template(self.start), op.effects(Flags::empty()));
            let lanewise = if op == Op::Cast(CastOp::Bitcast) { Flags::empty() } else { Flags::LANEWISE };
            self.emit(opaque, lanewise, result)
        } else {
            self.emit(op, flags, result)
        }
    }

    fn compare(&mut self, flags: Flags, named: fn(&str) -> Option<Op>) -> Result<Option<Value>> {
        let op = named(self.lex.word()).ok_or_else(|| self.lex.expected("a comparison"))?;
        self.lex.advance();
        let ty = self.operand_pair()?;
        let result = self.reader.source.types.like(ty, Ty::I1);
        self.arithmetic(op, flags, ty, result)
    }

    fn cast(&mut self, kind: Option<CastOp>, flags: Flags) -> Result<Option<Value>> {
        let from = self.typed_operand()?;
        self.lex.expect_word("to")?;
        let to = self.ty()?;
        match kind {
            Some(CastOp::Bitcast) if from == to => self.emit_nothing(self.args[0]),
            // Which bits these keep depends on the width of a pointer.
            Some(CastOp::PtrToInt | CastOp::IntToPtr) if !self.reader.source.types.layout.is_known => {
                self.emit_opaque(Effects::empty(), to)
            }
            Some(kind) => self.arithmetic(Op::Cast(kind), flags, from, to),
            None => self.emit_opaque(Effects::empty(), to),
        }
    }

    fn select(&mut self, flags: Flags) -> Result<Option<Value>> {
        let (condition, ty, _) = (self.typed_operand()?, self.next_operand()?, self.next_operand()?);
        match self.ir(condition) {
            Type::Opaque(_) => self.emit_opaque(Effects::empty(), ty),
            _ => self.emit(Op::Select, flags & Flags::FAST_MATH, ty),
        }
    }

    fn ret(&mut self) -> Result<Option<Value>> {
        let ty = self.ty()?;
        if ty != Ty::VOID {
            let whole = self.operand(ty)?;
            if let Some(fields) = self.fields(ty).filter(|_| self.func.returns().len() > 1) {
                self.args = self.take_apart(ty, &fields, whole, self.here()).into_vec();
            }
        }
        self.emit(Op::Return, Flags::empty(), Ty::VOID)
    }

    fn resume(&mut self) -> Result<Option<Value>> {
        let ty = self.typed_operand()?;
        self.is_pinned |= self.ir(ty) != self.usual_exception();
        self.emit(Op::Resume, Flags::empty(), Ty::VOID)
    }

    fn member(&self, ty: Ty, index: u64) -> Result<Ty> {
        let types = &self.reader.source.types;
        types
            .member(ty, index)
            .ok_or_else(|| ReadError::new(self.start, format!("{} has no such member", types[ty].text)))
    }

    fn extract_value(&mut self) -> Result<Option<Value>> {
        let (mut ty, mut path) = (self.typed_operand()?, Fields::new());
        while self.lex.eat_operand_comma() {
            let index = self.lex.number()?;
            ty = self.member(ty, index)?;
            path.push(index as usize);
        }
        let result = self.emit_opaque(Effects::empty(), ty)?;
        if let (Some(inst), &[index]) = (result.and_then(|result| self.func.def_inst(result)), &path[..]) {
            self.aggregates.extracts.push((inst, index));
        }
        Ok(result)
    }

    fn insert(&mut self) -> Result<Option<Value>> {
        let (ty, _, mut path) = (self.typed_operand()?, self.next_operand()?, Fields::new());
        while self.lex.eat_operand_comma() {
            if self.lex.kind == Kind::Number {
                path.push(self.lex.number()? as usize)
            } else {
                self.typed_operand().map(drop)?
            }
        }
        let result = self.emit_opaque(Effects::empty(), ty)?;
        if let (Some(inst), &[index]) = (result.and_then(|result| self.func.def_inst(result)), &path[..]) {
            self.aggregates.inserts.insert(inst, index);
        }
        Ok(result)
    }

    fn extract_element(&mut self) -> Result<Option<Value>> {
        let (vector, _) = (self.typed_operand()?, self.next_operand()?);
        self.emit_opaque(Effects::empty(), self.member(vector, 0)?)
    }

    fn shuffle(&mut self) -> Result<Option<Value>> {
        let (vector, _) = (self.typed_operand()?, self.next_operand()?);
        // The mask must stay a constant, so it is no operand.
        self.lex.expect(b',')?;
        let mask = self.ty()?;
        self.value(mask)?;
        let element = self.member(vector, 0)?;
        let result = self.reader.source.types.like(mask, element);
        self.emit_opaque(Effects::empty(), result)
    }

    fn alloca(&mut self) -> Result<Option<Value>> {
        let is_special = self.lex.eat_word("inalloca") | self.lex.eat_word("swifterror");
        let (ty, mut align, mut result) = (self.ty()?, None, Ty::PTR);
        while self.lex.eat_operand_comma() {
            if self.lex.eat_word("align") {
                align = Some(self.alignment()?);
            } else if self.lex.eat_word("addrspace") {
                result = self.reader.pointer_in_space(&mut self.lex)?;
            } else {
                self.typed_operand()?;
            }
        }
        let types = &self.reader.source.types;
        let size = types.stride(ty).and_then(|size| u32::try_from(size).ok());
        let Some(size) = size.filter(|_| !is_special && result == Ty::PTR) else {
            self.is_pinned = true;
            let address = self.emit_opaque(Effects::UNIQUE | Effects::MAY_BE_UNDEFINED, result)?;
            self.special_addresses.extend(address.filter(|_| is_special));
            return Ok(address);
        };
        let mut details = Details::new(Op::Alloca(Access::new(size, align.unwrap_or(types.align(ty)))));
        details.kept.allocated = Some(ty);
        self.args.retain(|&count| !self.func.as_int(count).is_some_and(|count| count.is_one()));
        self.emit_with(details, Flags::empty(), result)
    }

    fn alignment(&mut self) -> Result<u64> {
        let (start, align) = (self.lex.start, self.lex.number()?);
        if align.is_power_of_two() {
            Ok(align)
        } else {
            Err(ReadError::new(start, "an alignment must be a power of two"))
        }
    }

    /// Takes the scope, orderings and alignment of an access. Returns whether it synchronizes, and the alignment.
    fn access_tail(&mut self) -> Result<(bool, Option<u64>)> {
        if self.lex.eat_word("syncscope") {
            self.lex.skip()?;
        }
        let mut synchronizes = false;
        while let word @ ("unordered" | "monotonic" | "acquire" | "release" | "acq_rel" | "seq_cst") =
            self.lex.word()
        {
            synchronizes |= word != "unordered";
            self.lex.advance();
        }
        if !self.lex.eat_operand_comma() {
            return Ok((synchronizes, None));
        }
        self.lex.expect_word("align")?;
        Ok((synchronizes, Some(self.alignment()?)))
    }

    fn load(&mut self, flags: Flags) -> Result<Option<Value>> {
        let is_atomic = self.lex.eat_word("atomic");
        let flags = flags | self::flags(&mut self.lex);
        let (ty, pointer) = (self.ty()?, self.next_operand()?);
        self.access(Op::Load, flags, is_atomic, [ty, pointer, ty])
    }

    fn store(&mut self, flags: Flags) -> Result<Option<Value>> {
        let is_atomic = self.lex.eat_word("atomic");
        let flags = flags | self::flags(&mut self.lex);
        let (ty, pointer) = (self.typed_operand()?, self.next_operand()?);
        self.access(Op::Store, flags, is_atomic, [ty, pointer, Ty::VOID])
    }

    fn access(
        &mut self,
        make: fn(Access) -> Op,
        flags: Flags,
        is_atomic: bool,
        [ty, pointer, result]: [Ty; 3],
    ) -> Result<Option<Value>> {
        let (synchronizes, align) = self.access_tail()?;
        let is_align_guessed = align.is_none() && !self.reader.source.types.layout.is_known;
        self.reader.source.omits_alignment |= is_align_guessed;
        let (types, flags) = (&self.reader.source.types, flags & Flags::VOLATILE);
        let size = types.stored_size(ty).and_then(|size| u32::try_from(size).ok());
        let align = align.unwrap_or(types.align(ty));
        let op = make(Access::new(size.unwrap_or(0), align));
        let is_special = self.args.last().is_some_and(|address| self.special_addresses.contains(address));
        if size.is_some() && pointer == Ty::PTR && !is_atomic && !is_special {
            self.args.reverse();
            if flags.is_empty() && self.fields(ty).is_some() && !is_align_guessed {
                let notes = self.attachments(Details::new(op))?.notes;
                return Ok(self.access_fields(ty, self.args[0], self.args.get(1).copied(), align, notes));
            }
            return self.emit(op, flags, result);
        }
        let mut effects = op.effects(flags);
        if synchronizes {
            effects |= SYNCHRONIZES;
        } else if pointer != Ty::PTR {
            // Another address space may overlap the default one.
            effects |= if effects.writes() { Effects::WRITES } else { Effects::READS };
        }
        self.emit_opaque(effects, result)
    }

    fn compare_exchange(&mut self) -> Result<Option<Value>> {
        self.lex.eat_word("weak");
        self.lex.eat_word("volatile");
        let (_, ty, _, _) =
            (self.typed_operand()?, self.next_operand()?, self.next_operand()?, self.access_tail()?);
        let result = self.reader.source.types.pair(ty, Ty::I1);
        self.emit_opaque(SYNCHRONIZES, result)
    }

    fn atomic_update(&mut self) -> Result<Option<Value>> {
        self.lex.skip()?;
        let (_, ty, _) = (self.typed_operand()?, self.next_operand()?, self.access_tail()?);
        self.emit_opaque(SYNCHRONIZES, ty)
    }

    fn next_variadic(&mut self) -> Result<Option<Value>> {
        self.typed_operand()?;
        self.lex.expect(b',')?;
        let ty = self.ty()?;
        self.emit_opaque(Effects::READS | Effects::WRITES_ARGS | Effects::MAY_BE_UNDEFINED, ty)
    }
}
