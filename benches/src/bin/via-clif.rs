//! Compiles LLVM IR as if it had arrived as CLIF: lowers it, optimizes the CLIF, and writes an object file.

use anyhow::{Result, bail};
use loopwright_cranelift::{Level, Options};

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (input, output, options) = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [input, output, "-O0"] => (input, output, Options::new(Level::O0)),
        [input, output, "-O1"] => (input, output, Options::new(Level::O1)),
        [input, output, "-O2"] => (input, output, Options::new(Level::O2)),
        [input, output, "-O3"] => (input, output, Options::new(Level::O3)),
        [input, output, "--passes", list] => (input, output, Options::with_pipeline(list.parse()?)),
        _ => bail!("usage: via-clif INPUT.ll OUTPUT.o|OUTPUT.clif (-O0|-O1|-O2|-O3|--passes LIST)"),
    };
    let mut program = loopwright_benches::as_clif(&std::fs::read_to_string(input)?)?;
    program.optimize(&options)?;
    let bytes = if output.ends_with(".clif") {
        program.functions_mut().map(|(_, func)| format!("{func}\n")).collect::<String>().into_bytes()
    } else {
        program.object()?
    };
    Ok(std::fs::write(output, bytes)?)
}
