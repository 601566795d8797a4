//! `run` and `compile`.

use crate::Folder;

const ENGINES: &[&str] = if cfg!(feature = "cranelift") { &["", " --jit"] } else { &[""] };

const ECHO: &str = "declare i32 @puts(ptr)
define i32 @main(i32 %argc, ptr %argv) {
  %at = getelementptr ptr, ptr %argv, i64 1
  %word = load ptr, ptr %at
  call i32 @puts(ptr %word)
  ret i32 %argc
}";

#[test]
fn prints_the_results() {
    let folder = Folder::new().with("private.ll", crate::SUM.replace("define", "define internal"));
    for engine in ENGINES {
        assert_eq!(folder.succeed(&format!("run sum.ll -O0 --entry sum{engine} -- 4")).out, "12\n");
        assert_eq!(folder.succeed(&format!("run private.ll -O3 --entry sum{engine} -- -4")).out, "0\n");
    }
}

#[test]
fn main_gets_a_command_line_and_gives_the_status() {
    let folder = Folder::new().with("echo.ll", ECHO);
    for engine in ENGINES {
        let outcome = folder.attempt(&format!("run echo.ll{engine} -- hello world"));
        assert_eq!((outcome.status, outcome.out.as_str()), (3, "hello\n"));
    }
}

#[test]
fn arguments_must_fit() {
    let folder = Folder::new();
    folder.fail("run sum.ll", 2, &["no function `main`"]);
    folder.fail("run sum.ll --entry sum", 2, &["@sum takes (i32)"]);
    folder.fail("run sum.ll --entry sum -- 1.5", 2, &["`1.5` is not a value of type i32"]);
}

#[test]
fn undefined_behaviour_is_located() {
    let folder =
        Folder::new().with("div.lw", "fn @main(%n: i8) -> i8 {\n    %q = udiv 1, %n\n    ret %q\n}\n");
    folder.fail("run div.lw -O0 -- 0", 1, &["undefined behaviour", "div.lw:2:5"]);
}

#[cfg(feature = "cranelift")]
#[test]
fn cranelift_files_are_optimized_run_and_compiled() {
    let twice = "function %twice(i32) -> i32 {\nblock0(v0: i32):\n    v1 = iadd v0, v0\n    return v1\n}\n";
    let folder = Folder::new().with("twice.clif", twice).with("bad.clif", twice.replace("iadd", "plus"));
    folder.succeed("opt twice.clif --passes harden -o out.clif");
    assert_eq!(folder.succeed("run out.clif --entry twice --jit -- 21").out, "42\n");
    folder.fail("opt bad.clif", 1, &["bad.clif:3:", "v1 = plus"]);
    for (input, symbol) in [("twice.clif", "twice"), ("sum.ll", "sum")] {
        folder.succeed(&format!("compile {input} -o out.o"));
        let object = std::fs::read(folder.path("out.o")).unwrap();
        assert!(object.windows(symbol.len()).any(|bytes| bytes == symbol.as_bytes()));
    }
}
