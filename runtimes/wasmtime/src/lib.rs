//! Wasmtime with Loopwright before Cranelift. [`optimize`] is all that an embedder has to write.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, ExtFuncData, ExternalName, Function, Inst, InstructionData};
use cranelift_codegen::isa::TargetIsa;
use loopwright_cranelift::{LinearMemory, Options, Scratch};
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use wasmtime_internal_cranelift::hook::{Memory, OPTIMIZER};

/// The names of two alias regions.
const EPOCH: &str = "EpochCounter";
const FUEL: &str = "VMStoreContext+0x0";

static ERRORS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// How many functions Loopwright has failed on.
pub fn errors() -> usize {
    ERRORS.load(Ordering::Relaxed)
}

/// Makes each function that is compiled from now on go through Loopwright with these options, or none. With
/// `guarded`, no access leaves its memory even speculatively.
pub fn install(options: Option<Options>, guarded: bool) {
    *OPTIMIZER.write().unwrap() = options.map(|options| {
        Box::new(move |func: &mut Function, isa: &dyn TargetIsa, memories: &[Memory]| {
            optimize(func, options.clone().isa(isa), memories, guarded);
        }) as _
    });
}

fn optimize(func: &mut Function, mut options: Options, memories: &[Memory], guarded: bool) {
    for Memory { base, length, .. } in memories {
        // Both lists of offsets end in the same structure.
        let ([path @ .., base], [.., length]) = (&base[..], &length[..]) else { continue };
        let memory = LinearMemory::new(0, *base as i32, *length as i32);
        let memory = path.iter().fold(memory, |memory, &offset| memory.behind(offset as i32));
        options = options.memory(if guarded { memory.guarded() } else { memory });
    }
    // A loop may wait for another thread's store to a shared memory, so there the guess is left to Loopwright.
    if !memories.iter().any(|memory| memory.is_shared) {
        options = options.polls(epoch_loads(func));
    }
    if calls_only_builtins(func) {
        options = options.not_recursive();
    }
    mark_refuelling_cold(func);
    // After an error the function is as it was, and Cranelift can go on with it.
    match SCRATCH.with_borrow_mut(|scratch| loopwright_cranelift::optimize_with(func, &options, scratch)) {
        Ok(report) => report.remarks.iter().for_each(|remark| eprintln!("{remark}")),
        Err(error) => {
            ERRORS.fetch_add(1, Ordering::Relaxed);
            eprintln!("warning: {error}");
        }
    }
}

/// Whether each call is one of Wasmtime's own, as for `memory.copy`. The module's functions have the namespace 0, and its
/// imports are called through pointers.
fn calls_only_builtins(func: &Function) -> bool {
    let is_builtin = |callee: &ExtFuncData| matches!(callee.name, ExternalName::User(name) if func.params.user_named_funcs()[name].namespace != 0);
    // Each direct callee brings one signature, so any other belongs to an indirect call.
    func.dfg.signatures.len() == func.dfg.ext_funcs.len() && func.dfg.ext_funcs.values().all(is_builtin)
}

/// Whether `inst` accesses the alias region of this name.
fn is_in_region(func: &Function, inst: Inst, name: &str) -> bool {
    let region = func.dfg.insts[inst].memflags().and_then(|flags| func.dfg.mem_flags[flags].alias_region());
    region.is_some_and(|region| func.dfg.alias_regions[region].description.contains(name))
}

/// The loads of the engine's epoch, which Wasmtime gives an alias region of their own.
fn epoch_loads(func: &Function) -> Vec<Inst> {
    if !func.dfg.alias_regions.iter().any(|(_, region)| region.description.contains(EPOCH)) {
        return Vec::new();
    }
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    insts.filter(|&inst| is_in_region(func, inst, EPOCH)).collect()
}

/// Wasmtime does not say that the call which follows `fuel >= 0` is rare, and a loop with a frequent call is left alone.
fn mark_refuelling_cold(func: &mut Function) {
    let dfg = &func.dfg;
    let refuelling = |block: Block| {
        let InstructionData::Brif { arg, blocks, .. } = dfg.insts[func.layout.last_inst(block)?] else {
            return None;
        };
        // A comparison of the module's own is extended first.
        let comparison = dfg.insts[dfg.value_def(arg).inst()?].cond_code();
        let target = blocks[0].block(&dfg.value_lists);
        let saves_fuel = || func.layout.block_insts(target).any(|inst| is_in_region(func, inst, FUEL));
        (comparison == Some(IntCC::SignedGreaterThanOrEqual) && saves_fuel()).then_some(target)
    };
    let blocks: Vec<Block> = func.layout.blocks().filter_map(refuelling).collect();
    blocks.into_iter().for_each(|block| func.layout.set_cold(block));
}
