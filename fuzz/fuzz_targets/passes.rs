//! Passes keep programs valid, and their behaviour as it was.

#![no_main]

use loopwright_testgen::Property;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| loopwright_fuzz::check(Property::Passes, bytes));
