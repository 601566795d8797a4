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

#[cfg(feature = "cranelift")]
const SLOTS: &str = "function %add(i64, i64) {
block0(v0: i64, v1: i64):
    v2 = load.i64 notrap v0
    v3 = iadd v2, v1
    store notrap v3, v0
    return
}
function %main(i64) -> i64 {
    ss0 = explicit_slot 8
    ss1 = explicit_slot 16, align = 16
    fn0 = %add(i64, i64)
block0(v0: i64):
    v1 = stack_addr.i64 ss0
    v2 = stack_addr.i64 ss1+8
    v3 = iconst.i64 1
    store notrap v0, v1
    store notrap v3, v2
    jump block1(v2)
block1(v4: i64):
    v5 = load.i64 notrap v1
    v6 = select_spectre_guard v5, v4, v1
    call fn0(v6, v5)
    v7 = isub v5, v3
    store notrap v7, v1
    brif v7, block1(v4), block2
block2:
    v8 = load.i64 notrap v2
    return v8
}
";

#[cfg(feature = "cranelift")]
#[test]
fn stack_slots_calls_and_guards_of_cranelift_are_interpreted() {
    let folder = Folder::new().with("slots.clif", SLOTS);
    folder.succeed("opt slots.clif -O3 -o again.clif");
    for flags in ["slots.clif -O0", "slots.clif -O3", "slots.clif --jit", "again.clif"] {
        assert_eq!(folder.succeed(&format!("run {flags} -- 4")).out, "11\n");
    }
}

#[cfg(feature = "cranelift")]
#[test]
fn what_cannot_be_run_of_cranelift_is_located() {
    let folder = Folder::new()
        .with("opaque.clif", SLOTS.replace("iadd v2", "umulhi v2"))
        .with("beyond.clif", SLOTS.replace("load.i64 notrap v2", "load.i64 notrap v2+4"))
        .with("import.clif", SLOTS.replace("= %add", "= %absent"));
    folder.fail("run opaque.clif -- 4", 1, &["cannot run", "opaque.clif:4:5"]);
    folder.fail("run beyond.clif -- 4", 1, &["out of bounds", "beyond.clif:27:5"]);
    folder.fail("run import.clif -- 4", 1, &["@absent, which has no body", "import.clif:22:5"]);
    folder.fail("run import.clif --jit -- 4", 1, &["@absent is not defined", "import.clif:11:11"]);
}
