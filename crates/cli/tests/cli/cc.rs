//! `loopwright cc`, beside clang itself.

use std::fs;

use crate::{Folder, assert_has, lacks};

const COLUMNS: &str = include_str!("columns.c");

fn folder() -> Option<Folder> {
    (!lacks("clang-22")).then(|| Folder::new().with("columns.c", COLUMNS))
}

#[test]
fn each_form_of_the_command_optimizes_and_adds_its_remarks() {
    let Some(folder) = folder() else { return };
    let folder = folder.with("a b/columns.c", "int other;").with("flags", "-O3 -g 'a b/columns.c' columns.c");
    for (at, command) in [
        "cc @flags",
        "cc -O3 -save-temps columns.c",
        "c++ -O3 -g -x c++ - < columns.c",
        "clang-22 -O3 -g -flto=thin -c columns.c",
    ]
    .into_iter()
    .enumerate()
    {
        folder.shell(&format!("LOOPWRIGHT_FLAGS='--strict --remarks remarks' loopwright {command}"));
        assert_eq!(folder.read("remarks").matches("changed the order of").count(), at + 1, "{command}");
        assert_eq!(folder.shell("./a.out").out, "300\n");
    }
}

#[test]
fn outputs_and_diagnostics_are_those_of_clang() {
    let Some(folder) = folder() else { return };
    let folder =
        folder.with("bad.c", "int f(void) { return x; }").with("asm.c", r#"void f(void) { asm("?"); }"#);
    let folder = folder.with("lone.c", "int g(void); int main(void) { return g(); }");
    for flags in [
        "-O3 -Wextra -MD -MP -MJ entry -g -gsplit-dwarf -c ../columns.c -lm",
        "-O3 -Wextra -Werror -c ../columns.c",
        "-O3 --coverage -save-temps ../columns.c",
        "-O3 -S -fstack-usage ../bad.c ../columns.c",
        "-O2 -c ../asm.c",
        "-O3 -Wextra -Wframe-larger-than=1 -c ../columns.c",
        "-O2 ../bad.c ../columns.c",
        "-O2 -fno-such-flag ../columns.c",
        "-O2 -E -dM -x c /dev/null",
    ] {
        let [plain, ours] = ["clang-22", "loopwright cc"].map(|cc| {
            folder.shell(&format!(
                "rm -rf out; mkdir out; cd out; touch bad.s; {cc} {flags} || echo $?; ls; cat *.d || :"
            ))
        });
        assert_eq!((plain.out, plain.err), (ours.out, ours.err), "{flags}");
    }
    assert_eq!(folder.shell("echo __clang__ | loopwright -E -P -").out, "1\n");
    assert_has(&folder.shell("! loopwright cc -O2 lone.c").err, &["linker command failed with exit code 1"]);
}

#[test]
fn objects_are_reproducible_and_no_temporary_file_stays() {
    let Some(folder) = folder() else { return };
    folder.shell(
        "for t in t1 t2; do mkdir $t; TMPDIR=$PWD/$t loopwright cc -O3 -g columns.c -o $t.out; rmdir $t; done
         cmp t1.out t2.out",
    );
}

#[test]
fn a_module_without_a_gain_gets_the_code_of_clang() {
    let Some(folder) = folder() else { return };
    let compile = |cc: &str| folder.shell(&format!("{cc} -O3 -g -c columns.c; cksum columns.o")).out;
    assert_ne!(compile("loopwright cc"), compile("clang-22"));
    assert_eq!(compile("LOOPWRIGHT_FLAGS='--skip-function column_sums' loopwright cc"), compile("clang-22"));
}

#[test]
fn a_failure_of_ours_is_one_warning_with_a_reproducer() {
    let Some(folder) = folder() else { return };
    let build = |strict| {
        format!(
            "env TMPDIR=. LOOPWRIGHT_FLAGS='--passes harden<handler=main> {strict}' loopwright cc -O2 columns.c"
        )
    };
    let told = folder.shell(&format!("{}; ./a.out", build("")));
    assert_eq!((told.out.as_str(), told.err.matches("warning").count()), ("300\n", 1), "{}", told.err);
    let reproduction = told.err.split_once("to reproduce: ").unwrap().1.trim();
    assert_has(&folder.shell(&format!("! {reproduction}")).err, &["the handler `main`"]);
    assert_has(
        &folder.shell(&format!("! {}", build("--strict"))).err,
        &["error: loopwright failed on columns.c"],
    );
    assert_has(
        &folder.shell("! LOOPWRIGHT_FLAGS=--typo loopwright cc -O2 columns.c").err,
        &["LOOPWRIGHT_FLAGS"],
    );
}

#[test]
fn a_signal_reaches_the_compiler_and_leaves_no_temporary_file() {
    let slow = "#!/bin/sh\nkill -TERM $PPID; exec sleep 30";
    let folder = Folder::new().with("clang", slow);
    let told = folder.shell("chmod +x clang; mkdir t; TMPDIR=t loopwright ./clang a.c || echo $?");
    assert_eq!((told.out.as_str(), fs::read_dir(folder.path("t")).unwrap().count()), ("143\n", 0));
}

#[test]
fn an_unfit_compiler_is_named_with_what_to_install() {
    let folder = Folder::new().with("clang", "#!/bin/sh\necho clang version 14.0.6");
    let told = folder.shell("chmod +x clang; ! LOOPWRIGHT_LLVM=$PWD loopwright cc -O2 a.c");
    assert_has(&told.err, &["is version 14", "apt install clang-22"]);
    let told = folder.shell("LOOPWRIGHT_FLAGS= loopwright ./clang -O2 a.c");
    assert_has(&(told.err + &told.out), &["warning: ./clang is not clang 22", "clang version 14"]);
}
