//! SHA-512 of 8 MiB.

use sha2::{Digest, Sha512};

fn main() {
    let data = ecosystem::noise(8 << 20);
    ecosystem::time(|| Sha512::digest(&data));
}
