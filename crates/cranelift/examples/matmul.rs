//! Builds a bounds-checked matrix product with `cranelift-frontend`, and times it with and without us.
//!
//!     cargo run --release -p loopwright-cranelift --example matmul

#![allow(unsafe_code)]

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, TrapCode, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use loopwright_cranelift::{Level, Options};
use std::error::Error;
use std::time::{Duration, Instant};

const N: usize = 300;

/// `c += a * b` for matrices of `n` by `n`, each given as a pointer and a length.
type Product = unsafe extern "C" fn(*mut f64, usize, *const f64, usize, *const f64, usize, usize);

/// `for index in 0..n { body(index) }`
fn count_to(f: &mut FunctionBuilder, n: Value, body: impl FnOnce(&mut FunctionBuilder, Value)) {
    let [head, inside, done] = [(); 3].map(|()| f.create_block());
    let index = f.append_block_param(head, I64);
    let zero = f.ins().iconst(I64, 0);
    f.ins().jump(head, &[zero.into()]);
    f.switch_to_block(head);
    let more = f.ins().icmp(IntCC::UnsignedLessThan, index, n);
    f.ins().brif(more, inside, &[], done, &[]);
    f.switch_to_block(inside);
    body(f, index);
    let next = f.ins().iadd_imm_u(index, 1);
    f.ins().jump(head, &[next.into()]);
    f.switch_to_block(done);
}

/// The address of `slice[row * n + column]`, after a bounds check.
fn element(f: &mut FunctionBuilder, slice: &[Value], n: Value, [row, column]: [Value; 2]) -> Value {
    let start = f.ins().imul(row, n);
    let index = f.ins().iadd(start, column);
    let inside = f.ins().icmp(IntCC::UnsignedLessThan, index, slice[1]);
    f.ins().trapz(inside, TrapCode::HEAP_OUT_OF_BOUNDS);
    let bytes = f.ins().ishl_imm_u(index, 3);
    f.ins().iadd(slice[0], bytes)
}

fn build(func: &mut Function, module: &JITModule) {
    func.signature.params.extend([AbiParam::new(I64); 7]);
    let mut context = FunctionBuilderContext::new();
    let mut f = FunctionBuilder::new(func, &mut context);
    let entry = f.create_block();
    f.append_block_params_for_function_params(entry);
    f.switch_to_block(entry);
    let params = f.block_params(entry).to_vec();
    let (c, a, b, n) = (&params[0..2], &params[2..4], &params[4..6], params[6]);
    count_to(&mut f, n, |f, i| {
        count_to(f, n, |f, j| {
            count_to(f, n, |f, k| {
                let places =
                    [(a, [i, k]), (b, [k, j]), (c, [i, j])].map(|(slice, at)| element(f, slice, n, at));
                let [left, right, sum] = places.map(|at| f.ins().load(F64, MemFlagsData::trusted(), at, 0));
                let product = f.ins().fmul(left, right);
                let sum = f.ins().fadd(sum, product);
                f.ins().store(MemFlagsData::trusted(), sum, places[2], 0);
            });
        });
    });
    f.ins().return_(&[]);
    f.seal_all_blocks();
    f.finalize(module.target_config());
}

/// The result, and the best time of several runs.
fn measure(
    module: &mut JITModule,
    options: Option<&Options>,
) -> Result<(Vec<f64>, Duration), Box<dyn Error>> {
    let mut context = module.make_context();
    build(&mut context.func, module);
    if let Some(options) = options {
        loopwright_cranelift::optimize(&mut context.func, options)?;
    }
    let id = module.declare_anonymous_function(&context.func.signature)?;
    module.define_function(id, &mut context)?;
    module.finalize_definitions()?;
    // SAFETY: `build` gave the function this signature, and the module's memory is never freed.
    let product: Product = unsafe { std::mem::transmute(module.get_finalized_function(id)) };

    let [a, b] = [7, 11].map(|step| (0..N * N).map(|at| (at * step % 101) as f64 / 13.0).collect::<Vec<_>>());
    let mut c = vec![0.0; N * N];
    let times = (0..9).map(|_| {
        let start = Instant::now();
        // SAFETY: the function checks each index against these lengths.
        unsafe { product(c.as_mut_ptr(), c.len(), a.as_ptr(), a.len(), b.as_ptr(), b.len(), N) };
        start.elapsed()
    });
    let best = times.min().unwrap_or_default();
    Ok((c, best))
}

fn main() -> Result<(), Box<dyn Error>> {
    let flags = [("opt_level", "speed"), ("log2_min_function_alignment", "6")];
    let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
    let (expected, alone) = measure(&mut module, None)?;
    println!("Cranelift alone      {alone:10.2?}");
    for level in [Level::O2, Level::O3] {
        let (result, time) = measure(&mut module, Some(&Options::new(level)))?;
        assert!(result == expected, "the results differ");
        println!(
            "after Loopwright -{level:?} {time:10.2?}  {:.1}x",
            alone.as_secs_f64() / time.as_secs_f64()
        );
    }
    Ok(())
}
