//! `cargo loopwright`, on a workspace of a program and a library.

use crate::{Folder, assert_has, lacks};

const LIBRARY: &str = "
#[inline(never)]
pub fn column_sums(n: usize, to: &mut [f64], from: &[f64]) {
    for j in 0..n {
        for i in 0..n {
            to[j] += from[i * n + j];
        }
    }
}

/// ```
/// assert_eq!(grid::column(3), 3);
/// ```
#[unsafe(no_mangle)]
pub extern \"C\" fn column(n: usize) -> i32 {
    let mut sums = vec![0.0; n];
    column_sums(n, &mut sums, &vec![1.0; n * n]);
    sums[n - 1] as i32
}

#[test]
#[should_panic(expected = \"the len is 3 but the index is 3\")]
fn a_short_input_panics() {
    column_sums(2, &mut [0.0; 2], &[1.0; 3]);
}
";

const PROGRAM: &str = r#"
fn row_maxima(n: usize, to: &mut [u32], from: &[u32]) {
    for j in 0..n {
        for i in 0..n {
            to[j] = to[j].max(from[i * n + j]);
        }
    }
}

fn main() {
    let (n, mut maxima) = (std::hint::black_box(40), vec![0; 40]);
    row_maxima(n, &mut maxima, &(0..1600).collect::<Vec<_>>());
    println!("{} {} {}", grid::column(n), maxima[1], cfg!(flagged));
}
"#;

const PRINTED: &str = "40 1561 false\n";

fn workspace(crate_types: &str) -> Option<Folder> {
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    (!lacks("llc-22")).then(|| {
        Folder::new()
            .with("Cargo.toml", package("app") + "[dependencies]\ngrid.path = 'the grid'\n[workspace]\n")
            .with("build.rs", r#"fn main() { println!("cargo::rustc-check-cfg=cfg(flagged)\ncargo::rerun-if-changed=build.rs"); }"#)
            .with("src/main.rs", PROGRAM)
            .with("the grid/Cargo.toml", package("grid") + &format!("[lib]\ncrate-type = [{crate_types}]\n"))
            .with("the grid/src/lib.rs", LIBRARY)
    })
}

#[test]
fn a_rebuild_optimizes_what_changed_and_the_plain_build_is_not_disturbed() {
    let Some(folder) = workspace("'lib'") else { return };
    folder.shell("cargo build --release --target-dir shared");
    let run = "cargo loopwright run --release --target-dir shared";
    let first = folder.shell(run);
    assert_eq!(first.out, PRINTED);
    assert_has(&first.err, &["loops in 2 crates; to see them, run `cargo loopwright explain`"]);
    assert!(!folder.shell(run).err.contains("Compiling"));
    assert!(!folder.shell("cargo build --release --target-dir shared").err.contains("Compiling"));
    assert_has(&folder.shell(&format!("echo >> src/main.rs; {run}")).err, &["in 1 crate;"]);

    // Other flags make other code.
    folder
        .shell(&format!("cd src; LOOPWRIGHT_FLAGS='--remarks remarks --skip-crate app' {run}/../../shared"));
    assert!(
        folder.read("src/remarks").contains("column_sums") && !folder.read("src/remarks").contains("3app")
    );
}

#[test]
fn explain_covers_the_workspace_even_when_nothing_is_rebuilt() {
    let Some(folder) = workspace("'lib'") else { return };
    let first = folder.shell("cargo loopwright explain").out;
    assert_has(
        &first,
        &["the grid/src/lib.rs:4:5", "src/main.rs:4:9", "both checks leave the loop", "`app::row_maxima`"],
    );
    assert!(!first.contains("library/core"), "{first}");
    let again = folder.shell("cargo loopwright explain -p app column_sums");
    assert!(
        !again.err.contains("Compiling") && !again.out.contains("row_maxima"),
        "{}{}",
        again.err,
        again.out
    );
    assert_has(&again.out, &["`grid::column_sums`", "2 loops: "]);
    folder.shell("cargo loopwright explain --report page");
    assert_has(&folder.read("page"), &["app::row_maxima", "grid::column_sums"]);
    let broken = folder.shell("echo '?' >> src/main.rs; cargo loopwright explain || echo $?");
    assert_has(&(broken.out + &broken.err), &["101\n", "expected item"]);
}

#[test]
fn a_function_that_is_left_out_is_not_optimized_inside_its_caller() {
    let Some(folder) = workspace("'lib'") else { return };
    let told = folder.shell("LOOPWRIGHT_FLAGS='--strict --skip-function row_maxima' loopwright cargo run -r");
    assert_has(&(told.out + &told.err), &[PRINTED, "in 1 crate;"]);
}

#[test]
fn tests_run_and_a_profile_without_optimization_passes_through() {
    let Some(folder) = workspace("'lib'") else { return };
    let told = folder.shell("loopwright cargo test --release -p grid");
    assert_eq!(told.out.matches("1 passed").count(), 2, "{}", told.out);
    let told = folder.shell("LOOPWRIGHT_LLVM=nowhere loopwright cargo run");
    assert_has(&(told.out + &told.err), &[PRINTED, "try --release"]);
    assert_eq!(folder.shell("echo '?' >> src/main.rs; loopwright cargo build -qr || echo $?").out, "101\n");
}

#[test]
fn libraries_for_other_languages_hold_machine_code() {
    let Some(folder) = workspace("'lib', 'staticlib', 'cdylib'") else { return };
    let folder = folder.with("main.c", "int column(long); int main(void) { return column(9) != 9; }");
    let told = folder.shell(
        "loopwright cargo build --release -p grid
         for kind in a so; do cc main.c $PWD/target/loopwright/release/libgrid.$kind; ./a.out; done",
    );
    assert_has(&told.err, &["in 1 crate;"]);
}

#[test]
fn link_time_optimization_keeps_the_gains_of_each_crate() {
    for (lto, crate_types) in [("fat", "'lib'"), ("thin", "'lib', 'cdylib'")] {
        let Some(folder) = workspace(crate_types) else { return };
        let told = folder.shell(&format!("CARGO_PROFILE_RELEASE_LTO={lto} loopwright cargo run --release"));
        assert_eq!(told.out, PRINTED);
        assert_has(&told.err, &["in 2 crates;"]);
    }
}

#[test]
fn the_linker_the_wrapper_and_the_flags_of_the_user_are_kept() {
    let Some(folder) = workspace("'lib'") else { return };
    let config = "[build]\nrustc-wrapper = './wrapper'\nrustflags = ['--cfg=flagged', '-Cpanic=abort']\n\
        [target.'cfg(unix)']\nlinker = './my-gcc'";
    let folder = folder.with(".cargo/config.toml", config);
    let folder = folder.with("wrapper", "#!/bin/sh\necho \"$@\" >> \"$0.log\"; exec \"$@\"");
    let folder = folder.with("my-gcc", "#!/bin/sh\necho \"$@\" >> \"$0.log\"; exec cc \"$@\"");
    let told = folder.shell("chmod +x wrapper my-gcc; loopwright cargo run --release");
    assert_eq!(told.out, PRINTED.replace("false", "true"));
    assert_has(&told.err, &["in 2 crates;"]);
    assert_has(&folder.read("wrapper.log"), &["--crate-name grid"]);
    assert_has(&folder.read("my-gcc.log"), &["deps/app-"]);
}

#[test]
fn a_failure_of_ours_does_not_stop_the_build() {
    let Some(folder) = workspace("'lib'") else { return };
    let run = |strict| {
        format!("env LOOPWRIGHT_FLAGS='--passes harden<handler=main> {strict}' loopwright cargo run -r")
    };
    let told = folder.shell(&run(""));
    assert_eq!((told.out.as_str(), told.err.matches("warning").count()), (PRINTED, 1), "{}", told.err);
    assert_has(&told.err, &["failed on the crate `app`", "reproducers/loopwright-"]);
    assert_has(&folder.shell(&format!("! {}", run("--strict"))).err, &["failed on the crate `app`"]);
}

#[test]
fn missing_tools_are_reported_before_anything_is_compiled() {
    let told = Folder::new().shell("! LOOPWRIGHT_LLVM=nowhere loopwright cargo build --release");
    assert_has(&told.err, &["rustup component add llvm-tools"]);
}
