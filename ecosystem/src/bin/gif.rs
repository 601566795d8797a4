//! Reduces a noisy gradient of 256 by 256 pixels to a palette, and encodes it.

fn main() {
    let noise = ecosystem::noise(3 << 16);
    let pixels: Vec<u8> =
        noise.iter().enumerate().map(|(at, byte)| (at % 768 / 4) as u8 + byte / 8).collect();
    ecosystem::time(|| {
        let mut encoder = gif::Encoder::new(Vec::new(), 256, 256, &[]).expect("a vector takes any bytes");
        encoder.write_frame(&gif::Frame::from_rgb_speed(256, 256, &pixels, 5)).expect("the sizes agree");
        encoder.into_inner().expect("a vector takes any bytes")
    });
}
