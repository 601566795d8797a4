//! Compresses 2 MiB of text with LZW, and expands it again.

use weezl::{BitOrder, decode, encode};

fn main() {
    let text = ecosystem::text(2 << 20);
    ecosystem::time(|| {
        let packed = encode::Encoder::new(BitOrder::Msb, 8).encode(&text).expect("any bytes will do");
        decode::Decoder::new(BitOrder::Msb, 8).decode(&packed).expect("it was encoded")
    });
}
