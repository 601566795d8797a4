//! Reads a file of LLVM IR, or a small sample, and writes it back to standard output.
//!
//! `cargo run -p loopwright-llvm --example round_trip -- [FILE.ll]`

use std::io::{BufWriter, Write};

const SAMPLE: &str = "\
define i32 @third(ptr %numbers) {
  %address = getelementptr inbounds [8 x i32], ptr %numbers, i64 0, i64 2
  %number = load i32, ptr %address
  ret i32 %number
}
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let input = std::env::args_os().nth(1).map_or_else(|| Ok(SAMPLE.into()), std::fs::read)?;
    let (module, source) = loopwright_llvm::read(&input)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    loopwright_llvm::write(&module, &source, &mut out)?;
    Ok(out.flush()?)
}
