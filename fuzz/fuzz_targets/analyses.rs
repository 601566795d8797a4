//! What the analyses claim agrees with what programs do.

#![no_main]

use loopwright_testgen::{Case, Property, Tally};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    Property::Analyses.check(&Case::generate(bytes), &mut Tally::default()).unwrap();
});
