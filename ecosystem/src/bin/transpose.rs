//! Transposes 1000 by 1500 bytes into another array, and then back in place.

fn main() {
    let bytes = ecosystem::noise(1000 * 1500);
    ecosystem::time(|| {
        let mut turned = vec![0; bytes.len()];
        transpose::transpose(&bytes, &mut turned, 1000, 1500);
        transpose::transpose_inplace(&mut turned, &mut [0; 1500], 1500, 1000);
        turned
    });
}
