//! Checks the trip through the IR against the `; run:` lines of `.clif` files.
//!
//!     cargo run -p loopwright-cranelift --example runtests -- FOLDER
//!
//! Each line that holds on this machine must still hold after `-O0` and after a forced `-O3`. Every run has
//! a process of its own, because a trap or an instruction that the processor lacks ends it.

#![allow(unsafe_code)]

use cranelift_codegen::data_value::DataValue;
use cranelift_reader::parse_run_command;
use loopwright_cranelift::{ClifFile, Level, Options, Program};
use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [folder] => compare(Path::new(folder)),
        [file, level] => print_lines_that_hold(file, level).map(|()| ExitCode::SUCCESS),
        _ => Err("usage: runtests FOLDER".into()),
    }
}

fn compare(folder: &Path) -> Result<ExitCode, Box<dyn Error>> {
    let mut files = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "clif"));
    files.sort();
    let (mut held, mut lost, mut runnable) = (0, 0, 0);
    for file in &files {
        let run = |level| Command::new(std::env::current_exe()?).arg(file).arg(level).output();
        let before = String::from_utf8(run("none")?.stdout)?;
        held += before.lines().count();
        runnable += usize::from(!before.is_empty());
        for level in ["O0", "O3"].into_iter().filter(|_| !before.is_empty()) {
            let output = run(level)?;
            let after = String::from_utf8(output.stdout)?;
            let missing: Vec<_> =
                before.lines().filter(|line| !after.lines().any(|other| other == *line)).collect();
            if let Some(first) = missing.first() {
                let complaint = String::from_utf8_lossy(&output.stderr);
                println!(
                    "{} at {level}: lost {} lines, first {first}\n{complaint}",
                    file.display(),
                    missing.len()
                );
            }
            lost += missing.len();
        }
    }
    println!("{held} lines in {runnable} of {} files hold before the trip; {lost} are lost", files.len());
    Ok(if lost == 0 && held > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_lines_that_hold(path: &str, level: &str) -> Result<(), Box<dyn Error>> {
    let file = ClifFile::parse(&std::fs::read_to_string(path)?)?;
    let mut program = Program::from_clif(&file)?;
    if level != "none" {
        program.optimize(
            &Options::new(if level == "O0" { Level::O0 } else { Level::O3 }).force(true).verify(true),
        )?;
    }
    let jit = std::cell::RefCell::new(program.jit(&[])?);
    for (index, func) in file.functions().iter().enumerate() {
        let name = func.name.to_string();
        for line in file.commands(index).iter().filter(|line| line.contains("run")) {
            let Some(command) = parse_run_command(line, &func.signature)? else { continue };
            let outcome = command.run(|_, args| {
                let args: Vec<_> = args.iter().map(bits).collect();
                // SAFETY: the user asked for these tests to run, and this process does nothing else.
                let results = unsafe { jit.borrow_mut().call(name.trim_start_matches('%'), &args) };
                let typed =
                    results.map_err(|error| error.to_string())?.into_iter().zip(&func.signature.returns);
                Ok(typed
                    .map(|(bits, abi)| DataValue::read_from_slice_le(&bits.to_le_bytes(), abi.value_type))
                    .collect())
            });
            if outcome.is_ok() {
                println!("{name} {line}");
            }
        }
    }
    Ok(())
}

fn bits(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}
