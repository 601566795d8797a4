//! What the analyses claim agrees with what programs do.

#![no_main]

use loopwright_testgen::Property;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| loopwright_fuzz::check(Property::Analyses, bytes));
