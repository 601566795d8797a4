//! What becomes of streams, links and files that are already there.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::{Folder, SUM, assert_has};

#[test]
fn an_output_keeps_its_link_and_its_permissions() {
    let folder = Folder::new().with("real.ll", "");
    fs::set_permissions(folder.path("real.ll"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.ll", folder.path("link.ll")).unwrap();
    folder.succeed("opt sum.ll -o link.ll");
    assert_has(&folder.read("real.ll"), &["define i32 @sum"]);
    assert_eq!(folder.path("real.ll").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
}

#[test]
fn a_redirected_stream_keeps_what_it_held() {
    let folder = Folder::new();
    symlink("/dev/stdout", folder.path("link")).unwrap();
    for (flags, redirection) in [
        ("-o /dev/stdout", ">>"),
        ("-o /dev/stderr", "2>>"),
        ("-o /dev/fd/5", "5>>"),
        ("-o link", ">>"),
        ("-o /dev/null --remarks /dev/stderr", "2>>"),
    ] {
        for command in ["opt", "report"] {
            folder.shell(&format!("echo first > log; loopwright {command} sum.ll {flags} {redirection} log"));
            assert!(
                folder.read("log").starts_with("first\n") && folder.read("log").contains("sum"),
                "{flags}"
            );
        }
    }
    folder.shell("{ echo first; loopwright opt sum.ll -o /dev/stdout; echo last; } > log");
    assert_eq!(folder.read("log"), format!("first\n{}last\n", folder.succeed("opt sum.ll").out));
}

#[test]
fn a_dangling_link_stays_a_link() {
    let folder = Folder::new();
    folder.shell("mkdir in; ln -s real.ll in/near.ll; ln -s in/near.ll far.ll; ln -s circle circle");
    folder.succeed("opt sum.ll -o far.ll");
    assert!(folder.path("far.ll").is_symlink() && folder.path("in/near.ll").is_symlink());
    assert_has(&folder.read("in/real.ll"), &["define i32 @sum"]);
    folder.fail("opt sum.ll -o circle", 1, &["symbolic links"]);
    folder.fail("opt sum.ll -o folder/", 1, &["cannot write folder/"]);
}

#[test]
fn a_read_only_file_stays() {
    let folder = Folder::new().with("kept", "precious");
    fs::set_permissions(folder.path("kept"), fs::Permissions::from_mode(0o444)).unwrap();
    for line in ["opt sum.ll -o kept", "report sum.ll -o kept", "opt sum.ll --remarks kept"] {
        folder.fail(line, 1, &["cannot write kept", "read-only"]);
    }
    assert_eq!(folder.read("kept"), "precious");
}

#[test]
fn no_output_overwrites_another_file_of_the_command() {
    let folder = Folder::new();
    folder.shell("ln -s sum.ll soft.ll; ln sum.ll hard.ll");
    for name in ["sum.ll", "./sum.ll", "soft.ll", "hard.ll"] {
        for flags in ["opt --remarks", "run --remarks", "compile -o", "report -o"] {
            folder.fail(&format!("{flags} {name} sum.ll"), 2, &["would overwrite the input"]);
        }
    }
    folder.fail("opt sum.ll -o new --remarks ./new", 2, &["would overwrite the output"]);
    folder.shell("! loopwright opt - --remarks sum.ll < sum.ll");
    folder.shell("! loopwright opt sum.ll --remarks out.ll > out.ll");
    assert_eq!(folder.read("sum.ll"), SUM);
    folder.shell("loopwright opt sum.ll --remarks - > log 2>&1; loopwright opt sum.ll -o sum.ll");
}

#[test]
fn a_signal_during_the_write_leaves_nothing_behind() {
    let folder = Folder::new().with("out.ll", "precious");
    // Going over the limit raises a signal in the middle of the write.
    folder.shell("! (ulimit -c 0; ulimit -f 0; exec loopwright opt sum.ll -o out.ll)");
    assert_eq!(
        (folder.read("out.ll").as_str(), fs::read_dir(folder.path("")).unwrap().count()),
        ("precious", 2)
    );
}
