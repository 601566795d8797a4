//! A stencil over an image, with a bounds check on each of its five accesses.

#[inline(never)]
fn smooth(out: &mut [u32], image: &[u32], width: usize, height: usize) {
    for y in 1..height - 1 {
        for x in 1..width - 1 {
            let at = y * width + x;
            out[at] = (image[at - width] + image[at - 1] + image[at + 1] + image[at + width]) / 4;
        }
    }
}

fn main() {
    let (width, height) = std::hint::black_box((640, 480));
    let image: Vec<u32> = (0..width * height).map(|at| (at * at % 251) as u32).collect();
    let mut out = vec![0; image.len()];
    smooth(&mut out, &image, width, height);
    println!("{}", out.iter().sum::<u32>());
}
