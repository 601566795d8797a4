//! What the analyses claim agrees with what programs do.

#![no_main]

use loopwright_testgen::Property;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| loopwright_fuzz::check(Property::Analyses, bytes));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    loopwright_fuzz::mutate(data, size, max_size, seed)
});
