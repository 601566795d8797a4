//! Data for the workloads, and their clock.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::Instant;

/// Prints the seconds of the fastest of a few runs of `work`, and a hash of its result.
pub fn time<T: Hash>(mut work: impl FnMut() -> T) {
    let (mut best, mut hasher) = (f64::INFINITY, DefaultHasher::new());
    for _ in 0..5 {
        let started = Instant::now();
        let result = black_box(work());
        best = best.min(started.elapsed().as_secs_f64());
        result.hash(&mut hasher);
    }
    println!("{best} {:x}", hasher.finish());
}

/// The same bytes without a pattern in each run.
pub fn noise(length: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1u64), |state| {
        Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1))
    });
    black_box(states.take(length).map(|state| (state >> 56) as u8).collect())
}

/// Lines of words with commas between them. Some words are far more frequent than others.
pub fn text(length: usize) -> Vec<u8> {
    let letters: Vec<u8> = noise(4096).iter().map(|byte| b'a' + byte % 26).collect();
    let words = noise(length).into_iter().zip(noise(length + 1).split_off(1)).flat_map(|(first, second)| {
        let at = usize::from(first) * usize::from(second) / 128 * 8;
        letters[at..at + 2 + at % 7].iter().copied().chain([if second % 8 == 0 { b'\n' } else { b',' }])
    });
    words.take(length).collect()
}
