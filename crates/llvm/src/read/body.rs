//! Reading a function's body: its blocks, its names, and the operands of its instructions.

use super::Reader;
use super::aggregates::{Aggregates, Fields, fields};
use super::edges::Pending;
use super::notes::{Attached, Details};
use super::symbols::Header;
use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Lexer, Name};
use crate::source::{Definition, HOLE};
use crate::spelling::DEOPTIMIZE;
use crate::types::Ty;
use loopwright_ir::{
    Block, Constant, Effects, Flags, Function, Int, Notes, Op, Payload, Traits, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use std::ops::Range;

#[derive(Clone, Copy)]
struct Local {
    value: Value,
    /// The offset of its first use, for as long as it is not defined.
    awaited: Option<usize>,
}

pub(super) struct Body<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub lex: Lexer<'a>,
    pub func: Function,
    pub block: Block,
    pub blocks: FxHashMap<Name<'a>, Block>,
    pub pending: Pending<'a>,
    pub aggregates: Aggregates,
    /// What `llvm.expect` says of values.
    pub expected: FxHashMap<Value, Int>,
    /// Whether the body depends on its own frame.
    pub is_pinned: bool,
    /// Addresses such as `swifterror` slots, which LLVM lets only their own loads and stores use.
    pub special_addresses: FxHashSet<Value>,
    /// The offset of the current instruction's opcode.
    pub start: usize,
    /// The current instruction's operands, and where they stand.
    pub args: Vec<Value>,
    pub holes: Vec<Range<usize>>,
    locals: FxHashMap<Name<'a>, Local>,
    next_number: u32,
    scratch: String,
}

/// Returns nothing for a body that can only be copied as text.
pub(super) fn read<'a>(
    reader: &mut Reader<'a>,
    header: &Header<'a>,
    range: Range<usize>,
) -> Result<Option<(Function, Definition<'a>)>> {
    let Header { ref definition, result, ref params, ref pinned_params } = *header;
    let types = &reader.source.types;
    let param_types: Vec<Type> = params.iter().map(|param| types[param.0].ir).collect();
    // A call that must stand directly before the return hands its structure on whole.
    let split = fields(types, result);
    let ends_in_call = split.is_some()
        && ["musttail", DEOPTIMIZE].iter().any(|word| reader.text[range.clone()].contains(word));
    let whole = || (result != Ty::VOID).then_some(result).into_iter().collect();
    let returned = split.filter(|_| !ends_in_call).unwrap_or_else(whole);
    let returns: Fields<Type> = returned.into_iter().map(|ty| types[ty].ir).collect();
    let mut func = Function::new(&reader.globals, definition.symbol, &param_types, &returns);
    let lines = memchr::memchr_iter(b'\n', reader.text[range.clone()].as_bytes()).count();
    func.reserve(lines);
    func.add_demands(definition.demands);
    let mut body = Body {
        lex: Lexer::at(&reader.text[..range.end], range.start).peek(),
        reader,
        block: func.entry(),
        special_addresses: pinned_params.iter().map(|&index| func.params(func.entry())[index]).collect(),
        func,
        blocks: FxHashMap::default(),
        pending: Pending::default(),
        aggregates: Aggregates::default(),
        expected: FxHashMap::default(),
        is_pinned: ends_in_call,
        start: range.start,
        args: Vec::new(),
        holes: Vec::new(),
        locals: FxHashMap::with_capacity_and_hasher(lines / 2, Default::default()),
        next_number: 0,
        scratch: String::new(),
    };
    for (index, &(_, name, offset)) in params.iter().enumerate() {
        body.define(name, body.func.params(body.block)[index], offset)?;
    }
    if !body.read_blocks()? {
        return Ok(None);
    }
    body.finish()?;
    let (revision, block_bound) = (body.func.revision(), body.func.block_bound());
    Ok(Some((body.func, Definition { revision, block_bound, ..definition.clone() })))
}

impl<'a> Body<'_, 'a> {
    /// Returns false at the first instruction that keeps the body from being read.
    fn read_blocks(&mut self) -> Result<bool> {
        loop {
            self.begin_block()?;
            while self.pending.terminated != Some(self.block) {
                let offset = self.lex.start;
                let name = (self.lex.kind == Kind::Local).then(|| self.lex.name(Kind::Local)).transpose()?;
                if name.is_some() {
                    self.lex.expect(b'=')?;
                }
                match self.lex.word() {
                    "callbr" | "catchswitch" | "catchpad" | "cleanuppad" | "catchret" | "cleanupret" => {
                        return Ok(false);
                    }
                    "indirectbr" if self.reader.ty(&mut self.lex.peek())? != Ty::PTR => return Ok(false),
                    _ => {}
                }
                self.start = self.lex.start;
                self.args.clear();
                self.holes.clear();
                match self.instruction()? {
                    Some(value) => self.define(name, value, offset)?,
                    None if name.is_some() => {
                        return Err(ReadError::new(offset, "this instruction has no result"));
                    }
                    None => {}
                }
            }
            if self.lex.is(b'}') || self.lex.word() == "uselistorder" {
                return Ok(true);
            }
            self.block = self.func.add_block();
        }
    }

    fn begin_block(&mut self) -> Result<()> {
        let offset = self.lex.start;
        let label = (self.lex.kind == Kind::Label).then(|| self.lex.name(Kind::Label)).transpose()?;
        let name = self.name_or_number(label);
        name.with_text(|name| self.func.set_block_name(self.block, name));
        match self.blocks.insert(name, self.block) {
            Some(_) => Err(ReadError::new(offset, format!("the label %{name} is defined twice"))),
            None => Ok(()),
        }
    }

    fn name_or_number(&mut self, name: Option<Name<'a>>) -> Name<'a> {
        let name = name.unwrap_or(Name::Number(self.next_number));
        if let Name::Number(number) = name {
            self.next_number = number.saturating_add(1);
        }
        name
    }

    fn define(&mut self, name: Option<Name<'a>>, mut value: Value, offset: usize) -> Result<()> {
        let name = self.name_or_number(name);
        if let Some(earlier) = self.locals.insert(name, Local { value, awaited: None }) {
            let Some(use_offset) = earlier.awaited else {
                return Err(ReadError::new(offset, format!("%{name} is defined twice")));
            };
            let ty = self.func.ty(earlier.value);
            self.check_type(name, value, ty, use_offset)?;
            // Unreachable code may define a value as itself.
            if self.func.resolve(value) == earlier.value {
                value = self.func.constant(ty, Constant::Poison);
            }
            self.func.replace_uses(earlier.value, value);
        }
        if !self.func.is_constant(value) && self.func.value_name(value).is_none() {
            name.with_text(|name| self.func.set_value_name(value, name));
        }
        Ok(())
    }

    fn check_type(&self, name: Name<'a>, value: Value, wanted: Type, offset: usize) -> Result<()> {
        let found = self.func.ty(value);
        if found == wanted || (found, wanted) == (Ty::TOKEN.opaque(), Type::Token) {
            return Ok(());
        }
        Err(ReadError::new(
            offset,
            format!("%{name} has the type {}, not {}", self.spell(found), self.spell(wanted)),
        ))
    }

    pub(super) fn spell(&self, ty: Type) -> &str {
        self.reader.source.types.of(ty).map_or("?", |data| &data.text)
    }

    fn finish(&mut self) -> Result<()> {
        let awaited = self.locals.iter().filter_map(|(&name, local)| Some((local.awaited?, name)));
        if let Some((offset, name)) = awaited.min_by_key(|&(offset, _)| offset) {
            return Err(ReadError::new(offset, format!("%{name} is not defined")));
        }
        self.connect()?;
        self.fold_aggregates();
        if self.is_pinned {
            self.reader.restricted.push((self.func.symbol(), Traits::NO_INLINE));
        }
        Ok(())
    }

    pub(super) fn ty(&mut self) -> Result<Ty> {
        self.reader.ty(&mut self.lex)
    }

    pub(super) fn ir(&self, ty: Ty) -> Type {
        self.reader.source.types[ty].ir
    }

    pub(super) fn value(&mut self, ty: Ty) -> Result<Value> {
        let (offset, ir) = (self.lex.start, self.ir(ty));
        if self.lex.kind != Kind::Local {
            let at = self.lex;
            let constant = self.reader.constant(&mut self.lex, ty)?;
            let value = self.func.constant(ir, constant);
            return self.note_constant(value, ty, at).map(|()| value);
        }
        let name = self.lex.name(Kind::Local)?;
        let value = match self.locals.entry(name) {
            Entry::Occupied(known) => known.get().value,
            Entry::Vacant(new) => {
                new.insert(Local { value: self.func.placeholder(ir), awaited: Some(offset) }).value
            }
        };
        self.check_type(name, value, ir, offset).map(|()| value)
    }

    /// Takes a value as the next operand.
    pub(super) fn operand(&mut self, ty: Ty) -> Result<Value> {
        let (start, value) = (self.lex.start, self.value(ty)?);
        self.args.push(value);
        self.holes.push(start..self.lex.last_end);
        Ok(value)
    }

    /// Takes a type and a value as the next operand.
    pub(super) fn typed_operand(&mut self) -> Result<Ty> {
        let ty = self.ty()?;
        self.operand(ty).map(|_| ty)
    }

    /// Takes a comma, a type and a value.
    pub(super) fn next_operand(&mut self) -> Result<Ty> {
        self.lex.expect(b',')?;
        self.typed_operand()
    }

    /// The text from `start` to here, with a hole for each operand.
    pub(super) fn template(&mut self, start: usize) -> Payload {
        self.template_after("", start)
    }

    /// The same, with `lead` in front.
    pub(super) fn template_after(&mut self, lead: &str, mut start: usize) -> Payload {
        lead.clone_into(&mut self.scratch);
        for hole in &self.holes {
            self.scratch += &self.reader.text[start..hole.start];
            self.scratch.push(HOLE);
            start = hole.end;
        }
        self.scratch += self.lex.since(start);
        self.reader.intern(&self.scratch)
    }

    /// Notes that give only the place in the input.
    pub(super) fn here(&self) -> Notes {
        let mut notes = Notes::default();
        notes.offset = self.start as u32;
        notes
    }

    pub(super) fn attachments(&mut self, details: Details) -> Result<Attached> {
        let mut attached = self.reader.attachments(&mut self.lex, details)?;
        attached.notes.offset = self.start as u32;
        Ok(attached)
    }

    /// Takes the attachments, and adds the instruction with the operands that were taken.
    pub(super) fn emit_with(
        &mut self,
        mut details: Details,
        flags: Flags,
        result: Ty,
    ) -> Result<Option<Value>> {
        let mut op = details.op;
        let yields_fields = matches!(op, Op::Call(_) | Op::Overflow(_)) && !flags.contains(Flags::MUST_TAIL);
        let types: Fields<Type> = match self.fields(result).filter(|_| yields_fields) {
            Some(fields) => fields.into_iter().map(|field| self.ir(field)).collect(),
            None if result == Ty::VOID => Fields::new(),
            None => Fields::from_slice(&[self.ir(result)]),
        };
        details.width = self.ir(result).int_width();
        let attached = self.attachments(details)?;
        if let Op::Call(effects) = &mut op
            && attached.has_unknown
        {
            // What we do not know may be a promise that holds only here.
            *effects |= Effects::MAY_BE_UNDEFINED;
        }
        let notes = attached.notes;
        let inst = self.func.at_end(self.block).annotated(notes).inst(
            op,
            flags | attached.flags,
            &self.args,
            &types,
        );
        if op.is_terminator() {
            self.terminate(attached);
        } else if types.len() > 1 {
            let values: Fields<Value> = self.func.results(inst).collect();
            return Ok(Some(self.assemble(result, &values, (self.block, None), notes)));
        }
        Ok(self.func.results(inst).next())
    }

    pub(super) fn emit(&mut self, op: Op, flags: Flags, result: Ty) -> Result<Option<Value>> {
        self.emit_with(Details::new(op), flags, result)
    }

    /// Adds all that was taken of the current instruction as an opaque one.
    pub(super) fn emit_opaque(&mut self, effects: Effects, result: Ty) -> Result<Option<Value>> {
        let template = self.template(self.start);
        self.emit(Op::Opaque(template, effects), Flags::empty(), result)
    }

    /// Takes the attachments of an instruction that only gives `value` another name.
    pub(super) fn emit_nothing(&mut self, value: Value) -> Result<Option<Value>> {
        self.attachments(Details::new(Op::Freeze)).map(|_| Some(value))
    }
}
