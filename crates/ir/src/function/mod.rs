//! A function body. This file holds the tables; the siblings each keep one relation consistent.

mod blocks;
mod edges;
mod insts;
mod operands;
mod renumber;
mod values;

pub use operands::Use;
pub use renumber::Renumbering;
pub use values::{Constant, ValueDef};

use crate::{Block, Chain, Edge, Globals, Inst, Notes, Payload, Symbol, Type, Value};
use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

/// A function body in SSA form. Its parameters are those of its entry block.
///
/// Queries take constant time, and an edit costs what it touches. The methods index tables with the
/// handles they are given, so those must come from this function.
#[derive(Clone, Debug)]
pub struct Function {
    name: String,
    symbol: Symbol,
    returns: Vec<Type>,
    pointer_bits: u32,
    blocks: PrimaryMap<Block, blocks::BlockData>,
    insts: PrimaryMap<Inst, insts::InstData>,
    /// Apart from the instructions, so that walks do not drag them through the cache.
    notes: PrimaryMap<Inst, Notes>,
    edges: PrimaryMap<Edge, edges::EdgeData>,
    values: PrimaryMap<Value, values::ValueData>,
    operands: operands::Pool,
    constants: Vec<Constant>,
    interned: FxHashMap<(Type, Constant), Value>,
    chains: PrimaryMap<Chain, (Payload, Option<Chain>)>,
    names: String,
    demands: u64,
    live_insts: usize,
    edits: u64,
    graph_edits: u64,
}

/// A range of [`Function::names`]; empty for no name.
#[derive(Clone, Copy, Debug, Default)]
struct Name {
    start: u32,
    len: u32,
}

impl Function {
    /// A body for `symbol` that is an empty entry block with these parameters.
    pub fn new(globals: &Globals, symbol: Symbol, params: &[Type], returns: &[Type]) -> Self {
        let mut func = Self {
            name: globals[symbol].name.clone(),
            symbol,
            returns: returns.to_vec(),
            pointer_bits: globals.pointer_bits(),
            blocks: PrimaryMap::new(),
            insts: PrimaryMap::new(),
            notes: PrimaryMap::new(),
            edges: PrimaryMap::new(),
            values: PrimaryMap::new(),
            operands: operands::Pool::default(),
            constants: Vec::new(),
            interned: FxHashMap::default(),
            chains: PrimaryMap::new(),
            names: String::new(),
            demands: 0,
            live_insts: 0,
            edits: 0,
            graph_edits: 0,
        };
        let entry = func.add_block();
        for &ty in params {
            func.add_param(entry, ty);
        }
        func
    }

    /// The name of its symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The symbol that it defines.
    pub fn symbol(&self) -> Symbol {
        self.symbol
    }

    /// The types that it returns.
    pub fn returns(&self) -> &[Type] {
        &self.returns
    }

    /// The width of pointers.
    pub fn pointer_bits(&self) -> u32 {
        self.pointer_bits
    }

    /// The integer type of byte offsets.
    pub fn offset_type(&self) -> Type {
        Type::Int(self.pointer_bits as u8)
    }

    /// What its code demands of the code generator, such as stack probes. Only the bridge knows what each bit
    /// means, and the text format leaves them out. A caller takes over those of the callees that it inlines.
    pub fn demands(&self) -> u64 {
        self.demands
    }

    /// Adds to the [`demands`](Self::demands).
    pub fn add_demands(&mut self, demands: u64) {
        self.demands |= demands;
    }

    /// The number of instructions, without debug records.
    pub fn size(&self) -> usize {
        self.live_insts
    }

    /// A number that rises with every change to instructions, operands, parameters or edges.
    pub fn revision(&self) -> u64 {
        self.edits + self.graph_edits
    }

    /// A number that rises with every change to blocks and edges. While it stands, so do dominators and loops.
    pub fn graph_revision(&self) -> u64 {
        self.graph_edits
    }

    /// The list of `first` and then the items of `rest`.
    pub fn add_chain(&mut self, first: Payload, rest: Option<Chain>) -> Chain {
        self.chains.push((first, rest))
    }

    /// The first item of a list, and the rest.
    pub fn split_chain(&self, chain: Chain) -> (Payload, Option<Chain>) {
        self.chains[chain]
    }

    /// The items of a list.
    pub fn chain_items(&self, chain: Chain) -> impl Iterator<Item = Payload> {
        std::iter::successors(Some(chain), |&link| self.chains[link].1).map(|link| self.chains[link].0)
    }

    /// Reserves room for this many more instructions.
    pub fn reserve(&mut self, insts: usize) {
        self.insts.reserve_exact(insts);
        self.notes.reserve_exact(insts);
        self.values.reserve_exact(insts);
        self.operands.reserve(2 * insts);
    }

    fn store_name(&mut self, text: &str) -> Name {
        let start = self.names.len() as u32;
        self.names.push_str(text);
        Name { start, len: text.len() as u32 }
    }

    fn name_text(&self, Name { start, len }: Name) -> Option<&str> {
        (len > 0).then(|| &self.names[start as usize..][..len as usize])
    }
}

impl loopwright_cfg::Graph for Function {
    type Node = Block;

    fn node_bound(&self) -> usize {
        self.block_bound()
    }

    #[inline]
    fn entry(&self) -> Block {
        Function::entry(self)
    }

    #[inline]
    fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.outgoing(block).iter().map(|&edge| self.target(edge))
    }

    #[inline]
    fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.incoming(block).iter().map(|&edge| self.source(edge))
    }
}
