//! Single loops with checked indices.

#[derive(Clone)]
#[repr(C)]
pub struct Tape {
    pub cells: [u32; crate::LENGTH],
    pub cursor: usize,
}

crate::loops! {
    fn index_add(a: &mut [u32], b: &[u32], n: &usize) {
        for i in 0..*n { a[i] += b[i]; }
    }
    fn index_own_length(a: &mut [u32], b: &[u32]) {
        for i in 0..a.len() { a[i] = b[i]; }
    }
    fn index_dot(x: &[f32], y: &[f32], n: &usize) -> u32 {
        let mut sum = 0.0f32;
        for i in 0..*n { sum += x[i] * y[i]; }
        sum.to_bits()
    }
    fn index_dot_ints(a: &[u32], b: &[u32], n: &usize) -> u32 {
        let mut sum = 0;
        for i in 0..*n { sum += a[i] * b[i]; }
        sum
    }
    fn index_quantized(a: &mut [u32], b: &[u32], at: &[usize], n: &usize) {
        for i in 0..*n {
            let value = b[at[i] % 4096] as i32 - 500;
            let scaled = ((value.abs() + a[i] as i32) * 77) >> 9;
            a[i] = if value != value.abs() { -scaled } else { scaled } as u32;
        }
    }
    fn index_stencil(x: &mut [f32], y: &[f32], n: &usize) {
        for i in 1..*n { x[i] = y[i - 1] + y[i] + y[i + 1]; }
    }
    fn index_prefix(a: &mut [u32], n: &usize) {
        for i in 1..*n { a[i] = a[i].wrapping_add(a[i - 1]); }
    }
    fn index_reverse(a: &mut [u32], n: &usize) {
        let n = *n;
        for i in 0..n / 2 { a.swap(i, n - 1 - i); }
    }
    fn index_two_ends(a: &mut [u32], n: &usize) {
        let (mut i, mut j) = (0, *n);
        while i < j { a.swap(i, j); i += 1; j -= 1; }
    }
    fn index_gather(a: &mut [u32], b: &[u32], at: &[usize], n: &usize) {
        for i in 0..*n { a[i] = b[at[i]]; }
    }
    fn index_histogram(a: &mut [u32], bytes: &[u8], n: &usize) {
        for i in 0..*n { a[usize::from(bytes[i])] += 1; }
    }
    fn index_halved(a: &mut [u32], b: &[u32], n: &usize) {
        for i in 0..*n { a[i] += b[i / 2]; }
    }
    fn index_wrapped(a: &mut [u32], b: &[u32], n: &usize) {
        let n = *n;
        for i in 0..n { a[i] = b[i] + b[(i + 1) % n]; }
    }
    fn index_packed(a: &mut [u32], b: &[u32], n: &usize) -> usize {
        let mut count = 0;
        for i in 0..*n { if b[i] > 100 { a[count] = b[i]; count += 1; } }
        count
    }
    fn index_conditional(a: &mut [u32], b: &[u32], n: &usize) {
        for i in 0..*n { if b[i] > 900 { a[i] += 1; } }
    }
    fn index_clamped(x: &mut [f32], y: &[f32]) {
        let last = x.len() - 1;
        for i in 0..x.len() { x[i] = y[i.saturating_sub(1)] + y[i] + y[(i + 1).min(last)]; }
    }
    fn index_clamped_signed(a: &mut [u32], b: &[u32], two: &usize) {
        let (length, shift) = (a.len() as i32, *two as i32);
        for i in 0..length { a[i as usize] += b[(i - shift).clamp(0, length - 1) as usize]; }
    }
    fn index_cursor(tape: &mut Tape, n: &usize) {
        for _ in 0..*n / 4 { tape.cells[tape.cursor] *= 5; tape.cursor += 1; }
    }
    fn search_linear(sorted: &[u32], n: &usize) -> usize {
        let mut i = 0;
        while i < *n && sorted[i] != 1000 { i += 1; }
        i
    }
    fn search_binary(sorted: &[u32], b: &[u32]) -> usize {
        let find = |key: u32| {
            let (mut low, mut high) = (0, sorted.len());
            while low < high {
                let middle = low + (high - low) / 2;
                if sorted[middle] < key { low = middle + 1 } else { high = middle }
            }
            low
        };
        b[..256].iter().map(|&key| find(key)).sum()
    }
    fn search_substring(bytes: &[u8], two: &usize) -> usize {
        let (needle, mut found) = (&bytes[100..100 + 2 * *two], 0);
        for i in 0..=bytes.len() - needle.len() {
            let mut j = 0;
            while j < needle.len() && bytes[i + j] == needle[j] { j += 1; }
            found += usize::from(j == needle.len());
        }
        found
    }
    fn sort_by_insertion(a: &mut [u32], n: &usize) {
        for i in 1..*n / 16 {
            let mut j = i;
            while j > 0 && a[j - 1] > a[j] { a.swap(j - 1, j); j -= 1; }
        }
    }
    fn sort_partition(a: &mut [u32], n: &usize) -> usize {
        let (pivot, mut less) = (a[*n], 0);
        for i in 0..*n { if a[i] < pivot { a.swap(i, less); less += 1; } }
        less
    }
    fn sort_merge(a: &mut [u32], sorted: &[u32]) {
        let ((left, right), (mut i, mut j)) = ((&sorted[..1500], &sorted[500..2000]), (0, 0));
        while i < left.len() && j < right.len() {
            if left[i] <= right[j] { a[i + j] = left[i]; i += 1; } else { a[i + j] = right[j]; j += 1; }
        }
    }
}
