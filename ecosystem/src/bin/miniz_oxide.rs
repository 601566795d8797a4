//! Deflates 1 MiB of text, and inflates it again.

use miniz_oxide::{deflate, inflate};

fn main() {
    let text = ecosystem::text(1 << 20);
    ecosystem::time(|| {
        inflate::decompress_to_vec(&deflate::compress_to_vec(&text, 6)).expect("it was deflated")
    });
}
