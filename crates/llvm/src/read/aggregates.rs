//! Taking small structures apart.
//!
//! Front ends return pairs such as `{ i64, i1 }` in registers. Calls, returns, loads and stores of them get one
//! value for each field, so that inlining and `mem2reg` leave plain scalars. The whole is rebuilt with
//! `insertvalue` in case something else uses it, and each `extractvalue` that can be answered is dropped.

use super::body::Body;
use crate::error::Result;
use crate::lexer::Lexer;
use crate::source::HOLE;
use crate::types::{Shape, Ty, Types};
use loopwright_ir::{Access, Block, Constant, Effects, Flags, Inst, Notes, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const MAX_FIELDS: usize = 4;
/// How many `insertvalue`s are searched for a field.
const MAX_CHAIN: usize = 16;

pub(super) type Fields<T> = SmallVec<[T; MAX_FIELDS]>;

#[derive(Default)]
pub(super) struct Aggregates {
    /// Each `extractvalue` with one index.
    pub extracts: Vec<(Inst, usize)>,
    /// The index of each `insertvalue` that has just one.
    pub inserts: FxHashMap<Inst, usize>,
    /// The instructions that we added, which go again if nothing uses them.
    added: Vec<Inst>,
    constants: FxHashMap<Value, Fields<Value>>,
}

/// The fields of a structure that is taken apart. It has no name, so that the writer can spell it anew.
pub(super) fn fields(types: &Types<'_>, ty: Ty) -> Option<Fields<Ty>> {
    let Shape::Struct { name: None, packed: false, fields } = &types[ty].shape else { return None };
    let is_scalar = |&field: &Ty| !matches!(types[field].ir, Type::Opaque(_) | Type::Token);
    ((2..=MAX_FIELDS).contains(&fields.len()) && fields.iter().all(is_scalar)).then(|| fields[..].into())
}

impl<'a> Body<'_, 'a> {
    pub(super) fn fields(&self, ty: Ty) -> Option<Fields<Ty>> {
        fields(&self.reader.source.types, ty)
    }

    /// Notes the fields of `whole`, if `lex` is at the text of a small constant structure.
    pub(super) fn note_constant(&mut self, whole: Value, ty: Ty, mut lex: Lexer<'a>) -> Result<()> {
        let Some(fields) = self.fields(ty).filter(|_| lex.eat(b'{')) else { return Ok(()) };
        let mut values = Fields::new();
        for field in fields {
            self.reader.ty(&mut lex)?;
            let constant = self.reader.constant(&mut lex, field)?;
            values.push(self.func.constant(self.ir(field), constant));
            lex.eat(b',');
        }
        self.aggregates.constants.insert(whole, values);
        Ok(())
    }

    /// Builds a structure from its fields, before `before` or else at the end of `block`.
    pub(super) fn assemble(
        &mut self,
        ty: Ty,
        values: &[Value],
        (block, before): (Block, Option<Inst>),
        notes: Notes,
    ) -> Value {
        let mut whole = self.func.constant(ty.opaque(), Constant::Poison);
        for (index, &value) in values.iter().enumerate() {
            let (whole_type, field_type) =
                (&self.reader.source.types[ty].text, self.spell(self.func.ty(value)));
            let text = format!("insertvalue {whole_type} {HOLE}, {field_type} {HOLE}, {index}");
            let op = Op::Opaque(self.reader.intern(&text), Effects::empty());
            let builder =
                if let Some(next) = before { self.func.before(next) } else { self.func.at_end(block) };
            let inst = builder.located(notes).inst(op, Flags::empty(), &[whole, value], &[ty.opaque()]);
            self.aggregates.inserts.insert(inst, index);
            self.aggregates.added.push(inst);
            whole = self.func.result(inst);
        }
        whole
    }

    /// The fields of `whole`, at the end of the current block.
    pub(super) fn take_apart(&mut self, ty: Ty, fields: &[Ty], whole: Value, notes: Notes) -> Fields<Value> {
        let extract = |(index, &field): (usize, &Ty)| {
            let text = format!("extractvalue {} {HOLE}, {index}", self.reader.source.types[ty].text);
            let (op, ir) = (Op::Opaque(self.reader.intern(&text), Effects::empty()), self.ir(field));
            let inst = self.func.at_end(self.block).located(notes).inst(op, Flags::empty(), &[whole], &[ir]);
            self.aggregates.extracts.push((inst, index));
            self.func.result(inst)
        };
        fields.iter().enumerate().map(extract).collect()
    }

    /// Loads a structure from `pointer` field by field, or stores `whole` there.
    pub(super) fn access_fields(
        &mut self,
        ty: Ty,
        pointer: Value,
        whole: Option<Value>,
        align: u64,
        notes: Notes,
    ) -> Option<Value> {
        let fields = self.fields(ty)?;
        let offsets: Fields<u64> = self.reader.source.types[ty].storage.as_ref()?.offsets[..].into();
        let stored = whole.map(|whole| self.take_apart(ty, &fields, whole, notes));
        // The type and the promised values are those of the whole. All else is true of each field.
        let (mut loaded, mut of_field) = (Fields::new(), notes);
        (of_field.type_tag, of_field.facts) = (None, None);
        for (index, (field, offset)) in fields.into_iter().zip(offsets).enumerate() {
            let (size, ir) = (self.reader.source.types[field].storage.as_ref()?.size, self.ir(field));
            let (access, bytes) = (
                Access::new(size as u32, align | offset),
                self.func.int(self.func.offset_type(), offset.into()),
            );
            let mut builder = self.func.at_end(self.block).located(notes);
            let address = match offset {
                0 => pointer,
                _ => builder.value(Op::PtrAdd, Flags::INBOUNDS | Flags::NSW, &[pointer, bytes], Type::Ptr),
            };
            let mut builder = builder.annotated(of_field);
            match &stored {
                Some(values) => drop(builder.store(access, address, values[index])),
                None => loaded.push(builder.load(ir, access, address)),
            }
        }
        whole.is_none().then(|| self.assemble(ty, &loaded, (self.block, None), notes))
    }

    /// Answers the `extractvalue`s that can be answered, and removes what we added in vain.
    pub(super) fn fold_aggregates(&mut self) {
        for (extract, index) in std::mem::take(&mut self.aggregates.extracts) {
            let result = self.func.result(extract);
            let field = self.known_field(self.func.args(extract)[0], index, self.func.ty(result));
            if let Some(field) =
                field.filter(|&field| field != result && self.func.ty(field) == self.func.ty(result))
            {
                if self.func.value_name(field).is_none() && !self.func.is_constant(field) {
                    self.func.copy_value_name(result, field);
                }
                self.func.replace_inst(extract, field);
            }
        }
        for &inst in self.aggregates.added.iter().rev() {
            if !self.func.is_used(self.func.result(inst)) {
                self.func.remove_inst(inst);
            }
        }
    }

    fn known_field(&mut self, mut whole: Value, index: usize, ty: Type) -> Option<Value> {
        for _ in 0..MAX_CHAIN {
            match self.func.as_constant(whole) {
                Some(Constant::Opaque(_)) => {
                    return self.aggregates.constants.get(&whole)?.get(index).copied();
                }
                Some(uniform) => return Some(self.func.constant(ty, uniform)),
                None => {}
            }
            let insert = self.func.def_inst(whole)?;
            if *self.aggregates.inserts.get(&insert)? == index {
                return Some(self.func.args(insert)[1]);
            }
            whole = self.func.args(insert)[0];
        }
        None
    }
}
