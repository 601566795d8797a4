//! Stack slots become SSA values.
//!
//! An alloca whose address is only ever offset by constants and accessed is cut at the borders of its
//! accesses, and each piece becomes a variable. Promoting one alloca may reveal that another does not
//! escape, so the pass repeats while it makes progress.

mod parting;
mod slices;

use crate::driver::Context;
use crate::tools::ssa::{Frontiers, Variable};
use loopwright_cfg::DomTree;
use loopwright_ir::{Block, Constant, Flags, Function, Inst, Op, RecordKind, Type, Value};
use rustc_hash::FxHashMap;
use slices::{Layout, Slot};

const MAX_ROUNDS: usize = 6;

pub(crate) fn run(cx: &mut Context<'_>) {
    let is_fixed_alloca =
        |func: &Function, inst| matches!(func.op(inst), Op::Alloca(_)) && func.args(inst).is_empty();
    let mut allocas: Vec<Inst> =
        cx.func.insts(cx.func.entry()).filter(|&inst| is_fixed_alloca(cx.func, inst)).collect();
    if allocas.is_empty() {
        return;
    }
    let graphs = cx.graphs();
    let mut promoter = Promoter {
        dom: &graphs.dom,
        frontiers: Frontiers::new(&graphs.dom),
        variable: Variable::default(),
        records: address_records(cx.func),
    };
    for _ in 0..MAX_ROUNDS {
        let before = cx.func.revision();
        allocas.retain(|&alloca| {
            let layout = Layout::of(cx.func, alloca).or_else(|| {
                parting::copy_for_ways_out(cx.func, &graphs, alloca).then(|| Layout::of(cx.func, alloca))?
            });
            if let Some(layout) = layout {
                promoter.promote(cx.func, alloca, layout, cx.globals.is_big_endian());
            }
            cx.func.has_inst(alloca)
        });
        if cx.func.revision() == before {
            break;
        }
    }
}

/// The debug records that say that a variable lives at an address.
fn address_records(func: &Function) -> FxHashMap<Value, Vec<Inst>> {
    let mut records: FxHashMap<Value, Vec<Inst>> = FxHashMap::default();
    for inst in func.blocks().flat_map(|block| func.insts_and_records(block)) {
        if let (Op::Record(RecordKind::Address, _), &[address]) = (func.op(inst), func.args(inst)) {
            records.entry(func.resolve(address)).or_default().push(inst);
        }
    }
    records
}

struct Promoter<'a> {
    dom: &'a DomTree<Block>,
    frontiers: Frontiers<'a>,
    variable: Variable,
    records: FxHashMap<Value, Vec<Inst>>,
}

impl Promoter<'_> {
    fn promote(&mut self, func: &mut Function, alloca: Inst, mut layout: Layout, big_endian: bool) {
        let is_whole = layout.is_one_variable();
        let mut slots = layout.split_accesses(func, big_endian);
        if is_whole && let Some(records) = self.records.remove(&func.result(alloca)) {
            records.into_iter().for_each(|record| describe_stores(func, record, &slots[0].accesses));
        }
        for slot in &mut slots {
            self.promote_slot(func, slot, &layout.markers);
        }
        layout.remove_leftovers(func, alloca);
    }

    /// Replaces the loads of one slot, which all have its type, and removes its stores.
    fn promote_slot(&mut self, func: &mut Function, Slot { ty, accesses, .. }: &mut Slot, markers: &[Inst]) {
        let is_store = |func: &Function, inst: Inst| matches!(func.op(inst), Op::Store(_));
        let dominates = |a: Inst, b: Inst| match (func.block_of(a), func.block_of(b)) {
            (first, second) if first == second => a == b || func.precedes(a, b),
            (first, second) => self.dom.dominates(first, second),
        };
        let mut stores = accesses.iter().copied().filter(|&inst| is_store(func, inst));
        if let (Some(store), None) = (stores.next(), stores.next())
            && accesses.iter().all(|&inst| dominates(store, inst))
        {
            for &load in accesses.iter().filter(|&&inst| inst != store) {
                func.replace_inst(load, func.args(store)[1]);
            }
            func.remove_inst(store);
            return;
        }
        accesses.extend(markers);
        accesses.sort_unstable_by(|&a, &b| {
            func.block_of(a)
                .cmp(&func.block_of(b))
                .then_with(|| func.precedes(b, a).cmp(&func.precedes(a, b)))
        });
        self.variable.reset(*ty);
        let exposed = self.forward_within_blocks(func, *ty, accesses);
        let blocks: Vec<Block> = exposed.iter().map(|&load| func.block_of(load)).collect();
        self.variable.prepare_with(func, &blocks, Some(&self.frontiers));
        for (load, block) in exposed.into_iter().zip(blocks) {
            let value = self.variable.at_start(func, block);
            func.replace_inst(load, value);
        }
    }

    /// Returns the loads that no definition precedes in their block, one for each such block.
    fn forward_within_blocks(&mut self, func: &mut Function, ty: Type, sorted: &[Inst]) -> Vec<Inst> {
        let mut exposed = Vec::new();
        let mut current: Option<(Block, Value)> = None;
        for &inst in sorted {
            let block = func.block_of(inst);
            let value = match (func.op(inst), current.filter(|&(at, _)| at == block)) {
                (Op::Load(_), Some((_, value))) => {
                    func.replace_inst(inst, value);
                    continue;
                }
                (Op::Load(_), None) => {
                    exposed.push(inst);
                    current = Some((block, func.result(inst)));
                    continue;
                }
                (Op::Store(_), _) => {
                    let stored = func.args(inst)[1];
                    func.remove_inst(inst);
                    stored
                }
                _ => func.constant(ty, Constant::Undef),
            };
            self.variable.define(block, value);
            current = Some((block, value));
        }
        exposed
    }
}

/// Replaces a record of a variable's address by a record of its value at each store.
fn describe_stores(func: &mut Function, record: Inst, accesses: &[Inst]) {
    let (Op::Record(_, payload), notes) = (func.op(record), func.notes(record)) else { return };
    for &inst in accesses {
        if let (Op::Store(_), &[_, value]) = (func.op(inst), func.args(inst)) {
            func.before(inst).annotated(notes).inst(
                Op::Record(RecordKind::Value, payload),
                Flags::empty(),
                &[value],
                &[],
            );
        }
    }
    func.remove_inst(record);
}
