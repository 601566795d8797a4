//! Sieves the primes below four million, and combines them with their neighbours.

use fixedbitset::FixedBitSet;

fn main() {
    let limit = std::hint::black_box(4_000_000);
    ecosystem::time(|| {
        let mut primes = FixedBitSet::with_capacity(limit);
        primes.insert_range(2..);
        for factor in 2..limit.isqrt() + 1 {
            if primes.contains(factor) {
                (factor * factor..limit).step_by(factor).for_each(|multiple| primes.remove(multiple));
            }
        }
        let mut twins: FixedBitSet = primes.ones().map(|prime| prime + 2).collect();
        twins.intersect_with(&primes);
        twins.count_ones(..)
    });
}
