//! Machine code from Cranelift does what the interpreter does, before and after optimization.

#![no_main]

use loopwright_testgen::{Case, check_native};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let case = Case::generate(bytes);
    if let Err(failure) = check_native(&case) {
        panic!("{case}\n{failure}");
    }
});
