//! Inputs, outputs, flags and exit statuses.

use std::fs::{self, File};
use std::process::Stdio;

use serde_json::Value;

use crate::{Folder, SUM, assert_has, lacks};

#[test]
fn files_and_standard_streams_give_the_same() {
    let folder = Folder::new();
    folder.succeed("opt sum.ll -o out.ll");
    let piped = folder.command("opt -").stdin(File::open(folder.path("sum.ll")).unwrap()).output().unwrap();
    assert_eq!(folder.read("out.ll").as_bytes(), piped.stdout);
    assert_eq!(folder.read("out.ll"), folder.succeed("opt sum.ll -O2 --jobs 3").out);
    assert_ne!(folder.read("out.ll"), folder.succeed("opt sum.ll -O0").out);
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let folder = Folder::new();
    folder.succeed("opt sum.ll -O0 -o sum.lw");
    for format in ["ll", "lw"] {
        let clean = folder.read(&format!("sum.{format}"));
        let odd = format!("\u{feff}; título\n{clean}").replace('\n', "\r\n").replace("  ", "\t");
        fs::write(folder.path("odd.txt"), odd.trim_end()).unwrap();
        folder.succeed(&format!("opt sum.{format} -o clean.lw"));
        folder.succeed(&format!("opt odd.txt --input-format {format} -o odd.lw"));
        assert_eq!(folder.read("odd.lw"), folder.read("clean.lw"));
    }
}

#[test]
fn bad_input_is_located_and_leaves_the_output_alone() {
    let folder = Folder::new()
        .with("out.ll", "precious")
        .with("typo.ll", SUM.replace("xor", "xro"))
        .with("cut.ll", &SUM[..SUM.find("done:").unwrap()])
        .with("latin1.ll", b"\n; t\xedtulo\n")
        .with("module.bc", b"BC\xc0\xde\x35\x14")
        .with("old.ll", "declare void @f(i8*)\n")
        .with("bad.lw", "fn @f() -> i8 {\n    ret %x\n}\n");
    folder.fail("opt typo.ll -o out.ll", 1, &["typo.ll:13:11", "%more = xro i32 %sum", "^^^"]);
    folder.fail("opt cut.ll -o out.ll", 1, &["cut.ll:"]);
    folder.fail("opt latin1.ll -o out.ll", 1, &["latin1.ll:2:4", "UTF-8"]);
    folder.fail("opt module.bc -o out.ll", 1, &["module.bc", "llvm-dis"]);
    folder.fail("opt old.ll -o out.ll", 1, &["old.ll:1:", "opt -S"]);
    folder.fail("opt bad.lw -o out.ll", 1, &["bad.lw:2:9", "ret %x"]);
    folder.fail("opt missing.ll -o out.ll", 1, &["cannot read missing.ll"]);
    folder.fail("opt sum.ll -o out.ll --remarks nowhere/remarks", 1, &["cannot write nowhere/remarks"]);
    assert_eq!(folder.read("out.ll"), "precious");
}

#[test]
fn bad_usage_is_explained() {
    let folder = Folder::new().with("sum.txt", SUM);
    folder.fail("opt sum.ll --passes rotat", 2, &["did you mean `rotate`"]);
    folder.fail("opt sum.ll --passes harden<fast>", 2, &["handler=NAME"]);
    folder.fail("opt sum.ll --passes rotate -O1", 2, &["cannot be used with"]);
    folder.fail("opt sum.ll --passes gvn --print-after rotate", 2, &["not in the pipeline"]);
    folder.fail("opt sum.ll -O4", 2, &["'4'"]);
    folder.fail("opt sum.ll --jobs 0", 2, &["--jobs"]);
    folder.fail("opt sum.txt", 2, &["--input-format"]);
    folder.fail("opt sum.ll -o out.clif", 2, &[".ll input cannot be written as .clif"]);
    folder.fail("analyze sum.ll --print loops --function sun", 2, &["the closest is `sum`"]);
}

#[test]
fn help_lists_every_pass_and_option() {
    let help = Folder::new().succeed("opt --help").out;
    for pass in loopwright_transforms::passes() {
        assert_has(&help, &[pass.name(), pass.summary()]);
        pass.options().iter().for_each(|option| assert_has(&help, &[&option.to_string()]));
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let many: String = (0..2000).map(|copy| SUM.replace("@sum", &format!("@sum{copy}"))).collect();
    let folder = Folder::new().with("many.ll", many);
    for line in ["opt many.ll -O0", "analyze many.ll --print loops", "report many.ll -O0"] {
        let mut child = folder.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]), "{line}");
    }
}

#[test]
fn remarks_are_json_lines_or_text() {
    let folder = Folder::new();
    folder.succeed("opt sum.ll --passes rotate --remarks remarks.jsonl");
    let remark: Value = serde_json::from_str(folder.read("remarks.jsonl").lines().next().unwrap()).unwrap();
    let fields = ["pass", "function", "loop", "outcome"].map(|key| remark[key].as_str().unwrap());
    assert_eq!(fields, ["rotate", "sum", "head", "applied"]);
    assert_has(
        &folder.succeed("opt sum.ll --passes rotate --remarks -").err,
        &["@sum, head: rotate applied"],
    );
}

#[test]
fn debugging_aids_stay_off_standard_output() {
    let folder = Folder::new();
    let told =
        folder.succeed("opt sum.ll --passes rotate --time-passes --print-after rotate --bisect-limit 9");
    assert_has(
        &told.err,
        &["; after rotate\nfn @sum", "functions changed", "last step: 1, rotate on head in @sum"],
    );
    assert_eq!(told.out, folder.succeed("opt sum.ll --passes rotate").out);
    assert_ne!(told.out, folder.succeed("opt sum.ll --passes rotate --bisect-limit 0").out);
}

#[test]
fn bitcode_is_read_and_written() {
    if lacks("llvm-as-22") {
        return;
    }
    let folder = Folder::new();
    folder.succeed("opt sum.ll -O0 -o sum.bc");
    folder.succeed("opt sum.bc -o unnamed");
    for file in ["sum.bc", "unnamed"] {
        assert!(fs::read(folder.path(file)).unwrap().starts_with(b"BC"), "{file}");
    }
    for line in ["analyze sum.ll --print loops", "run sum.ll --entry sum -- 9"] {
        assert_eq!(folder.succeed(&line.replace(".ll", ".bc")).out, folder.succeed(line).out);
    }
    assert_eq!(
        folder.succeed("run unnamed --entry sum -- 9").out,
        folder.succeed("run sum.ll --entry sum -- 9").out
    );
}

#[test]
fn missing_tools_are_named_with_their_package() {
    let folder = Folder::new();
    let told =
        crate::Outcome::of(folder.command("opt sum.ll -o sum.bc").env("LOOPWRIGHT_LLVM", folder.path("")));
    assert_eq!(told.status, 1);
    assert_has(&told.err, &["llvm-as", "rustup component add llvm-tools", "apt install llvm-22"]);
}
