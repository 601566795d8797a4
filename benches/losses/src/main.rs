//! Runs each loop, and prints its name, a checksum and its best time in seconds.
#![allow(clippy::needless_range_loop, clippy::manual_memcpy, reason = "indexed loops are what is measured")]

mod adapters;
mod grids;
mod indexed;
mod ranges;

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::Instant;

const LENGTH: usize = 4096;
const SIDE: usize = 60;
const CALLS: usize = 4;
const ROUNDS: usize = 12;

type Loop = (&'static str, fn(&mut Data));

/// Defines each loop as a function of its own, and `LOOPS` as the list of them. A parameter names the field of
/// [`Data`] that it borrows, and the function's result joins the checksum.
macro_rules! loops {
    ($(fn $name:ident($($field:ident: $ty:ty),*) $(-> $result:ty)? $body:block)*) => {
        $(#[inline(never)] fn $name($($field: $ty),*) $(-> $result)? $body)*
        pub const LOOPS: &[crate::Loop] = &[$((stringify!($name), |data| {
            std::hash::Hash::hash(&$name($(std::hint::black_box(&mut data.$field)),*), &mut data.results)
        })),*];
    };
}
use loops;

#[derive(Clone)]
struct Data {
    a: Vec<u32>,
    b: Vec<u32>,
    sorted: Vec<u32>,
    at: Vec<usize>,
    x: Vec<f32>,
    y: Vec<f32>,
    bytes: Vec<u8>,
    queue: VecDeque<u32>,
    tape: indexed::Tape,
    rows: Vec<Vec<f64>>,
    other_rows: Vec<Vec<f64>>,
    matrix: grids::Matrix,
    other_matrix: grids::Matrix,
    image: grids::Image,
    other_image: grids::Image,
    /// The length of the vectors, less a margin.
    n: usize,
    two: usize,
    results: DefaultHasher,
}

fn drawn<T>(count: usize, seed: u32, make: impl Fn(u32) -> T) -> Vec<T> {
    let states = std::iter::successors(Some(seed), |state| Some(state.wrapping_mul(69069).wrapping_add(1)));
    states.skip(3).take(count).map(|state| make(state >> 16)).collect()
}

impl Data {
    fn new() -> Self {
        let cells = |seed| drawn(SIDE * SIDE, seed, |bits| f64::from(bits % 64 + 1) / 4096.0);
        let rows = |seed| cells(seed).chunks(SIDE).map(<[f64]>::to_vec).collect();
        let matrix = |seed| grids::Matrix { rows: SIDE, columns: SIDE, data: cells(seed) };
        let image =
            |seed| grids::Image { width: 128, height: 96, data: drawn(128 * 96, seed, |bits| bits as u8) };
        let mut queue = VecDeque::from(drawn(LENGTH, 7, |bits| bits % 1000));
        queue.rotate_left(1000);
        Self {
            a: drawn(LENGTH, 1, |bits| bits % 1000),
            b: drawn(LENGTH, 2, |bits| bits % 1000),
            sorted: (0..LENGTH as u32).map(|i| i / 4).collect(),
            at: drawn(LENGTH, 3, |bits| bits as usize % LENGTH),
            x: drawn(LENGTH, 4, |bits| (bits % 64) as f32 / 64.0),
            y: drawn(LENGTH, 5, |bits| (bits % 64) as f32 / 64.0),
            bytes: drawn(LENGTH, 6, |bits| bits as u8),
            queue,
            tape: indexed::Tape { cells: [3; LENGTH], cursor: 0 },
            rows: rows(8),
            other_rows: rows(9),
            matrix: matrix(10),
            other_matrix: matrix(11),
            image: image(12),
            other_image: image(13),
            n: LENGTH - 8,
            two: 2,
            results: DefaultHasher::new(),
        }
    }

    /// Covers the fields that loops write.
    fn checksum(mut self) -> u64 {
        (self.a, self.bytes, self.queue, self.tape.cells, self.tape.cursor, self.image.data)
            .hash(&mut self.results);
        let floats =
            self.rows.concat().into_iter().chain(self.matrix.data).chain(self.x.into_iter().map(f64::from));
        floats.for_each(|float| float.to_bits().hash(&mut self.results));
        self.results.finish()
    }
}

fn main() {
    let (only, start) = (std::env::args().nth(1).unwrap_or_default(), Data::new());
    let all = [adapters::LOOPS, grids::LOOPS, indexed::LOOPS, ranges::LOOPS].concat();
    for (name, run) in all.into_iter().filter(|(name, _)| name.contains(&only)) {
        let (mut best, mut data) = (f64::INFINITY, start.clone());
        for _ in 0..ROUNDS {
            data.clone_from(&start);
            let began = Instant::now();
            (0..CALLS).for_each(|_| run(black_box(&mut data)));
            best = best.min(began.elapsed().as_secs_f64());
        }
        println!("{name} {:x} {best:.9}", data.checksum());
    }
}
