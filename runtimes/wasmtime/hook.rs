//! Hands each function to an outside optimizer, between its translation and its compilation.
//!
//! `cargo xtask wasmtime` adds this module to `wasmtime-internal-cranelift`. It names no crate of Loopwright, so
//! that a change there does not rebuild Wasmtime.

use crate::func_environ::FuncEnvironment;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use std::sync::RwLock;
use wasmtime_environ::MemoryKind;

/// A linear memory that the function uses.
pub struct Memory {
    /// The offsets of the loads that lead from the context to the address of its first byte.
    pub base: Vec<u32>,
    /// The same for its length in bytes.
    pub length: Vec<u32>,
    /// Whether other threads may use it.
    pub is_shared: bool,
}

/// Changes a function in place.
pub type Optimizer = Box<dyn Fn(&mut Function, &dyn TargetIsa, &[Memory]) + Send + Sync>;

/// What the embedder has installed.
pub static OPTIMIZER: RwLock<Option<Optimizer>> = RwLock::new(None);

pub(crate) fn run(func: &mut Function, isa: &dyn TargetIsa, env: &FuncEnvironment<'_>) {
    let Some(optimize) = &*OPTIMIZER.read().unwrap() else { return };
    let heaps = env.heaps().values().filter(|heap| heap.kind == MemoryKind::LinearMemory);
    let memories = heaps.map(|heap| Memory {
        base: heap.base.0.iter().map(|load| load.offset).collect(),
        length: heap.bound.0.iter().map(|load| load.offset).collect(),
        is_shared: heap.memory.shared,
    });
    optimize(func, isa, &memories.collect::<Vec<_>>());
}
