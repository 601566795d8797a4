//! Iterator adapters, alone and mixed with indices.

use std::collections::VecDeque;

crate::loops! {
    fn zip_add(a: &mut [u32], b: &[u32]) {
        for (a, b) in a.iter_mut().zip(b) { *a += b; }
    }
    fn zip_and_index(a: &mut [u32], b: &[u32], sorted: &[u32]) {
        for (i, (a, b)) in a.iter_mut().zip(b).enumerate() { *a += b * sorted[i]; }
    }
    fn zip_reversed(a: &[u32], b: &[u32]) -> u32 {
        a.iter().zip(b.iter().rev()).map(|(a, b)| a ^ b).sum()
    }
    fn enumerate_index(a: &mut [u32], b: &[u32]) {
        for (i, b) in b.iter().enumerate() { a[i] += b; }
    }
    fn enumerate_skipped(a: &mut [u32], b: &[u32]) {
        for (i, value) in b.iter().enumerate().skip(1) { a[i] = value + b[i - 1]; }
    }
    fn enumerate_taken(a: &mut [u32], b: &[u32], n: &usize) {
        for (i, a) in a.iter_mut().enumerate().take(*n) { *a += b[i + 2]; }
    }
    fn windows_fixed(a: &mut [u32], b: &[u32]) {
        for (i, window) in b.windows(3).enumerate() { a[i] = window[0] + window[1] + window[2]; }
    }
    fn windows_sorted(sorted: &[u32]) -> bool {
        sorted.windows(2).all(|pair| pair[0] <= pair[1])
    }
    fn windows_sum(x: &mut [f32], y: &[f32], two: &usize) {
        for (x, window) in x.iter_mut().zip(y.windows(16 * *two)) { *x = window.iter().sum(); }
    }
    fn windows_indexed(x: &mut [f32], y: &[f32], two: &usize) {
        let width = 8 * *two;
        for (i, window) in y.windows(width).enumerate() {
            x[i] = 0.0;
            for j in 0..width { x[i] += window[j] * y[j]; }
        }
    }
    fn chunks_fixed(a: &mut [u32], bytes: &[u8]) {
        for (i, pixel) in bytes.chunks(4).enumerate() { a[i] = u32::from(pixel[0]) + u32::from(pixel[2]); }
    }
    fn chunks_exact(bytes: &mut [u8]) {
        for pixel in bytes.chunks_exact_mut(4) { pixel.swap(0, 2); }
    }
    fn chunks_as_rows(x: &mut [f32], y: &[f32], two: &usize) {
        for (x, row) in x.iter_mut().zip(y.chunks_exact(32 * *two)) { *x = row.iter().zip(y).map(|(a, b)| a * b).sum(); }
    }
    fn chunks_by_column(a: &mut [u32], b: &[u32], two: &usize) {
        let width = 32 * *two;
        for row in b.chunks(width) { for j in 0..width { a[j] += row[j]; } }
    }
    fn chain_filter(a: &[u32], b: &[u32]) -> usize {
        a.iter().chain(b).filter(|&&value| value % 3 == 0).count()
    }
    fn position_of(bytes: &[u8], sorted: &[u32]) -> (Option<usize>, Option<usize>) {
        (bytes.iter().rposition(|&byte| byte == 7), sorted.iter().position(|&value| value == 1000))
    }
    fn collect_squares(b: &[u32]) -> u32 {
        std::hint::black_box(b.iter().map(|value| value * value).collect::<Vec<_>>())[9]
    }
    fn deque_index(queue: &VecDeque<u32>, n: &usize) -> u32 {
        let mut sum = 0;
        for i in 0..*n { sum += queue[i]; }
        sum
    }
    fn deque_update(queue: &mut VecDeque<u32>, b: &[u32]) {
        for i in 0..queue.len() { queue[i] += b[i]; }
    }
    fn deque_iterate(queue: &VecDeque<u32>, a: &mut [u32]) {
        for (i, value) in queue.iter().enumerate() { a[i] ^= value; }
    }
    fn deque_cycle(queue: &mut VecDeque<u32>, n: &usize) {
        for _ in 0..*n { if let Some(value) = queue.pop_front() { queue.push_back(value + 1); } }
    }
}
