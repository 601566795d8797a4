//! Prints a `.lw` file after the pass `simplify`. `cargo xtask prove --coverage` measures this program.

use loopwright_ir::text::parse;
use loopwright_transforms::{Options, optimize};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let text = std::env::args_os().nth(1).map_or(
        Ok("fn @f(%x: i32) -> i32 {\n%y = udiv %x, 8\nret %y\n}".to_owned()),
        std::fs::read_to_string,
    )?;
    let mut module = parse(&text)?;
    optimize(&mut module, &"simplify".parse()?, &Options::default())?;
    println!("{module}");
    Ok(())
}
