//! Machine code from Cranelift does what the interpreter does, before and after optimization.

#![no_main]

use loopwright_testgen::Property;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| loopwright_fuzz::check(Property::Native, bytes));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    loopwright_fuzz::mutate(data, size, max_size, seed)
});
