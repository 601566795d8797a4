//! No bytes make the `.lw` or the LLVM reader panic or hang.

#![no_main]

use loopwright_testgen::{bytes_from_seed, check_parsers, damage};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_parsers(bytes).unwrap_or_else(|failure| panic!("{failure}"));
    loopwright_fuzz::count_input();
});

// Most changes of single bytes stop in the lexer, so half the mutations move whole words.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(2) {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let damaged = damage(&String::from_utf8_lossy(&data[..size]), &bytes_from_seed(seed.into()));
    let size = damaged.len().min(max_size);
    data[..size].copy_from_slice(&damaged[..size]);
    size
});
