//! Turns the syntax of a body into a verified function: resolves names, and infers types.

use super::attributes::{Reader, parse_scope};
use super::body::{BlockSyntax, Operand, Statement};
use super::lexer::{Kind, Token};
use super::names::Namespace;
use super::spelling::{Slot, natural_access, natural_size, operand_slot, result_slot};
use super::{Result, error, parse_bits};
use crate::{
    Access, Attributes, Block, Chain, Constant, Effects, Facts, Function, Globals, Inst, Notes, Op, Payload,
    ScopeSet, ScopeSetData, Symbol, Type, TypeNode, TypeTag, TypeTagData, Value, verify,
};
use rustc_hash::FxHashMap;

/// The types in a function's heading. They only serve to infer those of calls.
pub(super) struct Signature {
    pub params: Vec<Option<Type>>,
    pub returns: Vec<Type>,
}

/// What all bodies of a file share.
#[derive(Default)]
pub(super) struct Tables<'a> {
    pub globals: Globals,
    pub symbols: Namespace<'a, Symbol>,
    pub type_nodes: Namespace<'a, TypeNode>,
    pub signatures: FxHashMap<Symbol, Signature>,
    facts: FxHashMap<Attributes, Facts>,
    type_tags: FxHashMap<TypeTagData, TypeTag>,
    scope_sets: FxHashMap<ScopeSetData, ScopeSet>,
}

impl<'a> Tables<'a> {
    pub fn new(globals: Globals) -> Self {
        Self { globals, ..Self::default() }
    }

    pub fn symbol(&self, name: Token<'a>) -> Result<Symbol> {
        self.symbols.get(name)
    }

    pub fn lower(&mut self, symbol: Symbol, blocks: Vec<BlockSyntax<'a>>) -> Result<Function> {
        let func = Function::new(&self.globals, symbol, &[], &self.signatures[&symbol].returns);
        let mut lowering = Lowering {
            tables: self,
            func,
            labels: Namespace::default(),
            locals: Namespace::default(),
            typings: Vec::new(),
            values: Namespace::default(),
        };
        lowering.infer_types(&blocks)?;
        // All definitions come first, so that operands can refer forward.
        for (block, inst, statement) in lowering.define(blocks)? {
            lowering.connect(block, inst, &statement)?;
        }
        let func = lowering.func;
        verify(&func).map_err(|fault| error(fault.offset as usize, fault.problem.to_string()))?;
        Ok(func)
    }

    fn callee(&self, statement: &Statement<'a>) -> Option<Symbol> {
        let callee = statement.operands.first().filter(|_| statement.op.is_call())?;
        self.symbol(callee.token).ok().filter(|_| callee.token.kind == Kind::Global && callee.offset == 0)
    }

    fn signature(&self, statement: &Statement<'a>) -> Option<&Signature> {
        self.signatures.get(&self.callee(statement)?)
    }
}

#[derive(Clone, Copy)]
enum Typing<'a> {
    Known(Type),
    /// The same as that of this value.
    Like(Token<'a>),
    /// On the chain that is being followed.
    Pending,
}

struct Lowering<'t, 'a> {
    tables: &'t mut Tables<'a>,
    func: Function,
    labels: Namespace<'a, Block>,
    /// Indices into `typings`.
    locals: Namespace<'a, usize>,
    typings: Vec<Typing<'a>>,
    values: Namespace<'a, Value>,
}

impl<'a> Lowering<'_, 'a> {
    fn slot(&self, statement: &Statement<'a>, index: usize) -> Slot {
        let declared = || *self.tables.signature(statement)?.params.get(index.checked_sub(1)?)?;
        let by_op = || operand_slot(statement.op, index, self.func.offset_type(), self.func.returns());
        declared().map_or_else(by_op, Slot::Is)
    }

    /// What the operands that share a type say about it.
    fn shared_typing(&self, statement: &Statement<'a>) -> Option<Typing<'a>> {
        let operands = statement.operands.iter().enumerate();
        operands.filter(|&(index, _)| self.slot(statement, index) == Slot::Shared).find_map(|(_, operand)| {
            let named = (operand.token.kind == Kind::Local).then_some(Typing::Like(operand.token));
            operand.ty.map(Typing::Known).or(named)
        })
    }

    fn infer_types(&mut self, blocks: &[BlockSyntax<'a>]) -> Result<()> {
        for block in blocks {
            for &(name, ty) in &block.params {
                self.add_local(name, Typing::Known(ty))?;
            }
            for statement in &block.statements {
                for (index, &(name, written)) in statement.results.iter().enumerate() {
                    let typing = match (written, result_slot(statement.op, index)) {
                        (Some(ty), _) | (None, Slot::Is(ty)) => Some(Typing::Known(ty)),
                        (None, Slot::Shared) => self.shared_typing(statement),
                        (None, Slot::Free) => (self.tables.signature(statement))
                            .and_then(|signature| signature.returns.get(index).copied().map(Typing::Known)),
                    };
                    self.add_local(name, typing.ok_or_else(|| needs_type(name))?)?;
                }
            }
        }
        Ok(())
    }

    fn add_local(&mut self, name: Token<'a>, typing: Typing<'a>) -> Result<()> {
        self.typings.push(typing);
        self.locals.define(name, self.typings.len() - 1)
    }

    /// Follows a chain of values of one type to its end, and remembers the answer all along it.
    fn type_of(&mut self, mut name: Token<'a>) -> Result<Type> {
        let mut chain = Vec::new();
        let ty = loop {
            let index = self.locals.get(name)?;
            match self.typings[index] {
                Typing::Known(ty) => break ty,
                Typing::Like(next) => name = next,
                Typing::Pending => return Err(needs_type(name)),
            }
            self.typings[index] = Typing::Pending;
            chain.push(index);
        };
        chain.into_iter().for_each(|index| self.typings[index] = Typing::Known(ty));
        Ok(ty)
    }

    /// Makes the blocks, and the instructions without their operands.
    fn define(&mut self, blocks: Vec<BlockSyntax<'a>>) -> Result<Vec<(Block, Inst, Statement<'a>)>> {
        let mut placed = Vec::new();
        for syntax in blocks {
            let block = if placed.is_empty() { self.func.entry() } else { self.func.add_block() };
            if let Some(label) = syntax.label {
                self.func.set_block_name(block, &label.name()?);
                self.labels.define(label, block)?;
            }
            syntax.attributes.describe_block(&mut self.func, block)?;
            for (name, ty) in syntax.params {
                let param = self.func.add_param(block, ty);
                self.bind(name, param)?;
            }
            for mut statement in syntax.statements {
                let types = statement.results.iter().map(|&(name, _)| self.type_of(name));
                let types = types.collect::<Result<Vec<Type>>>()?;
                let mut list = std::mem::take(&mut statement.attributes);
                let op = self.complete_op(&statement, &mut list, types.first().copied())?;
                let offset = u32::try_from(statement.offset).unwrap_or(u32::MAX);
                let notes = Notes { offset, ..self.notes(list, types.first().copied())? };
                let inst = self.func.at_end(block).annotated(notes).inst(op, statement.flags, &[], &types);
                for (&(name, _), result) in statement.results.iter().zip(self.func.results(inst)) {
                    self.bind(name, result)?;
                }
                placed.push((block, inst, statement));
            }
        }
        Ok(placed)
    }

    fn bind(&mut self, name: Token<'a>, value: Value) -> Result<()> {
        self.func.set_value_name(value, &name.name()?);
        self.values.define(name, value)
    }

    fn complete_op(
        &mut self,
        statement: &Statement<'a>,
        list: &mut Reader<'a>,
        result: Option<Type>,
    ) -> Result<Op> {
        let pointer_bits = self.func.pointer_bits();
        let aligned = |list: &mut Reader<'a>, size: u32| {
            Ok(list.align()?.map_or(natural_access(size), |align| Access::new(size, align)))
        };
        let access = |list: &mut Reader<'a>, ty: Option<Type>| {
            let size = list.number("size")?.or(ty.and_then(|ty| natural_size(ty, pointer_bits)));
            let message = "the access needs a value whose type has a size, or `[size(N)]`";
            aligned(list, size.ok_or_else(|| error(statement.offset, message))?)
        };
        let callable =
            self.tables.callee(statement).and_then(|callee| self.tables.globals[callee].callable());
        let default = callable.map_or(Effects::UNKNOWN_CALL, crate::Callable::call_effects);
        let effects = |list: &mut Reader<'a>| Ok(list.flag_set("effects")?.unwrap_or(default));
        Ok(match statement.op {
            Op::Alloca(natural) => Op::Alloca(aligned(list, natural.size())?),
            Op::Load(_) => Op::Load(access(list, result)?),
            Op::Store(_) => {
                let stored = statement.operands.get(1).map(|&operand| self.operand_type(operand, None));
                Op::Store(access(list, stored.transpose()?)?)
            }
            Op::Call(_) => Op::Call(effects(list)?),
            Op::Opaque(payload, _) => Op::Opaque(payload, effects(list)?),
            Op::OpaqueTerminator(payload, _) => Op::OpaqueTerminator(payload, effects(list)?),
            Op::Invoke(..) => {
                let catches = self.chain(list, "catches")?;
                let catches = catches.unwrap_or_else(|| self.func.add_chain(Payload::from_u32(0), None));
                Op::Invoke(effects(list)?, catches)
            }
            op => op,
        })
    }

    fn chain(&mut self, list: &mut Reader<'a>, name: &str) -> Result<Option<Chain>> {
        let items = list.list(name, Token::payload)?;
        Ok(items.into_iter().rev().fold(None, |rest, item| Some(self.func.add_chain(item, rest))))
    }

    fn notes(&mut self, mut list: Reader<'a>, result: Option<Type>) -> Result<Notes> {
        let inlined_at = self.chain(&mut list, "inlined_at")?;
        let Tables { globals, type_nodes, facts, type_tags, scope_sets, .. } = &mut *self.tables;
        let promises = Some(list.promises(result)?).filter(|promises| *promises != Attributes::default());
        let tag = list.arguments("tag", |count| count == 1 || count == 3).map(|parts| {
            let access = type_nodes.get(parts[0])?;
            let (base, offset) = match parts[1..] {
                [base, offset] => (type_nodes.get(base)?, offset.number()?),
                _ => (access, 0),
            };
            Ok(TypeTagData { base, access, offset, payload: list.payload("tag_payload")? })
        });
        let scopes = Some(ScopeSetData {
            inside: list.list("inside", parse_scope)?,
            apart: list.list("apart", parse_scope)?,
            payload: list.payload("scopes_payload")?,
        });
        let notes = Notes {
            offset: 0,
            location: list.payload("location")?,
            inlined_at,
            kept: list.payload("kept")?,
            parallel: list.payload("parallel")?,
            facts: promises
                .map(|key| *facts.entry(key).or_insert_with_key(|key| globals.add_facts(key.clone()))),
            type_tag: (tag.transpose()?)
                .map(|key| *type_tags.entry(key).or_insert_with(|| globals.add_type_tag(key))),
            scopes: (scopes.filter(|scopes| *scopes != ScopeSetData::default())).map(|key| {
                *scope_sets.entry(key).or_insert_with_key(|key| globals.add_scope_set(key.clone()))
            }),
        };
        list.finish().map(|()| notes)
    }

    /// Gives an instruction its operands and edges.
    fn connect(&mut self, block: Block, inst: Inst, statement: &Statement<'a>) -> Result<()> {
        let shared = match self.shared_typing(statement) {
            Some(Typing::Known(ty)) => Some(ty),
            Some(Typing::Like(name)) => Some(self.type_of(name)?),
            _ if result_slot(statement.op, 0) == Slot::Shared => {
                statement.results.first().and_then(|&(_, ty)| ty)
            }
            _ => None,
        };
        let mut args = Vec::new();
        for (index, &operand) in statement.operands.iter().enumerate() {
            let expected = match self.slot(statement, index) {
                Slot::Is(ty) => Some(ty),
                Slot::Shared => shared,
                Slot::Free => None,
            };
            args.push(self.value(operand, expected)?);
        }
        self.func.set_args(inst, &args);
        for syntax in &statement.edges {
            let target = self.labels.get(syntax.label)?;
            let (wanted, given) = (self.func.params(target).len(), syntax.args.len());
            if wanted != given {
                return Err(syntax.label.error(format!("the block has {wanted} parameters, not {given}")));
            }
            args.clear();
            for (index, &operand) in syntax.args.iter().enumerate() {
                args.push(self.value(operand, Some(self.func.ty(self.func.params(target)[index])))?);
            }
            let edge = self.func.add_edge(block, target, &args);
            self.func.set_weight(edge, syntax.weight);
        }
        Ok(())
    }

    fn operand_type(
        &mut self,
        Operand { ty, token, .. }: Operand<'a>,
        expected: Option<Type>,
    ) -> Result<Type> {
        if token.kind != Kind::Local {
            let untyped = || token.error(format!("the literal needs a type, as in `i32 {}`", token.text));
            return ty.or(expected).ok_or_else(untyped);
        }
        let actual = self.type_of(token)?;
        if ty.is_some_and(|written| written != actual) {
            return Err(token.error(format!("%{} has the type {actual}", token.text)));
        }
        Ok(actual)
    }

    fn value(&mut self, operand: Operand<'a>, expected: Option<Type>) -> Result<Value> {
        let (token, ty) = (operand.token, self.operand_type(operand, expected)?);
        let constant = match (token.kind, token.text) {
            (Kind::Local, _) => return self.values.get(token),
            (Kind::Global, _) if ty == Type::Ptr || matches!(ty, Type::Opaque(_)) => {
                Constant::Address(self.tables.symbol(token)?, operand.offset)
            }
            (Kind::Global, _) => return Err(token.error("the address of a symbol is a pointer")),
            (_, "poison") => Constant::Poison,
            (_, "undef") => Constant::Undef,
            (_, word) => match word.strip_prefix("const") {
                Some(text) => Constant::Opaque(Token { text, ..token }.payload()?),
                None => Constant::Bits(
                    parse_bits(word, ty).ok_or_else(|| token.expected(&format!("a value of type {ty}")))?,
                ),
            },
        };
        Ok(self.func.constant(ty, constant))
    }
}

fn needs_type(name: Token<'_>) -> super::ParseError {
    name.error(format!("the type of %{0} cannot be inferred; write it as in `%{0}: i32 = ...`", name.text))
}
