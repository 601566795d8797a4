//! Multiplies and divides numbers of 200,000 bits, and prints the result.

use num_bigint::BigUint;

fn main() {
    let bytes = ecosystem::noise(75_000);
    let [a, b, c] = [0, 1, 2].map(|part| BigUint::from_bytes_le(&bytes[25_000 * part..][..25_000]));
    ecosystem::time(|| (&a * &b / &c).to_string());
}
