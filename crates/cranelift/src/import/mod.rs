//! From CLIF to the IR. This file walks the blocks and converts values; its siblings translate instructions.

mod addresses;
mod arithmetic;
mod control;
mod failures;
mod linear;
mod memory;
mod shadows;

pub(crate) use shadows::is_copy;

use crate::Options;
use addresses::Addresses;
use cranelift_codegen::ir::{self as clif, Endianness, InstructionData, types};
use cranelift_codegen::traversals::Dfs;
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use loopwright_cfg::DomTree;
use loopwright_ir::{
    Attributes, Block, Builder, Callable, CastOp, Facts, Flags, Function, Globals, Inst, IntPred, Module,
    Notes, Op, Payload, RecordKind, SymbolData, SymbolKind, Traits, Type, TypeTag, TypeTagData, Value,
};
use loopwright_loops::LoopForest;
use rustc_hash::{FxHashMap, FxHashSet};
use shadows::Shadows;
use smallvec::SmallVec;

/// What the payloads of an imported function mean, given the function that it came from.
///
/// | where | what |
/// | --- | --- |
/// | an opaque instruction or constant, `kept` of a call | the instruction |
/// | an opaque instruction, beyond the last instruction | a copy of its operand; see [`shadows`] |
/// | `kept` of a load or a store | its memory flags, and a [mark](crate::guards::Mark) |
/// | a location | the bits of the source location |
/// | a debug record | the value that has the labels |
/// | an opaque type | an index into `types` |
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub types: Vec<clif::Type>,
    /// The revision of the function as it was imported.
    pub revision: u64,
    /// Whether the caller has said that the code is for x86-64.
    pub is_x86: bool,
    /// By their index among the options, the memories whose guards must be restored, and the notes for their loads.
    pub guarded: FxHashMap<usize, (crate::LinearMemory, Notes)>,
}

/// The byte offset of each instruction in the text that it was read from, or 0.
pub(crate) type Offsets = SecondaryMap<clif::Inst, u32>;

/// The reachable blocks in reverse postorder.
pub(crate) struct Order(Vec<clif::Block>);

impl Order {
    pub fn new(func: &clif::Function) -> Self {
        let mut blocks: Vec<_> = Dfs::new().post_order_iter(func).collect();
        blocks.reverse();
        Self(blocks)
    }

    pub fn blocks(&self) -> &[clif::Block] {
        &self.0
    }

    pub fn has_cycle(&self, func: &clif::Function) -> bool {
        let mut passed = SecondaryMap::<_, bool>::with_capacity(func.dfg.num_blocks());
        self.0.iter().any(|&block| {
            passed[block] = true;
            func.block_successors(block).any(|next| passed[next])
        })
    }
}

/// The width of the first address that these functions use.
pub(crate) fn pointer_bits<'a>(funcs: impl IntoIterator<Item = &'a clif::Function>) -> u32 {
    let first = funcs.into_iter().find_map(|func| {
        let mut insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        insts.find_map(|inst| addresses::accessed(func, inst)).map(|address| func.dfg.value_type(address))
    });
    first.map_or(64, clif::Type::bits)
}

/// The name without its sigil.
pub(crate) fn name_of(func: &clif::Function) -> String {
    func.name.to_string().trim_start_matches('%').to_owned()
}

/// Adds `source`, which has an entry block, to `module`. With `named`, blocks and values keep their names.
pub(crate) fn import(
    module: &mut Module,
    source: &clif::Function,
    order: &Order,
    options: &Options,
    named: bool,
    offsets: &Offsets,
) -> Origin {
    let globals = &mut module.globals;
    globals.set_big_endian(options.endianness == Endianness::Big);
    let pointer = if globals.pointer_bits() == 32 { types::I32 } else { types::I64 };
    let params = source.dfg.block_params(order.0[0]);
    let noalias: Vec<_> = (options.noalias.iter().filter_map(|&index| params.get(index).copied()))
        .filter(|&param| source.dfg.value_type(param) == pointer)
        .collect();

    let mut origin = Origin { is_x86: options.is_x86, ..Origin::default() };
    let returns: Vec<_> = source.signature.returns.iter().map(|abi| origin.intern(abi.value_type)).collect();
    let symbol = declare(globals, source, params, &noalias, options.may_recur);
    let func = Function::new(globals, symbol, &[], &returns);
    let bases =
        linear::find_bases(source, order, if pointer == types::I64 { &options.memories } else { &[] });
    let checks = linear::find_checks(source, order, options, &bases);
    let mut importer = Importer {
        source,
        options,
        pointer,
        named,
        offsets,
        shadows: Shadows::plan(source, order, |guard| checks.contains(&guard)),
        checks,
        takes_handler_addresses: !source.dfg.exception_tables.is_empty()
            && (order.0.iter().flat_map(|&block| source.layout.block_insts(block)))
                .any(|inst| source.dfg.insts[inst].opcode() == clif::Opcode::GetExceptionHandlerAddress),
        addresses: Addresses::infer(source, order, pointer, &noalias, &bases),
        bases,
        memories: FxHashMap::default(),
        polls: Vec::new(),
        defined: globals.add_facts(well_defined()),
        regions: region_tags(globals, source),
        block: func.entry(),
        func,
        origin,
        notes: Notes::default(),
        blocks: SecondaryMap::with_capacity(source.dfg.num_blocks()),
        values: SecondaryMap::with_capacity(source.dfg.num_values()),
        pointers: FxHashMap::default(),
        constants: FxHashMap::default(),
    };
    importer.func.reserve(source.dfg.num_insts());
    importer.declare_blocks(order, &noalias);
    importer.locate_memories();
    order.0.iter().for_each(|&block| importer.fill(block));
    let dom = DomTree::new(&importer.func);
    let loops = LoopForest::new(&importer.func, &dom);
    let polls = if options.polls.is_some() {
        importer.polls
    } else {
        crate::polls::find(&importer.func, &dom, &loops)
    };
    crate::polls::mark(&mut importer.func, polls);
    if options.guesses_failures {
        failures::mark(&mut importer.func, &loops);
    }
    importer.origin.revision = importer.func.revision();
    module.functions.push(importer.func);
    importer.origin
}

/// CLIF has neither poison nor undef.
fn well_defined() -> Attributes {
    let mut attributes = Attributes::default();
    attributes.noundef = true;
    attributes
}

fn declare(
    globals: &mut Globals,
    source: &clif::Function,
    params: &[clif::Value],
    noalias: &[clif::Value],
    may_recur: bool,
) -> loopwright_ir::Symbol {
    let mut callable = Callable::default();
    callable.traits = Traits::NO_INLINE | Traits::NULL_IS_VALID | Traits::NO_BUILTINS;
    callable.traits.set(Traits::NO_RECURSION, !may_recur);
    callable.params.extend(params.iter().map(|param| {
        let mut attributes = well_defined();
        attributes.noalias = noalias.contains(param);
        attributes
    }));
    globals.declare(SymbolData::new(&name_of(source), SymbolKind::Function(callable)))
}

/// Alias regions are disjoint, as sibling types are.
fn region_tags(globals: &mut Globals, source: &clif::Function) -> Vec<TypeTag> {
    let root = globals.add_type_node(Vec::new());
    let tags = source.dfg.alias_regions.iter().map(|_| {
        let node = globals.add_type_node(vec![(0, root)]);
        globals.add_type_tag(TypeTagData::scalar(node))
    });
    tags.collect()
}

impl Origin {
    fn intern(&mut self, ty: clif::Type) -> Type {
        match ty {
            types::F32 => Type::F32,
            types::F64 => Type::F64,
            _ if ty.is_int() => Type::Int(ty.bits() as u8),
            _ => {
                let known = self.types.iter().position(|&other| other == ty);
                Type::Opaque(Payload::new(known.unwrap_or_else(|| {
                    self.types.push(ty);
                    self.types.len() - 1
                })))
            }
        }
    }
}

struct Importer<'a> {
    source: &'a clif::Function,
    options: &'a Options,
    pointer: clif::Type,
    named: bool,
    offsets: &'a Offsets,
    shadows: Shadows,
    /// Whether an instruction names a `try_call`, so that there must stay one of each.
    takes_handler_addresses: bool,
    addresses: Addresses,
    bases: linear::Bases,
    /// The Spectre guards that are dropped, as they are the bounds checks of a guarded memory.
    checks: FxHashSet<clif::Inst>,
    /// By their index among the options, the memories that the function uses.
    memories: FxHashMap<usize, linear::Located>,
    /// The loads that the options call polls.
    polls: Vec<Inst>,
    defined: Facts,
    regions: Vec<TypeTag>,
    func: Function,
    origin: Origin,
    /// Where new instructions go, and their position in the source program.
    block: Block,
    notes: Notes,
    blocks: SecondaryMap<clif::Block, PackedOption<Block>>,
    /// An address may be a pointer here, and the result of a comparison an `i1`.
    values: SecondaryMap<clif::Value, PackedOption<Value>>,
    /// The conversions of integers to pointers.
    pointers: FxHashMap<Value, Value>,
    /// The one constant that stands for each stack slot, symbol and callee.
    constants: FxHashMap<clif::entities::AnyEntity, Value>,
}

impl Importer<'_> {
    fn declare_blocks(&mut self, order: &Order, noalias: &[clif::Value]) {
        let source = self.source;
        for (position, &old) in order.0.iter().enumerate() {
            let block = if position == 0 { self.func.entry() } else { self.func.add_block() };
            self.blocks[old] = block.into();
            self.func.set_cold(block, source.layout.is_cold(old));
            if self.named {
                self.func.set_block_name(block, &old.to_string());
            }
            for &param in source.dfg.block_params(old) {
                let is_pointer = if position == 0 {
                    noalias.contains(&param)
                } else {
                    self.addresses.is_pointer_param(param)
                };
                let ty = if is_pointer { Type::Ptr } else { self.type_of(param) };
                self.values[param] = self.func.add_param(block, ty).into();
            }
        }
    }

    fn fill(&mut self, old: clif::Block) {
        let source = self.source;
        self.block = self.blocks[old].unwrap();
        self.describe(source.dfg.block_params(old));
        self.shadow_inputs(source.dfg.block_params(old));
        for inst in source.layout.block_insts(old) {
            let location = source.srcloc(inst);
            self.notes.location = (!location.is_default()).then(|| Payload::from_u32(location.bits()));
            self.notes.offset = self.offsets[inst];
            let before = self.func.inst_bound();
            self.translate(inst);
            if self.options.polls.as_ref().is_some_and(|polls| polls.contains(&inst)) {
                let made = (before..self.func.inst_bound()).map(Inst::new);
                self.polls.extend(made.filter(|&new| crate::polls::is_plain_load(&self.func, new)));
            }
            self.describe(source.dfg.inst_results(inst));
            self.shadow_results(inst);
        }
    }

    fn translate(&mut self, inst: clif::Inst) {
        if self.data(inst).opcode().is_terminator() {
            self.terminator(inst);
        } else if self.checks.contains(&inst) {
            self.values[self.source.dfg.first_result(inst)] =
                self.get(self.source.dfg.inst_args(inst)[2]).into();
        } else if let Some(value) = self.arithmetic(inst) {
            self.values[self.source.dfg.first_result(inst)] = value.into();
        } else if !self.overflow(inst) && !self.base(inst) && !self.access(inst) && !self.check(inst) {
            self.foreign(inst);
        }
    }

    /// Carries over the names and the debug labels of values that were just defined.
    fn describe(&mut self, defined: &[clif::Value]) {
        for &old in defined {
            let value = self.get(old);
            if self.named && !self.func.is_constant(value) && self.func.value_name(value).is_none() {
                self.func.set_value_name(value, &old.to_string());
            }
            if self.source.dfg.values_labels.as_ref().is_some_and(|labels| labels.contains_key(&old)) {
                let record = Op::Record(RecordKind::Value, Payload::new(old.index()));
                self.build().inst(record, Flags::empty(), &[value], &[]);
            }
        }
    }

    fn build(&mut self) -> Builder<'_> {
        self.func.at_end(self.block).annotated(self.notes)
    }

    fn type_of(&mut self, old: clif::Value) -> Type {
        self.origin.intern(self.source.dfg.value_type(old))
    }

    /// The value in whatever type it was given.
    fn get(&self, old: clif::Value) -> Value {
        self.values[self.source.dfg.resolve_aliases(old)].expect("a definition dominates its uses")
    }

    /// The value in its CLIF type.
    fn plain(&mut self, old: clif::Value) -> Value {
        let value = self.get(old);
        match self.func.ty(value) {
            Type::I1 => self.build().cast(CastOp::ZExt, value, Type::I8),
            Type::Ptr => {
                let ty = self.func.offset_type();
                self.build().cast(CastOp::PtrToInt, value, ty)
            }
            _ => value,
        }
    }

    fn plain_args(&mut self, inst: clif::Inst) -> SmallVec<[Value; 8]> {
        self.source.dfg.inst_args(inst).iter().map(|&arg| self.plain(arg)).collect()
    }

    /// The value as a pointer. The conversion follows the definition, so it is invariant where that is.
    fn as_pointer(&mut self, old: clif::Value) -> Value {
        let value = self.get(old);
        if self.func.ty(value) == Type::Ptr {
            return value;
        }
        if let Some(&pointer) = self.pointers.get(&value) {
            return pointer;
        }
        let block = self.func.def_block(value).unwrap_or(self.func.entry());
        let mut builder = match self.func.def_inst(value).map(|inst| self.func.next_inst(inst)) {
            Some(Some(next)) => self.func.before(next),
            Some(None) => self.func.at_end(block),
            None => self.func.at_start(block),
        };
        let pointer = builder.cast(CastOp::IntToPtr, value, Type::Ptr);
        self.pointers.insert(value, pointer);
        pointer
    }

    /// The `i1` that the value is, or is an extension of.
    fn as_flag(&self, old: clif::Value) -> Option<Value> {
        let value = self.get(old);
        let narrow = match self.func.def_op(value) {
            Some((Op::Cast(CastOp::ZExt), &[narrow])) => narrow,
            _ => value,
        };
        (self.func.ty(narrow) == Type::I1).then_some(narrow)
    }

    /// An `i1` that says whether the value is not zero, or with `!nonzero`, whether it is.
    fn truth(&mut self, old: clif::Value, nonzero: bool) -> Value {
        let Some(flag) = self.as_flag(old) else {
            let value = self.plain(old);
            let zero = self.func.int(self.func.ty(value), 0);
            return self.build().icmp(if nonzero { IntPred::Ne } else { IntPred::Eq }, value, zero);
        };
        match self.func.def_op(flag) {
            _ if nonzero => flag,
            Some((Op::ICmp(pred), &[a, b])) => self.build().icmp(pred.inverse(), a, b),
            _ => self.build().binary_int(loopwright_ir::BinOp::Xor, flag, 1),
        }
    }

    /// An integer, truncated or zero-extended to `ty`.
    fn resized(&mut self, value: Value, ty: Type) -> Value {
        if let (Some(int), Some(width)) = (self.func.as_int(value), ty.int_width()) {
            return self.func.int_constant(int.zext(width));
        }
        match self.func.ty(value).cmp(&ty) {
            std::cmp::Ordering::Less => self.build().cast(CastOp::ZExt, value, ty),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.build().cast(CastOp::Trunc, value, ty),
        }
    }

    fn data(&self, inst: clif::Inst) -> InstructionData {
        self.source.dfg.insts[inst]
    }
}
