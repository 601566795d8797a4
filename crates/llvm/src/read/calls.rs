//! Reading calls and debug records.

use super::attributes::sort_result_attributes;
use super::body::Body;
use super::notes::{Details, skip_node};
use super::symbols::{Signature, convention};
use crate::debug_calls;
use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Lexer};
use crate::metadata::Operand;
use crate::source::Table;
use crate::types::{Shape, Ty};
use loopwright_ir::{Constant, Effects, Flags, Op, RecordKind, Symbol, Value};
use smallvec::SmallVec;

/// The most bytes that a `byval` argument may add to a frame without the inliner's knowledge.
const MAX_UNDECLARED_COPY: u64 = 64;

/// A call that has been taken up to its attachments. Its operands are the body's current ones.
pub(super) struct Call<'a> {
    pub flags: Flags,
    pub result: Ty,
    /// The attributes that say how the result is passed, and the offset of its type. Its template begins with them.
    pub passing: String,
    pub type_start: usize,
    pub convention: &'a str,
    pub argument_types: SmallVec<[Ty; 8]>,
    /// Its last metadata argument.
    pub metadata: Option<Operand<'a>>,
    pub has_bundles: bool,
    /// What its arguments and bundles add to the effects of the callee.
    added: Effects,
}

impl<'a> Body<'_, 'a> {
    /// Takes a call after `tail`, `musttail` or `notail`.
    pub(super) fn marked_call(&mut self, mark: Flags) -> Result<Option<Value>> {
        self.lex.expect_word("call")?;
        self.is_pinned |= mark == Flags::MUST_TAIL;
        let flags = super::insts::flags(&mut self.lex);
        self.call(flags | mark, false)
    }

    pub(super) fn call(&mut self, flags: Flags, is_invoke: bool) -> Result<Option<Value>> {
        let convention = convention(&mut self.lex)?;
        let promises_start = self.lex.start;
        let returned = self.reader.promises(&mut self.lex)?.attributes;
        let [promised, passing] = sort_result_attributes(self.lex.since(promises_start))?;
        let type_start = self.lex.start;
        let (callee_type, ty) = (self.callee_type(promises_start)?, self.ty()?);
        if let Some(kind) = debug_calls::kind(&self.lex) {
            self.lex.advance();
            return self.record(&kind).map(|()| None);
        }
        let result =
            if let Shape::Function { result, .. } = self.reader.source.types[ty].shape { result } else { ty };
        let (callee_start, mut name) = (self.lex.start, self.lex);
        let callee = self.operand(callee_type)?;
        // A function in another address space is an opaque constant, but its attributes still count.
        let symbol = match self.direct_callee(callee) {
            None if name.kind == Kind::Global => Some(self.reader.symbol(&mut name)?),
            symbol => symbol,
        };
        let mut signature = symbol.map(|symbol| self.reader.signatures[symbol.index()]).unwrap_or_default();
        let (argument_types, added) = (SmallVec::new(), Effects::empty());
        let mut call = Call {
            flags,
            result,
            passing,
            type_start,
            convention,
            argument_types,
            metadata: None,
            has_bundles: false,
            added,
        };
        if let Some(assembly) = self.lex.since(callee_start).strip_prefix("asm ") {
            let words = assembly.split('"').next().unwrap_or_default();
            call.added.set(Effects::OBSERVABLE, words.contains("sideeffect"));
            if !words.contains("unwind") {
                signature.behaviour = signature.behaviour.without(Effects::MAY_UNWIND);
            }
        }
        let callable = symbol.and_then(|symbol| self.reader.globals[symbol].callable());
        self.arguments(&mut call, callable.map_or(0, |callable| callable.params.len()))?;
        if !self.fits(&call, ty, signature) {
            call.flags |= Flags::NO_INLINE;
        }
        let behaviour = signature.behaviour.and(self.reader.call_attributes(&mut self.lex)?);
        self.bundles(&mut call)?;
        if let Some(intrinsic) = signature.intrinsic.filter(|_| !is_invoke)
            && let Some(result) = self.intrinsic(intrinsic, &mut call)?
        {
            return Ok(result);
        }

        if signature.may_be_volatile
            && self.args.iter().any(|&arg| self.func.as_int(arg) == Some(true.into()))
        {
            // The flag keeps the passes from going by the callee's effects.
            call.added |= Effects::OBSERVABLE;
            call.flags |= Flags::NO_INLINE;
        }
        let mut effects = behaviour.effects() | call.added;
        let callable = symbol.and_then(|symbol| self.reader.globals[symbol].callable());
        if returned.noalias || callable.is_some_and(|callable| callable.effects.contains(Effects::UNIQUE)) {
            effects |= Effects::UNIQUE;
        }
        if result == Ty::TOKEN {
            effects |= Effects::NO_DUPLICATE | Effects::UNIQUE;
        }
        if signature.intrinsic == Some(super::intrinsics::Intrinsic::Assume) {
            effects = Effects::MARKER | Effects::MAY_BE_UNDEFINED;
        }
        let caller = self.reader.signatures[self.func.symbol().index()].behaviour;
        let is_plain =
            !(is_invoke || call.has_bundles || call.flags.intersects(Flags::NO_INLINE | Flags::MUST_TAIL));
        let is_builtin = is_plain && !behaviour.is_no_builtin && !caller.is_no_builtin;
        if is_builtin
            && !signature.mathematics.is_empty()
            && effects.writes()
            && Effects::UNKNOWN_CALL.contains(effects)
        {
            (effects, call.flags) =
                (Effects::WRITES_OTHER | Effects::MAY_BE_UNDEFINED, call.flags | signature.mathematics);
        }
        self.is_pinned |= effects.contains(Effects::RETURNS_TWICE);
        let flags = call.flags | behaviour.flags;
        if flags.contains(Flags::COLD) {
            self.func.set_cold(self.block, true);
        }
        let mut details = self.call_details(Op::Call(effects), &call);
        details.promised = self.reader.intern_unless_empty(promised.trim_end()).map(|text| (returned, text));
        if is_invoke { self.invoke(details, flags, result) } else { self.emit_with(details, flags, result) }
    }

    /// The callee's address space stands last among the attributes of the result, which begin at `start`.
    fn callee_type(&mut self, start: usize) -> Result<Ty> {
        let attributes = Some(self.lex.since(start)).filter(|text| text.ends_with(')'));
        if let Some(at) = attributes.and_then(|text| text.rfind("addrspace")) {
            return self.reader.pointer_in_space(&mut Lexer::at(self.reader.text, start + at).peek());
        }
        let types = &mut self.reader.source.types;
        Ok(if types.layout.code_space == 0 {
            Ty::PTR
        } else {
            types.intern(Shape::Pointer(types.layout.code_space))
        })
    }

    fn direct_callee(&self, callee: Value) -> Option<Symbol> {
        if let Constant::Address(symbol, 0) = self.func.as_constant(callee)? { Some(symbol) } else { None }
    }

    pub(super) fn call_details(&mut self, op: Op, call: &Call<'a>) -> Details {
        let mut details = Details::new(op);
        details.kept.prefix = self.reader.intern_unless_empty(call.convention);
        details.kept.template = Some(self.template_after(&call.passing, call.type_start));
        details.kept.is_notail = self.reader.text[self.start..].starts_with("notail");
        details
    }

    /// Whether the call passes its arguments as the callee takes them. An indirect call with a convention
    /// of its own does not, since its callee may become known later.
    fn fits(&self, call: &Call<'a>, stated: Ty, callee: Signature<'a>) -> bool {
        let shape = callee.ty.map(|ty| &self.reader.source.types[ty].shape);
        call.convention == callee.convention
            && match shape {
                Some(Shape::Function { result, params, variadic: false }) if stated == call.result => {
                    *result == stated && params[..] == call.argument_types[..]
                }
                _ => callee.ty.is_none_or(|ty| ty == stated),
            }
    }

    /// Takes the arguments, of which the callee declares the first `declared`.
    fn arguments(&mut self, call: &mut Call<'a>, declared: usize) -> Result<()> {
        self.lex.expect(b'(')?;
        let mut is_first = true;
        while self.lex.next_item(std::mem::take(&mut is_first), b')')? {
            if self.lex.eat_word("...") {
                continue;
            } else if self.lex.eat_word("metadata") {
                let start = self.lex.start;
                self.metadata_or_value()?;
                call.metadata = Some(Operand(self.lex.since(start)));
                continue;
            }
            let ty = self.ty()?;
            if self.lex.kind != Kind::Local {
                let promises = self.reader.promises(&mut self.lex)?;
                let found = promises.attributes;
                if found.noundef || found.dereferenceable > 0 || promises.is_null_or_readable {
                    call.added |= Effects::MAY_BE_UNDEFINED;
                }
                if let Some(size) = found.byval {
                    call.added |= Effects::READS_ARGS;
                    self.is_pinned |= call.argument_types.len() >= declared && size > MAX_UNDECLARED_COPY;
                }
                self.is_pinned |= promises.pinned;
            }
            self.operand(ty)?;
            call.argument_types.push(ty);
        }
        Ok(())
    }

    fn metadata_or_value(&mut self) -> Result<()> {
        if !matches!(self.lex.kind, Kind::Meta | Kind::Punct(b'!')) {
            return self.typed_operand().map(drop);
        }
        if self.lex.text() != "!DIArgList" {
            let start = self.lex.start;
            skip_node(&mut self.lex)?;
            self.reader.note_hidden_uses(self.lex.since(start));
            return Ok(());
        }
        self.lex.advance();
        self.lex.expect(b'(')?;
        let mut is_first = true;
        while self.lex.next_item(std::mem::take(&mut is_first), b')')? {
            self.typed_operand()?;
        }
        Ok(())
    }

    /// The operands of the bundles follow the arguments.
    fn bundles(&mut self, call: &mut Call<'a>) -> Result<()> {
        if !self.lex.eat(b'[') {
            return Ok(());
        }
        call.flags |= Flags::NO_INLINE;
        while self.lex.next_item(!call.has_bundles, b']')? {
            call.has_bundles = true;
            call.added |= match self.lex.string()? {
                "ptrauth" | "kcfi" | "convergencectrl" => Effects::MAY_BE_UNDEFINED,
                "deopt" => Effects::READS | Effects::MAY_BE_UNDEFINED,
                _ => Effects::READS | Effects::WRITES | Effects::MAY_BE_UNDEFINED,
            };
            self.lex.expect(b'(')?;
            let mut is_first = true;
            while self.lex.next_item(std::mem::take(&mut is_first), b')')? {
                self.lex.eat_word("metadata");
                self.metadata_or_value()?;
            }
        }
        Ok(())
    }

    /// Takes the operands of `#dbg_KIND`, or of a call of the intrinsic `llvm.dbg.KIND` that came before it.
    ///
    /// The payload of an address or a value is the variable and the expression. Any other is a template
    /// of the whole record up to its location.
    pub(super) fn record(&mut self, kind: &str) -> Result<()> {
        self.lex.expect(b'(')?;
        let is_call = self.lex.eat_word("metadata");
        let (start, is_plain) = (self.lex.start, !matches!(self.lex.kind, Kind::Meta | Kind::Punct(b'!')));
        self.metadata_or_value()?;
        let subject = self.template(start);
        let dereferenced;
        let mut nodes: SmallVec<[&str; 3]> = SmallVec::new();
        let (count, mut last) = (self.args.len(), self.lex);
        while self.lex.next_item(false, b')')? {
            self.lex.eat_word("metadata");
            last = self.lex;
            self.metadata_or_value()?;
            nodes.push(self.lex.since(last.start));
        }
        self.args.truncate(count);
        let mut notes = self.here();
        notes.location = if is_call {
            self.reader.call_attributes(&mut self.lex)?;
            self.attachments(Details::new(Op::Freeze))?.notes.location
        } else {
            nodes.pop();
            Some(Table::Nodes.payload(self.reader.node(&mut last)? as usize))
        };
        let kind = match (kind, &mut nodes[..]) {
            // An assignment says what a value says, and more that we cannot keep true.
            ("assign", _) => "value",
            ("addr", [_, expression]) => {
                dereferenced = debug_calls::dereferenced(expression, &self.reader.source.metadata);
                *expression = &dereferenced;
                "value"
            }
            ("value", [_, _, _]) if is_call => return Err(super::age::outdated_call(self.start)),
            _ => kind,
        };
        let subject = self.reader.source.text(subject).unwrap_or_default();
        let (kind, text) = match (kind, &nodes[..]) {
            ("label", []) => (RecordKind::Other, format!("#dbg_label({subject}")),
            ("value", [variable, expression, ..]) if is_plain => {
                (RecordKind::Value, [variable, ", ", expression].concat())
            }
            // An expression that computes with the address would not describe the value that is stored there.
            ("declare", [variable, expression]) if is_plain && is_identity(expression) => {
                (RecordKind::Address, [variable, ", ", expression].concat())
            }
            ("value" | "declare" | "declare_value", [variable, expression, ..]) => {
                (RecordKind::Other, format!("#dbg_{kind}({subject}, {variable}, {expression}"))
            }
            _ => return Err(ReadError::new(self.start, "malformed debug record")),
        };
        let op = Op::Record(kind, self.reader.intern(&text));
        self.func.at_end(self.block).annotated(notes).inst(op, Flags::empty(), &self.args, &[]);
        Ok(())
    }
}

fn is_identity(expression: &str) -> bool {
    expression == "!DIExpression()" || expression.starts_with("!DIExpression(DW_OP_LLVM_fragment")
}
