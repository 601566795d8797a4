//! The checksum of 32 MiB.

fn main() {
    let data = ecosystem::noise(32 << 20);
    ecosystem::time(|| adler2::adler32_slice(&data));
}
