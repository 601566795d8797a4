//! Scales a grey picture of 1024 by 1024 pixels to 700 by 700, with a Lanczos filter.

use resize::px::Gray;
use resize::{Pixel, Type};

fn main() {
    let pixels: Vec<Gray<u8>> = ecosystem::noise(1 << 20).into_iter().map(Gray::new).collect();
    ecosystem::time(|| {
        let mut scaled = vec![Gray::new(0); 700 * 700];
        let mut resizer =
            resize::new(1024, 1024, 700, 700, Pixel::Gray8, Type::Lanczos3).expect("no size is 0");
        resizer.resize(&pixels, &mut scaled).expect("the sizes agree");
        scaled
    });
}
