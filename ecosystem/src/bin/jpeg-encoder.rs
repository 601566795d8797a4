//! Encodes a noisy gradient of 1024 by 1024 pixels.

use jpeg_encoder::{ColorType, Encoder};

fn main() {
    let noise = ecosystem::noise(3 << 20);
    let pixels: Vec<u8> =
        noise.iter().enumerate().map(|(at, byte)| (at % 3072 / 16) as u8 + byte / 16).collect();
    ecosystem::time(|| {
        let mut file = Vec::new();
        Encoder::new(&mut file, 85).encode(&pixels, 1024, 1024, ColorType::Rgb).expect("the sizes agree");
        file
    });
}
