//! Wasmtime with Loopwright before Cranelift. [`optimize`] is all that an embedder has to write.

use cranelift_codegen::ir::{Function, Inst, InstructionData};
use cranelift_codegen::isa::TargetIsa;
use loopwright_cranelift::{LinearMemory, Options};
use std::sync::atomic::{AtomicUsize, Ordering};
use wasmtime_internal_cranelift::hook::{Memory, OPTIMIZER};

static ERRORS: AtomicUsize = AtomicUsize::new(0);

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
    // After an error the function is as it was, and Cranelift can go on with it.
    match loopwright_cranelift::optimize(func, &options) {
        Ok(report) => report.remarks.iter().for_each(|remark| eprintln!("{remark}")),
        Err(error) => {
            ERRORS.fetch_add(1, Ordering::Relaxed);
            eprintln!("warning: {error}");
        }
    }
}

/// The loads of the engine's epoch, which Wasmtime gives an alias region of their own.
fn epoch_loads(func: &Function) -> Vec<Inst> {
    let dfg = &func.dfg;
    let Some((epoch, _)) =
        dfg.alias_regions.iter().find(|(_, region)| region.description.contains("EpochCounter"))
    else {
        return Vec::new();
    };
    let is_epoch = |&inst: &Inst| matches!(dfg.insts[inst], InstructionData::Load { flags, .. } if dfg.mem_flags[flags].alias_region() == Some(epoch));
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block)).filter(is_epoch).collect()
}
