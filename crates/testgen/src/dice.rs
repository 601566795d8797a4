//! Choices drawn from bytes. Once those run out, every choice is the first, which is the simplest.

use arbitrary::Unstructured;
use loopwright_ir::Int;
use std::ops::RangeInclusive;

/// Enough pseudo-random bytes for one case. A seed gives the same bytes on every machine.
pub fn bytes_from_seed(seed: u64) -> Vec<u8> {
    // SplitMix64, started at a scrambled seed so that neighbouring seeds share nothing.
    let scramble = |z: u64| {
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    };
    let word = |index: u64| scramble(scramble(seed).wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    (1..=512).flat_map(|index| word(index).to_le_bytes()).collect()
}

/// Shared with the prover of this workspace, and no part of the stable interface.
#[doc(hidden)]
#[derive(Debug)]
pub struct Dice<'a>(Unstructured<'a>);

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    pub fn between(&mut self, range: RangeInclusive<i128>) -> i128 {
        let (least, most) = (*range.start(), *range.end());
        self.0.int_in_range(least..=most.max(least)).unwrap_or(least)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.between(0..=bound as i128 - 1) as usize
    }

    /// True about once in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub fn flip(&mut self) -> bool {
        self.one_in(2)
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn weighted<T: Copy>(&mut self, items: &[(usize, T)]) -> T {
        let mut left = self.below(items.iter().map(|&(weight, _)| weight).sum());
        let chosen =
            items.iter().find(|&&(weight, _)| left.checked_sub(weight).map(|rest| left = rest).is_none());
        chosen.unwrap_or(&items[0]).1
    }

    /// A number at or beside a place where arithmetic of this width wraps.
    pub fn extreme(&mut self, width: u32) -> Int {
        let half = Int::new(width, 1 << (width / 2));
        let edges =
            [Int::new(width, 0), Int::signed_max(width), Int::signed_min(width), Int::unsigned_max(width)];
        let edge = if self.one_in(8) { half } else { self.pick(&edges) };
        edge + Int::from_signed(width, self.pick(&[0, 0, 0, 1, -1, 2, -3]))
    }

    /// A number that is mostly small, and otherwise extreme or arbitrary.
    pub fn number(&mut self, width: u32) -> Int {
        match self.below(8) {
            0..5 => Int::from_signed(width, self.pick(&[1, 0, 2, 3, 4, 5, 7, 8, 16, 31, -1, -2])),
            5 | 6 => self.extreme(width),
            _ => Int::from_signed(width, self.between(0..=0xffff) * 0x1e37_79b9_7f4a_7c15),
        }
    }
}
