//! Calls between `loopwright compile` and clang, in both directions, over generated signatures.
//!
//! One file of callers and one of callees are generated. Each is compiled by both compilers, and each mix
//! must print what clang's two objects print.

use anyhow::ensure;
use std::fmt::Write;
use std::path::Path;
use xshell::{Shell, cmd};

const SIGNATURES: u64 = 150;
const MAX_PARAMS: usize = 14;

/// A type of C, and the paths of the numbers in it.
type CType = (&'static str, &'static [&'static str]);

const DEFINITIONS: &str = "int printf(const char *, ...);
typedef struct { long a, b; } two_ints;
typedef struct { double a, b; } two_doubles;
typedef struct { int a; double b; } mixed;
typedef struct { char a, b, c; } three_bytes;
typedef struct { long a, b, c; } large;
typedef struct { int a[5]; } odd;
typedef struct { __int128 a; long b; } aligned;
";

/// Those that a variadic function can take as they are come first.
const TYPES: &[CType] = &[
    ("long", &[""]),
    ("int", &[""]),
    ("double", &[""]),
    ("two_ints", &[".a", ".b"]),
    ("two_doubles", &[".a", ".b"]),
    ("mixed", &[".a", ".b"]),
    ("large", &[".a", ".b", ".c"]),
    ("odd", &[".a[0]", ".a[4]"]),
    ("aligned", &[".a", ".b"]),
    ("__int128", &[""]),
    ("three_bytes", &[".a", ".b", ".c"]),
    ("float", &[""]),
    ("signed char", &[""]),
    ("unsigned char", &[""]),
    ("short", &[""]),
    ("unsigned short", &[""]),
    ("_Bool", &[""]),
    ("_BitInt(5)", &[""]),
    ("_BitInt(24)", &[""]),
    ("unsigned _BitInt(40)", &[""]),
];
const VARIADIC_TYPES: usize = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    Windows,
    /// Only clang can compile the callee.
    Variadic,
}

#[derive(Default)]
struct Sources {
    callers: String,
    callees: String,
    variadic: String,
}

/// Adds the function `index`, which prints its arguments, and a direct and an indirect call that print its result.
fn generate(sources: &mut Sources, seed: u64, index: u64) -> std::fmt::Result {
    let mut bytes =
        loopwright_testgen::bytes_from_seed(seed.wrapping_mul(SIGNATURES).wrapping_add(index)).into_iter();
    let mut below = |bound: usize| usize::from(bytes.next().unwrap_or(0)) % bound;
    let kind = [Kind::Plain, Kind::Plain, Kind::Plain, Kind::Variadic, Kind::Windows][below(5)];
    let count = 1 + below(MAX_PARAMS);
    // Many `long`s bring the other types to the last register.
    let mut pick = |choices: usize| match TYPES[if below(3) == 0 { 0 } else { below(choices) }] {
        ("__int128", _) if kind == Kind::Windows => TYPES[0],
        other => other,
    };
    let result = pick(TYPES.len());
    let params: Vec<CType> =
        (0..count).map(|_| pick(if kind == Kind::Variadic { VARIADIC_TYPES } else { TYPES.len() })).collect();
    let mut define = |name: &str, (ty, paths): CType| {
        // Being volatile, the numbers are not folded, and have stray bits in their registers.
        let set = |path| {
            format!(
                "{{ volatile long n = {}; {name}{path} = n; }} ",
                below(256) as i64 * 0x0101_0101 - (1 << 31)
            )
        };
        format!("{ty} {name}; {}", paths.iter().map(set).collect::<String>())
    };
    let print = |name: &str, (_, paths): CType| -> String {
        paths.iter().map(|path| format!("printf(\" %ld\", (long){name}{path}); ")).collect()
    };

    let names: Vec<String> = (0..count).map(|at| format!("p{at}")).collect();
    let named = || names.iter().zip(params.iter().copied());
    let fixed = if kind == Kind::Variadic { 1 } else { count };
    let mut list: Vec<String> = named().take(fixed).map(|(name, (ty, _))| format!("{ty} {name}")).collect();
    list.extend((kind == Kind::Variadic).then(|| "...".to_owned()));
    let convention = if kind == Kind::Windows { "__attribute__((ms_abi)) " } else { "" };
    let header = format!("{convention}{} f{index}({})", result.0, list.join(", "));

    let callee = if kind == Kind::Variadic { &mut sources.variadic } else { &mut sources.callees };
    writeln!(callee, "{header} {{")?;
    if kind == Kind::Variadic {
        writeln!(callee, "  __builtin_va_list rest; __builtin_va_start(rest, p0);")?;
        for (name, (ty, _)) in named().skip(1) {
            writeln!(callee, "  {ty} {name} = __builtin_va_arg(rest, {ty});")?;
        }
    }
    named().try_for_each(|(name, ty)| writeln!(callee, "  {}", print(name, ty)))?;
    writeln!(callee, "  {}return r;\n}}", define("r", result))?;

    let caller = &mut sources.callers;
    writeln!(
        caller,
        "{{ {header};\n  __typeof__(f{index}) *volatile pointer = f{index}; printf(\"\\nf{index}\");"
    )?;
    named().try_for_each(|(name, ty)| writeln!(caller, "  {}", define(name, ty)))?;
    for target in [&format!("f{index}"), "pointer"] {
        writeln!(caller, "  {{ {} r = {target}({}); {}}}", result.0, names.join(", "), print("r", result))?;
    }
    writeln!(caller, "}}")
}

/// Checks the signatures of `seed`. Its files stay in `directory` only if it fails.
pub fn check(clang: &str, loopwright: &Path, seed: u64, directory: &Path) -> anyhow::Result<()> {
    let (shell, mut sources) = (Shell::new()?, Sources::default());
    shell.change_dir(shell.create_dir(directory)?);
    (0..SIGNATURES).try_for_each(|index| generate(&mut sources, seed, index))?;
    let main = format!("int main(void) {{\n{}}}\n", sources.callers);
    for (name, text) in [("callers", main), ("callees", sources.callees), ("variadic", sources.variadic)] {
        shell.write_file(format!("{name}.c"), [DEFINITIONS, &text].concat())?;
        // Only optimized code relies on the other side to extend narrow integers.
        cmd!(shell, "{clang} -w -O1 -c {name}.c -o {name}.clang.o").quiet().run()?;
    }
    let output_of = |callers: &str, callees: &str| {
        cmd!(shell, "{clang} callers.{callers}.o callees.{callees}.o variadic.clang.o -o program")
            .quiet()
            .run()?;
        cmd!(shell, "timeout 30 ./program").read()
    };
    let expected = output_of("clang", "clang")?;
    for name in ["callers", "callees"] {
        cmd!(shell, "{clang} {name}.c -o {name}.ll").args(crate::conformance::FRONT_END).quiet().run()?;
    }
    for level in ["-O0", "-O2"] {
        for name in ["callers", "callees"] {
            cmd!(shell, "{loopwright} compile {name}.ll {level} -o {name}.ours.o").quiet().run()?;
        }
        for (callers, callees) in [("ours", "clang"), ("clang", "ours")] {
            let actual = output_of(callers, callees)?;
            let wrong = actual.lines().zip(expected.lines()).find(|(actual, expected)| actual != expected);
            ensure!(actual == expected, "at {level}, {callers} calling {callees}: {wrong:?}");
        }
    }
    Ok(shell.remove_path(directory)?)
}
