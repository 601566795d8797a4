//! Prints modules, functions, instructions and values. Functions that do not verify are printed too.

use super::attributes::{Writer, display_scope, flag_names};
use super::names::{display_name, quoted, unique};
use super::spelling::{
    Slot, mnemonic, natural_access, natural_size, operand_slot, result_slot, vector_words,
};
use super::{display_bits, version};
use crate::{
    Attributes, Block, Constant, Edge, Effects, Function, Globals, Inst, Module, Op, Symbol, SymbolKind,
    Type, Value, ValueDef, VectorOp,
};
use loopwright_cfg::DomTree;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::{self, Display, Formatter};

/// One function, as it stands in its module's text.
pub fn display_function<'a>(globals: &'a Globals, func: &'a Function) -> impl Display + 'a {
    fmt::from_fn(move |f| Printer::new(Symbols { globals, renamed: &[] }, func).function(f))
}

/// One instruction. Names are not made unique, and an unnamed value shows its handle, as in `%v7`.
pub fn display_inst<'a>(globals: &'a Globals, func: &'a Function, inst: Inst) -> impl Display + 'a {
    fmt::from_fn(move |f| Printer::new(Symbols { globals, renamed: &[] }, func).inst(f, inst, false))
}

/// One value: its name as in [`display_inst`], or a literal without its type.
pub fn display_value<'a>(globals: &'a Globals, func: &'a Function, value: Value) -> impl Display + 'a {
    fmt::from_fn(move |f| {
        Printer::new(Symbols { globals, renamed: &[] }, func).value(f, value, Some(func.ty(value)))
    })
}

/// The module in the `.lw` text format.
impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let globals = &self.globals;
        writeln!(f, "version {}", version::needed_by(self))?;
        if globals.pointer_bits() != 64 || globals.is_big_endian() {
            let mut list = Writer::default();
            list.list("pointer_bits", [globals.pointer_bits()]);
            list.flag("big_endian", globals.is_big_endian());
            writeln!(f, "target{list}")?;
        }
        for (node, fields) in globals.type_nodes() {
            write!(f, "type {node}")?;
            parenthesized(f, fields, |f, (offset, field)| write!(f, "{offset}: {field}"))?;
            writeln!(f)?;
        }
        let wishes: Vec<_> = globals.symbols().map(|(_, symbol)| Some(symbol.name.as_str())).collect();
        let symbols = Symbols { globals, renamed: &unique(&wishes, "") };
        let defined: FxHashSet<Symbol> = self.functions.iter().map(Function::symbol).collect();
        for (symbol, _) in globals.symbols().filter(|(symbol, _)| !defined.contains(symbol)) {
            symbols.declaration(f, symbol)?;
        }
        self.functions.iter().try_for_each(|func| {
            writeln!(f)?;
            Printer::new(symbols, func).function(f)
        })
    }
}

fn separated<T>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    mut item: impl FnMut(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(index, next)| {
        f.write_str(if index == 0 { "" } else { ", " })?;
        item(f, next)
    })
}

/// The items in parentheses, or nothing if there are none.
fn parenthesized<T>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    item: impl FnMut(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    let mut items = items.into_iter().peekable();
    if items.peek().is_none() {
        return Ok(());
    }
    f.write_str("(")?;
    separated(f, items, item)?;
    f.write_str(")")
}

fn promises(attributes: Option<&Attributes>) -> Writer {
    let mut list = Writer::default();
    attributes.into_iter().for_each(|attributes| list.promises(attributes));
    list
}

#[derive(Clone, Copy)]
struct Symbols<'a> {
    globals: &'a Globals,
    /// Unique names by handle, if the whole module is printed.
    renamed: &'a [String],
}

impl Symbols<'_> {
    fn address(self, symbol: Symbol, offset: i64) -> impl Display {
        let name = display_name(self.renamed.get(symbol.index()).unwrap_or(&self.globals[symbol].name));
        fmt::from_fn(move |f| if offset == 0 { write!(f, "@{name}") } else { write!(f, "@{name}{offset:+}") })
    }

    fn declaration(self, f: &mut Formatter<'_>, symbol: Symbol) -> fmt::Result {
        let (name, list) = (self.address(symbol, 0), Writer::of_symbol(&self.globals[symbol]));
        match &self.globals[symbol].kind {
            SymbolKind::Function(callable) => {
                let last = callable.params.iter().rposition(|param| *param != Attributes::default());
                write!(f, "fn {name}")?;
                let params = &callable.params[..last.map_or(0, |last| last + 1)];
                parenthesized(f, params, |f, param| write!(f, "_{}", promises(Some(param))))?;
                write!(f, "{list}")?;
            }
            SymbolKind::Data(data) => {
                write!(f, "data {name}{list}")?;
                if let Some(initializer) = &data.initializer {
                    write!(f, " = {}", quoted(&initializer.bytes))?;
                    parenthesized(f, &initializer.pointers, |f, &(at, target, offset)| {
                        write!(f, "{at}: {}", self.address(target, offset))
                    })?;
                }
            }
            SymbolKind::Unknown => write!(f, "symbol {name}{list}")?,
        }
        writeln!(f)
    }
}

/// The reachable blocks, each after all that reach it by a forward edge, and otherwise by age.
fn layout(func: &Function, dom: &DomTree<Block>) -> Vec<Block> {
    let is_forward = |&&edge: &&Edge| {
        dom.is_reachable(func.source(edge))
            && dom.rpo_index(func.source(edge)) < dom.rpo_index(func.target(edge))
    };
    let mut awaited = vec![0; func.block_bound()];
    for &block in dom.reverse_postorder() {
        awaited[block.index()] = func.incoming(block).iter().filter(is_forward).count();
    }
    let (mut ready, mut order) = (BinaryHeap::from([Reverse(func.entry())]), Vec::new());
    while let Some(Reverse(block)) = ready.pop() {
        order.push(block);
        for target in func.outgoing(block).iter().filter(is_forward).map(|&edge| func.target(edge)) {
            awaited[target.index()] -= 1;
            ready.extend((awaited[target.index()] == 0).then_some(Reverse(target)));
        }
    }
    order
}

struct Printer<'a> {
    symbols: Symbols<'a>,
    func: &'a Function,
    labels: FxHashMap<Block, String>,
    names: FxHashMap<Value, String>,
}

impl<'a> Printer<'a> {
    fn new(symbols: Symbols<'a>, func: &'a Function) -> Self {
        Self { symbols, func, labels: FxHashMap::default(), names: FxHashMap::default() }
    }

    fn choose_names(&mut self, blocks: &[Block]) {
        let func = self.func;
        let wishes: Vec<_> = blocks.iter().map(|&block| func.block_name(block)).collect();
        self.labels = blocks.iter().copied().zip(unique(&wishes, "b")).collect();
        let defined_in = |&block: &Block| {
            func.params(block)
                .iter()
                .copied()
                .chain(func.insts_and_records(block).flat_map(|inst| func.results(inst)))
        };
        let values: Vec<Value> = blocks.iter().flat_map(defined_in).collect();
        let wishes: Vec<_> = values.iter().map(|&value| func.value_name(value)).collect();
        self.names = values.into_iter().zip(unique(&wishes, "")).collect();
    }

    fn function(mut self, f: &mut Formatter<'_>) -> fmt::Result {
        let (func, globals) = (self.func, self.symbols.globals);
        let dom = DomTree::new(func);
        let mut blocks = layout(func, &dom);
        blocks.extend(func.blocks().filter(|&block| !dom.is_reachable(block)));
        self.choose_names(&blocks);
        write!(f, "fn {}(", self.symbols.address(func.symbol(), 0))?;
        separated(f, func.params(func.entry()), |f, &param| {
            self.definition(f, param, true)?;
            write!(f, "{}", promises(globals.attributes(func, param)))
        })?;
        f.write_str(if func.returns().is_empty() { ")" } else { ") -> " })?;
        separated(f, func.returns(), |f, ty| write!(f, "{ty}"))?;
        writeln!(f, "{} {{", Writer::of_symbol(&globals[func.symbol()]))?;
        for block in blocks {
            self.label(f, block)?;
            let params = if block == func.entry() { &[] } else { func.params(block) };
            parenthesized(f, params, |f, &param| self.definition(f, param, true))?;
            writeln!(f, "{}:", Writer::of_block(func, block))?;
            for inst in func.insts_and_records(block) {
                f.write_str("    ")?;
                // Unreachable instructions may use each other in a circle, from which no type follows.
                self.inst(f, inst, !dom.is_reachable(block))?;
                writeln!(f)?;
            }
        }
        writeln!(f, "}}")
    }

    fn label(&self, f: &mut Formatter<'_>, block: Block) -> fmt::Result {
        match self.labels.get(&block) {
            Some(label) => write!(f, "{}", display_name(label)),
            None => write!(f, "{}", display_name(&self.func.block_label(block))),
        }
    }

    fn definition(&self, f: &mut Formatter<'_>, value: Value, with_type: bool) -> fmt::Result {
        self.value(f, value, None)?;
        if with_type { write!(f, ": {}", self.func.ty(value)) } else { Ok(()) }
    }

    /// Prints a value where the reader can infer the type `expected`.
    fn value(&self, f: &mut Formatter<'_>, value: Value, expected: Option<Type>) -> fmt::Result {
        if let Some(constant) = self.func.as_constant(value) {
            return self.constant(f, constant, self.func.ty(value), expected);
        }
        let is_defined = self.func.def(value) != ValueDef::Detached;
        let given = || self.func.value_name(value).filter(|_| is_defined);
        match self.names.get(&value).map(String::as_str).or_else(given) {
            Some(name) => write!(f, "%{}", display_name(name)),
            None => write!(f, "%{value}"),
        }
    }

    fn constant(
        &self,
        f: &mut Formatter<'_>,
        constant: Constant,
        ty: Type,
        expected: Option<Type>,
    ) -> fmt::Result {
        let is_evident = matches!(
            (constant, ty),
            (Constant::Bits(_), Type::I1) | (Constant::Bits(0) | Constant::Address(..), Type::Ptr)
        );
        if !is_evident && (expected != Some(ty) || matches!(constant, Constant::Address(..))) {
            write!(f, "{ty} ")?;
        }
        match constant {
            Constant::Bits(bits) => write!(f, "{}", display_bits(bits, ty)),
            Constant::Poison => f.write_str("poison"),
            Constant::Undef => f.write_str("undef"),
            Constant::Address(symbol, offset) => write!(f, "{}", self.symbols.address(symbol, offset)),
            Constant::Opaque(payload) => write!(f, "const{}", payload.as_u32()),
        }
    }

    fn inst(&self, f: &mut Formatter<'_>, inst: Inst, with_types: bool) -> fmt::Result {
        let (func, op) = (self.func, self.func.op(inst));
        separated(f, func.results(inst).enumerate(), |f, (index, result)| {
            self.definition(f, result, with_types || result_slot(op, index) == Slot::Free)
        })?;
        f.write_str(if func.results(inst).len() == 0 { "" } else { " = " })?;
        f.write_str(mnemonic(op))?;
        match op {
            Op::ICmp(pred) => write!(f, " {}", pred.name())?,
            Op::FCmp(pred) => write!(f, " {}", pred.name())?,
            Op::Record(kind, _) => write!(f, " {}", kind.name())?,
            Op::Vector(kind) => write!(f, " {}", vector_words(kind).join(" ").trim_end())?,
            _ => {}
        }
        flag_names(func.flags(inst)).iter().try_for_each(|name| write!(f, " {name}"))?;
        let immediate = match op {
            Op::Alloca(access) => Some(access.size().to_string()),
            Op::DeclareScope(scope) => Some(display_scope(&scope)),
            Op::Vector(VectorOp::Extract(lane)) => Some(lane.to_string()),
            Op::Vector(VectorOp::Stride { start, step }) => Some(format!("{start}, {step}")),
            Op::Trap(code) | Op::TrapIf(code) | Op::Guard(code) => Some(code.to_string()),
            Op::Opaque(payload, _) | Op::OpaqueTerminator(payload, _) | Op::Record(_, payload) => {
                Some(payload.as_u32().to_string())
            }
            _ => None,
        };
        if let Some(immediate) = immediate {
            write!(f, " {immediate}{}", if func.args(inst).is_empty() { "" } else { "," })?;
        }
        self.operands_and_edges(f, inst)?;
        write!(f, "{}", self.attributes(inst))
    }

    fn operands_and_edges(&self, f: &mut Formatter<'_>, inst: Inst) -> fmt::Result {
        let (func, op, args) = (self.func, self.func.op(inst), self.func.args(inst));
        let is_ending = op.is_terminator() && func.has_inst(inst);
        let edges = if is_ending { func.outgoing(func.block_of(inst)) } else { &[] };
        let slot = |index: usize| operand_slot(op, index, func.offset_type(), func.returns());
        // The operand from which the reader learns the shared type: one with a name, if there is one.
        let sharing = (0..args.len()).filter(|&index| slot(index) == Slot::Shared);
        let witness = sharing.min_by_key(|&index| func.is_constant(args[index]));
        let operand = |f: &mut Formatter<'_>, index: usize| {
            let value = if op.is_record() { func.resolve(args[index]) } else { args[index] };
            if op.is_record() && func.def(value) == ValueDef::Detached {
                return self.constant(f, Constant::Poison, func.ty(value), None);
            }
            let expected = match slot(index) {
                Slot::Is(ty) => Some(ty),
                Slot::Shared => witness.filter(|&other| other != index).map(|other| func.ty(args[other])),
                Slot::Free => None,
            };
            self.value(f, value, expected)
        };
        f.write_str(if args.is_empty() { "" } else { " " })?;
        let leading = if op.is_call() || op == Op::Switch { args.len().min(1) } else { args.len() };
        separated(f, 0..leading, operand)?;
        if op.is_call() {
            f.write_str("(")?;
            separated(f, leading..args.len(), operand)?;
            f.write_str(")")?;
        }
        f.write_str(match op {
            _ if edges.is_empty() => "",
            Op::Jump => " ",
            Op::Branch | Op::Switch => ", ",
            _ => " to ",
        })?;
        separated(f, edges.iter().enumerate(), |f, (index, &edge)| {
            if op == Op::Switch && (1..args.len()).contains(&index) {
                operand(f, index)?;
                f.write_str(": ")?;
            }
            self.label(f, func.target(edge))?;
            parenthesized(f, func.edge_args(edge), |f, &arg| self.value(f, arg, Some(func.ty(arg))))?;
            func.weight(edge).map_or(Ok(()), |weight| write!(f, " weight {weight}"))
        })
    }

    fn attributes(&self, inst: Inst) -> Writer {
        let (func, globals, notes) = (self.func, self.symbols.globals, self.func.notes(inst));
        let (op, mut list) = (func.op(inst), Writer::default());
        if let Op::Load(access) | Op::Store(access) = op {
            let value = func.results(inst).next().or(func.args(inst).get(1).copied());
            let natural = value.and_then(|value| natural_size(func.ty(value), func.pointer_bits()));
            list.list("size", Some(access.size()).filter(|&size| Some(size) != natural));
        }
        match op {
            Op::Alloca(access) | Op::Load(access) | Op::Store(access)
                if access != natural_access(access.size()) =>
            {
                list.list("align", [access.align()]);
            }
            Op::Call(effects)
            | Op::Invoke(effects, _)
            | Op::Opaque(_, effects)
            | Op::OpaqueTerminator(_, effects) => {
                let callable = func.callee(inst).and_then(|callee| globals[callee].callable());
                list.effects(effects, callable.map_or(Effects::UNKNOWN_CALL, crate::Callable::call_effects));
            }
            _ => {}
        }
        if let Op::Invoke(_, catches) = op {
            list.payloads("catches", func.chain_items(catches));
        }
        notes.facts.into_iter().for_each(|facts| list.promises(&globals[facts]));
        if let Some(tag) = notes.type_tag.map(|tag| globals[tag]) {
            let parts = [tag.access.to_string(), tag.base.to_string(), tag.offset.to_string()];
            list.list("tag", &parts[..if tag.base == tag.access && tag.offset == 0 { 1 } else { 3 }]);
            list.payloads("tag_payload", tag.payload);
        }
        if let Some(scopes) = notes.scopes.map(|scopes| &globals[scopes]) {
            list.list("inside", scopes.inside.iter().map(display_scope));
            list.list("apart", scopes.apart.iter().map(display_scope));
            list.payloads("scopes_payload", scopes.payload);
        }
        list.payloads("parallel", notes.parallel);
        list.payloads("location", notes.location);
        list.payloads("inlined_at", notes.inlined_at.into_iter().flat_map(|chain| func.chain_items(chain)));
        list.payloads("kept", notes.kept);
        list
    }
}
