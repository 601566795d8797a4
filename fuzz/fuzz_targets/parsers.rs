//! No bytes make a parser panic or hang.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    loopwright_testgen::check_parsers(bytes).unwrap();
});
