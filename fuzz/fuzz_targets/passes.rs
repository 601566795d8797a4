//! Passes keep programs valid, and their behaviour as it was.

#![no_main]

use loopwright_testgen::{Case, Property, Tally};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    Property::Passes.check(&Case::generate(bytes), &mut Tally::default()).unwrap();
});
