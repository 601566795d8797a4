//! Inclusive, reversed and stepped ranges.

crate::loops! {
    fn range_inclusive(a: &mut [u32], b: &[u32], two: &usize, n: &usize) {
        for i in *two..=*n { a[i] += b[i]; }
    }
    fn range_inclusive_reversed(a: &mut [u32], b: &[u32], two: &usize, n: &usize) {
        for i in (*two..=*n).rev() { a[i] += b[i - 1]; }
    }
    fn range_inclusive_stepped(a: &mut [u32], b: &[u32], two: &usize, n: &usize) {
        for i in (*two..=*n).step_by(2) { a[i] += b[i + 1]; }
    }
    fn range_inclusive_signed(a: &mut [u32], b: &[u32], n: &usize) {
        let half = *n as i32 / 2;
        for i in -half..=half { a[(i + half) as usize] ^= b[(half - i) as usize]; }
    }
    fn range_inclusive_sum(n: &usize) -> u64 {
        let mut sum = 0;
        for i in 1..=*n as u64 { sum += (i * i) >> 3; }
        sum
    }
    fn range_inclusive_folded(b: &[u32], n: &usize) -> u32 {
        (1..=*n).map(|i| b[i] ^ b[i - 1]).sum()
    }
    fn range_inclusive_triangle(a: &mut [u32], b: &[u32]) {
        for i in 0..a.len() / 32 { for j in 0..=i { a[i] += b[j] ^ b[i - j]; } }
    }
    fn range_inclusive_short(a: &mut [u32], b: &[u32], two: &usize, n: &usize) {
        for i in 0..*n { for j in 0..=*two { a[i] += b[i + j]; } }
    }
    fn range_inclusive_bytes(a: &mut [u32], bytes: &[u8]) {
        for &last in &bytes[..32] { for byte in 0..=last { a[usize::from(byte)] += 1; } }
    }
    fn range_inclusive_sieve(bytes: &mut [u8], n: &usize) {
        for prime in 2..=60 { for multiple in (prime * prime..=*n).step_by(prime) { bytes[multiple] = 0; } }
    }
    fn range_reversed(a: &mut [u32], b: &[u32], n: &usize) {
        for i in (0..*n).rev() { a[i + 1] = a[i] + b[i]; }
    }
    fn range_stepped(a: &mut [u32], b: &[u32], n: &usize) {
        for i in (0..*n).step_by(4) { a[i / 4] = b[i] + b[i + 1] + b[i + 2] + b[i + 3]; }
    }
    fn range_stepped_by_unknown(a: &mut [u32], b: &[u32], two: &usize, n: &usize) {
        for i in (0..*n).step_by(*two) { a[i] += b[i]; }
    }
    fn range_stepped_and_reversed(a: &mut [u32], b: &[u32], n: &usize) {
        for i in (0..*n).step_by(2).rev() { a[i] += b[i + 1]; }
    }
    fn range_blocks(a: &mut [u32], b: &[u32], n: &usize) {
        let n = *n;
        for start in (0..n).step_by(64) { for i in start..n.min(start + 64) { a[i] += b[i - start]; } }
    }
}
