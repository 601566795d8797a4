//! `loopwright run`.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use loopwright_interp::{Datum, Libc, Machine, Memory, Settings, Stop};
use loopwright_ir::text::parse_bits;
use loopwright_ir::{Function, Inst, Type};

use crate::args::Run;
use crate::document::Document;
use crate::failure::{Failure, Result};
use crate::output;
use crate::source::{Format, Source};

pub enum Arguments {
    /// The bits of each parameter.
    Values(Vec<u128>),
    /// The words behind C's `argc` and `argv`.
    CommandLine(Vec<String>),
}

enum Ending {
    Returned(Vec<Datum>),
    Exited(i32),
}

pub fn run(args: &Run) -> Result<ExitCode> {
    args.optimization.start_threads()?;
    let source = Source::read(&args.input)?;
    let mut document = Document::parse(&source)?;
    let entry = document.function(&args.entry)?;
    let is_c_main = source.format == Format::Ll && entry.name() == "main";
    let arguments = parse_arguments(entry, is_c_main, &source.name, &args.arguments)?;

    // The inliner drops an internal function that nothing is seen to use.
    let symbol = entry.symbol();
    document.module.globals[symbol].hidden_uses = true;
    let options = match args.jit {
        #[cfg(feature = "cranelift")]
        true => crate::native::options(&args.optimization, &source)?,
        _ => args.optimization.options(source.format.backend()),
    };
    args.optimization.apply(&mut document, options)?;

    #[cfg(feature = "cranelift")]
    if !args.jit {
        document.make_runnable();
    }
    let entry = document.function(&args.entry)?;
    let ending = match args.jit {
        false => interpret(&document, entry, arguments)?,
        #[cfg(feature = "cranelift")]
        true => Ending::Returned(
            crate::native::call(&document, entry, arguments)?.into_iter().map(Datum::new).collect(),
        ),
        #[cfg(not(feature = "cranelift"))]
        true => return Err(Failure::needs_cranelift("--jit")),
    };
    let status = match ending {
        Ending::Exited(status) => status as u8,
        Ending::Returned(results) if is_c_main => {
            results.first().and_then(|status| status.bits()).unwrap_or(0) as u8
        }
        Ending::Returned(results) => {
            let mut typed = results.iter().zip(entry.returns());
            output::to_stdout(|out| {
                typed.try_for_each(|(result, &ty)| writeln!(out, "{}", result.display(ty)))
            })?;
            0
        }
    };
    Ok(ExitCode::from(status))
}

fn parse_arguments(entry: &Function, is_c_main: bool, program: &str, words: &[String]) -> Result<Arguments> {
    let types: Vec<Type> = entry.params(entry.entry()).iter().map(|&param| entry.ty(param)).collect();
    if is_c_main && types == [Type::I32, Type::Ptr] {
        return Ok(Arguments::CommandLine([&[program.to_owned()], words].concat()));
    }
    if types.len() != words.len() {
        let types: Vec<String> = types.iter().map(Type::to_string).collect();
        let (name, types, given) = (entry.name(), types.join(", "), words.len());
        return Err(Failure::usage(format_args!(
            "@{name} takes ({types}), but the arguments after `--` number {given}"
        )));
    }
    let parse = |(word, ty): (&String, Type)| {
        parse_bits(word, ty)
            .ok_or_else(|| Failure::usage(format_args!("`{word}` is not a value of type {ty}")))
    };
    words.iter().zip(types).map(parse).collect::<Result<_>>().map(Arguments::Values)
}

fn interpret(document: &Document<'_>, entry: &Function, arguments: Arguments) -> Result<Ending> {
    let source = document.source;
    let unlocated = |stop| Failure::new(format_args!("{}: {stop}", source.name));
    let mut libc = Libc::new(io::stdout().lock(), io::stderr());
    let mut machine = Machine::new(&document.module, Settings::default(), &mut libc).map_err(unlocated)?;
    let arguments = match arguments {
        Arguments::Values(bits) => bits.into_iter().map(Datum::new).collect(),
        Arguments::CommandLine(words) => {
            vec![
                Datum::new(words.len() as u128),
                store_argv(machine.memory_mut(), &words).map_err(unlocated)?,
            ]
        }
    };
    match machine.call(entry, &arguments, &mut libc, &mut ()) {
        Ok(results) => Ok(Ending::Returned(results)),
        Err(Stop::Exit(status)) => Ok(Ending::Exited(status)),
        Err(Stop::Output(ErrorKind::BrokenPipe)) => Ok(Ending::Exited(0)),
        Err(stop) => {
            Err(match machine.position().map(|(func, inst)| (func.name(), nearest_offset(func, inst))) {
                Some((name, 0)) => Failure::new(format_args!("{}: {stop}, in @{name}", source.name)),
                Some((name, offset)) => source.error(offset as usize, format_args!("{stop}, in @{name}")),
                None => unlocated(stop),
            })
        }
    }
}

/// Where `inst` stands in the input. One that a pass has made takes the place of the next that has one.
fn nearest_offset(func: &Function, inst: Inst) -> u32 {
    let following = std::iter::successors(Some(inst), |&inst| func.next_inst(inst));
    let all = func.blocks().flat_map(|block| func.insts(block));
    following.chain(all).map(|inst| func.notes(inst).offset).find(|&offset| offset > 0).unwrap_or(0)
}

fn store_argv(memory: &mut Memory, words: &[String]) -> std::result::Result<Datum, Stop> {
    let size = memory.pointer_size();
    let bytes = (words.len() as u64 + 1) * u64::from(size);
    let argv = memory.allocate(bytes, size.into())?;
    memory.fill(argv, Datum::new(0), bytes)?;
    for (offset, word) in (0..).step_by(size as usize).zip(words) {
        let text = memory.allocate(word.len() as u64 + 1, 1)?;
        memory.write(text, &[word.as_bytes(), &[0]].concat())?;
        memory.store(memory.offset(argv, offset), size, text)?;
    }
    Ok(argv)
}
