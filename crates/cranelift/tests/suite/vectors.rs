//! Vectors for a processor that has fewer instructions than this one.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, LibCall};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedRelocTarget, isa};
use loopwright_cranelift::{Options, Program, optimize};
use loopwright_testgen::{Case, bytes_from_seed};

/// Cranelift leaves byte shuffles to a function that few embedders provide, unless it may use SSSE3.
#[test]
fn the_oldest_x86_64_needs_no_library_for_vectors() {
    let mut flags = settings::builder();
    flags.enable("enable_llvm_abi_extensions").unwrap();
    flags.set("opt_level", "speed").unwrap();
    let builder = isa::lookup_by_name("x86_64-unknown-linux-gnu").unwrap();
    let isa = builder.finish(settings::Flags::new(flags)).unwrap();
    let options = Options::with_pipeline("simplify,vectorize".parse().unwrap()).isa(&*isa).force(true);
    let mut vectorized = 0;
    for seed in 0..200 {
        let case = Case::generate(&bytes_from_seed(seed));
        // Programs with opaque instructions cannot be compiled.
        let Ok(mut program) = Program::from_entry(case.module(), "main") else { continue };
        for (_, func) in program.functions_mut() {
            if optimize(func, &options).unwrap().improved.is_empty() {
                continue;
            }
            vectorized += 1;
            let mut context = Context::for_function(func.clone());
            let code = context.compile(&*isa, &mut ControlPlane::default()).unwrap();
            let shuffle = FinalizedRelocTarget::ExternalName(ExternalName::LibCall(LibCall::X86Pshufb));
            assert!(code.buffer.relocs().iter().all(|reloc| reloc.target != shuffle), "seed {seed}");
        }
    }
    assert!(vectorized >= 10, "only {vectorized} functions got vectors");
}

#[test]
fn bytes_can_be_packed_and_loaded_one_by_one() {
    let text = "version 2
        fn @f(%p: ptr, %x: i8) {
        entry:
            %pair: i8x2 = vector pack %x, i8 1
            store %p, %pair
            %odd: i8x17 = load %p
            %sum: i8x17 = vector add %odd, %odd
            store %p, %sum
            ret
        }";
    Program::from_ir(&loopwright_ir::text::parse(text).unwrap()).unwrap().object().unwrap();
}
