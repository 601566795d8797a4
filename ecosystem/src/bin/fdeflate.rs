//! Compresses 4 MiB of text, and expands it again.

fn main() {
    let text = ecosystem::text(4 << 20);
    ecosystem::time(|| {
        fdeflate::decompress_to_vec(&fdeflate::compress_to_vec(&text)).expect("it was compressed")
    });
}
