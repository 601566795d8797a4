//! What `compile` and `run --jit` make of symbols and calls, on x86-64 Linux. Rust links with `cc`, so it is there.

use std::process::Command;

use crate::Folder;

const PRINT: &str = r#"
@format = private constant [5 x i8] c"%ld \00"
declare i32 @printf(ptr, ...)
define internal void @print(i64 %n) {
  call i32 (ptr, ...) @printf(ptr @format, i64 %n)
  ret void
}
"#;

impl Folder {
    #[track_caller]
    fn tool(&self, line: &str) -> String {
        let (program, args) = line.split_once(' ').unwrap_or((line, ""));
        let program = if program.starts_with("./") { self.path(program) } else { program.into() };
        let output =
            Command::new(program).args(args.split_whitespace()).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

/// Links `module` with the C of `other`, at two levels.
#[track_caller]
fn linked(module: &str, other: &str, expected: &str) -> Folder {
    let folder = Folder::new().with("a.ll", [PRINT, module].concat()).with("other.c", other);
    for level in ["-O0", "-O2"] {
        folder.succeed(&format!("compile a.ll {level} -o a.o"));
        folder.tool("cc -w -O1 a.o other.c -lm -o program");
        assert_eq!(folder.tool("./program").trim_end(), expected, "{level}");
    }
    folder
}

/// A module that needs only the C library does the same in the JIT.
#[track_caller]
fn alone(module: &str, expected: &str) {
    assert_eq!(linked(module, "", expected).succeed("run a.ll --jit").out.trim_end(), expected);
}

#[test]
fn arguments_lie_where_c_has_them() {
    let module = "
declare i64 @wide(i64, i64, i64, i64, i64, i128, i64)
declare win64cc i64 @windows(i64, i64)
declare i32 @narrow(i8 signext, i16 zeroext)
@hook = external global ptr
@big = global [3 x i64] [i64 1, i64 20, i64 300], align 16
define i64 @ours(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i128 %wide, i64 %f) {
  ret i64 %f
}
define void @fill(ptr sret([3 x i64]) %out) {
  store i64 9, ptr %out
  ret void
}
define i32 @main() {
  %w = call i64 @wide(i64 1, i64 2, i64 3, i64 4, i64 5, i128 6, i64 7)
  call void @print(i64 %w)
  %d = call win64cc i64 @windows(i64 50, i64 8)
  call void @print(i64 %d)
  %n = call i32 @narrow(i8 signext -3, i16 zeroext -1)
  %m = sext i32 %n to i64
  call void @print(i64 %m)
  %f = load ptr, ptr @hook
  %s = call i64 %f(ptr byval([3 x i64]) align 8 @big, ptr byval([3 x i64]) align 16 @big)
  call void @print(i64 %s)
  ret i32 0
}";
    let other = "
long ours(long, long, long, long, long, __int128, long);
void *fill(void *);
long wide(long a, long b, long c, long d, long e, __int128 w, long f) {
    long room[3];
    return fill(room) == room ? ours(a, b, c, d, e, w, f) * 10 + w : 0;
}
__attribute__((ms_abi)) long windows(long a, long b) { return a - b; }
int narrow(int a, int b) { return a + b; }
struct big { long a, b, c; };
struct aligned { _Alignas(16) long a; long b, c; };
static long sum(struct big s, struct aligned t) { return s.a + s.b + t.c; }
void *hook = sum;";
    linked(module, other, "76 42 65532 321");
}

#[test]
fn a_variadic_function_has_its_own_address_and_gets_floats_through_it() {
    let module = r#"
@pointer = global ptr @printf
@floats = constant [13 x i8] c"%.1f %d %.1f\00"
define i32 @main() {
  %f = load volatile ptr, ptr @pointer
  call i32 (ptr, ...) %f(ptr @floats, double 1.5, i32 2, double 3.5)
  ret i32 0
}"#;
    alone(module, "1.5 2 3.5");
    let other = "#include <stdio.h>
extern void *pointer;
__attribute__((constructor)) static void first(void) { printf(\"%d \", pointer == printf); }";
    linked(module, other, "1 1.5 2 3.5");
}

#[test]
fn symbols_link_as_they_say() {
    let module = r#"
@first = internal global i64 5, section "registry"
@second = internal global i64 0, section "registry"
@llvm.used = appending global [2 x ptr] [ptr @first, ptr @second], section "llvm.metadata"
@merged = common global i64 0, align 64
@table = protected global [2 x i64] [i64 1, i64 2]
@tail = alias i64, getelementptr (i8, ptr @table, i64 8)
@replaced = weak alias i64 (), ptr @secret
@copy = available_externally global i64 1
define hidden i64 @secret() section "code" align 256 {
  call void @print(i64 3)
  %n = call i64 @"caf\C3\A9"()
  ret i64 %n
}
declare i64 @"caf\C3\A9"()
declare i64 @"\01labelled"()
declare extern_weak void @absent()
define available_externally i64 @version() noinline {
  ret i64 1
}
define i64 @sum() {
  %a = call i64 @replaced()
  %b = call i64 @version()
  %c = call i64 @"\01labelled"()
  %d = load i64, ptr @copy
  %ab = add i64 %a, %b
  %cd = add i64 %c, %d
  %all = add i64 %ab, %cd
  %none = add i64 %all, ptrtoint (ptr @absent to i64)
  ret i64 %none
}"#;
    let other = r#"
#include <stdio.h>
extern long __start_registry[], __stop_registry[], tail, secret(void), sum(void);
extern char __start_code[];
long copy = 4000;
long café(void) { return 42; }
long replaced(void) { return 1; }
long version(void) { return 20; }
long labelled(void) { return 300; }
int main(void) {
    printf("%ld %ld %ld %ld ", secret(), __stop_registry - __start_registry, __start_registry[0], tail);
    volatile long address = (long)secret;
    printf("%d %ld", address == (long)__start_code && address % 256 == 0, sum());
}"#;
    let folder = linked(module, other, "3 42 2 5 2 1 4321");
    let symbols = folder.tool("readelf -sW a.o");
    for (name, words) in
        [("secret", "GLOBAL HIDDEN"), ("table", "PROTECTED"), ("merged", "COM"), ("version", "UND")]
    {
        assert!(symbols.lines().any(|line| line.ends_with(name) && line.contains(words)), "{symbols}");
    }
}

#[test]
fn an_object_can_become_a_shared_library() {
    let module =
        "@count = global i64 0\ndefine ptr @where() {\n  store i64 1, ptr @count\n  ret ptr @where\n}";
    let folder = Folder::new().with("a.ll", module);
    folder.succeed("compile a.ll -o a.o");
    folder.tool("cc -shared a.o -o liba.so");
}

#[test]
fn constants_of_every_form() {
    let module = "
@x = global i64 42
@y = alias i64, ptr @x
@where = global i64 ptrtoint (ptr @y to i64)
@fixed = global ptr inttoptr (i64 7 to ptr)
@sparse = global { [3000000 x i8], i64 } { [3000000 x i8] zeroinitializer, i64 4 }
@table = constant { [2 x i64] } { [2 x i64] [i64 0, i64 5] }
@long = global x86_fp80 0xK3FFF0000000000000009
@show = internal alias void (i64), ptr @print
define i32 @main() {
  %at = load ptr, ptr @where
  %a = load i64, ptr %at
  call void @show(i64 %a)
  %b = load volatile i64, ptr @fixed
  call void @print(i64 %b)
  %c = load volatile i64, ptr @long
  call void @print(i64 %c)
  %d = load i64, ptr getelementptr (i8, ptr @sparse, i64 3000000)
  call void @print(i64 %d)
  %e = load i64, ptr getelementptr inbounds inrange(-8, 8) ({ [2 x i64] }, ptr @table, i32 0, i32 0, i32 1)
  call void @print(i64 %e)
  ret i32 0
}";
    alone(module, "42 7 9 4 5");
}

#[test]
fn any_convention_serves_between_private_functions() {
    let module = r#"
module asm ".ident \22harmless\22"
define internal swiftcc { i64, i64, i64, i64 } @four(ptr swiftself %p) noinline {
  ret { i64, i64, i64, i64 } { i64 1, i64 2, i64 3, i64 6 }
}
define i32 @main() sspstrong "frame-pointer"="all" {
  %r = call swiftcc { i64, i64, i64, i64 } @four(ptr swiftself null)
  %n = extractvalue { i64, i64, i64, i64 } %r, 3
  call void @print(i64 %n)
  ret i32 0
}"#;
    alone(module, "6");
}

#[test]
fn the_jit_needs_no_linker_and_no_foreign_convention() {
    let module = r#"
module asm ".section .note.GNU-stack,\22\22,@progbits"
@handlers = global [2 x ptr] [ptr @step, ptr @rare]
define preserve_nonecc void @step(i64 %n) "patchable-function-entry"="4" {
  call void @print(i64 %n)
  ret void
}
define preserve_mostcc void @rare() {
  ret void
}
define i32 @main() "split-stack" {
  %f = load volatile ptr, ptr @handlers
  call preserve_nonecc void %f(i64 5)
  ret i32 0
}"#;
    let folder = Folder::new().with("a.ll", [PRINT, module].concat());
    assert_eq!(folder.succeed("run a.ll --jit").out.trim_end(), "5");
    let folder = folder.with("b.ll", [PRINT, module, "\ndeclare ptr @dlsym(ptr, ptr)"].concat());
    folder.fail("run b.ll --jit", 1, &["preserve_nonecc"]);
}

#[test]
fn a_profiled_function_calls_mcount() {
    let module = r#"
define i64 @twice(i64 %n) "instrument-function-entry-inlined"="mcount" {
  %r = add i64 %n, %n
  ret i64 %r
}"#;
    let other = r#"int calls; void mcount(void) { calls++; } long twice(long);
int main(void) { long n = twice(twice(3)); __builtin_printf("%ld %d", n, calls); }"#;
    linked(module, other, "12 2");
}

/// Each pair of functions would take far more than a stack if its calls were no jumps.
#[test]
fn musttail_takes_no_stack() {
    let module = "
@next = global ptr @ping
define i64 @ping(i64 %n, i64 %sum) {
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %more
more:
  %m = sub i64 %n, 1
  %s = add i64 %sum, 2
  %f = load volatile ptr, ptr @next
  %r = musttail call i64 %f(i64 %m, i64 %s)
  ret i64 %r
end:
  ret i64 %sum
}
define i128 @many(i64 %n, i64 %b, i64 %c, i64 %d, i64 %e, i128 %w, i64 %f, i8 signext %x, i8 signext %y) {
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %more
more:
  %m = sub i64 %n, 1
  %v = add i128 %w, 18446744073709551616
  %r = musttail call i128 @many(i64 %m, i64 %b, i64 %c, i64 %d, i64 %e, i128 %v, i64 %f, i8 signext %y, i8 signext %x)
  ret i128 %r
end:
  %low = zext i8 %x to i128
  %all = or i128 %w, %low
  ret i128 %all
}
define void @swap(ptr sret([3 x i64]) %out, i64 %n, ptr byval([3 x i64]) %a, ptr byval([3 x i64]) %b) {
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %more
more:
  %m = sub i64 %n, 1
  musttail call void @swap(ptr sret([3 x i64]) %out, i64 %m, ptr byval([3 x i64]) %b, ptr byval([3 x i64]) %a)
  ret void
end:
  call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %a, i64 24, i1 false)
  ret void
}
declare i64 @seventh(i64, i64, i64, i64, i64, i64, i64)
define i64 @forward(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g) {
  %r = musttail call i64 @seventh(i64 %g, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %a)
  ret i64 %r
}";
    let other = r#"
struct big { long a, b, c; } swap(long, struct big, struct big);
long ping(long, long), forward(long, long, long, long, long, long, long);
__int128 many(long, long, long, long, long, __int128, long, signed char, signed char);
long seventh(long a, long b, long c, long d, long e, long f, long g) { return a * 10 + g; }
int main(void) {
    __int128 wide = many(5000001, 0, 0, 0, 0, 0, 0, 3, 4);
    struct big last = swap(5000001, (struct big){1, 2, 3}, (struct big){4, 5, 6});
    __builtin_printf("%ld %ld %ld ", ping(5000000, 0), (long)(wide >> 64), (long)wide);
    __builtin_printf("%ld %ld %ld", last.a, last.c, forward(1, 2, 3, 4, 5, 6, 7));
}"#;
    let folder = linked(module, other, "10000000 5000001 4 4 6 71");
    assert_eq!(folder.succeed("run a.ll --jit --entry ping -- 5000000 0").out.trim_end(), "10000000");
    let wide = folder.succeed("run a.ll --jit --entry many -- 1 0 0 0 0 0 0 3 4");
    assert_eq!(wide.out.trim_end(), ((1_u128 << 64) + 4).to_string());
}

#[test]
fn intrinsics_that_c_headers_use() {
    let module = "
define internal void @classes(double %x) noinline {
  %nan = call i1 @llvm.is.fpclass.f64(double %x, i32 3)
  %finite = call i1 @llvm.is.fpclass.f64(double %x, i32 504)
  %negative = call i1 @llvm.is.fpclass.f64(double %x, i32 60)
  %a = select i1 %nan, i64 1, i64 0
  %b = select i1 %finite, i64 2, i64 %a
  %c = select i1 %negative, i64 10, i64 0
  %sum = add i64 %b, %c
  call void @print(i64 %sum)
  ret void
}
define i32 @main() {
  call void @classes(double 0x7FF8000000000000)
  call void @classes(double 0xFFF0000000000000)
  call void @classes(double -0.0)
  call void @classes(double 1.5)
  %parts = call { double, i32 } @llvm.frexp.f64.i32(double 40.0)
  %exponent = extractvalue { double, i32 } %parts, 1
  %wide = sext i32 %exponent to i64
  call void @print(i64 %wide)
  %slot = alloca i64
  call void @llvm.memset.inline.p0.i32(ptr %slot, i8 -1, i32 8, i1 false)
  %ones = load i64, ptr %slot
  call void @print(i64 %ones)
  ret i32 0
}";
    alone(module, "1 10 12 2 6 -1");
}

#[test]
fn what_is_not_understood_is_refused_with_its_line() {
    let body = "{\n  ret void\n}";
    let calling =
        |call: &str| format!("declare void @g() define void @f(ptr %p) {{\n  {call}\n  ret void\n}}");
    let cases = [
        ("module asm \"f: ret\"".to_owned(), 2, "module-level assembly"),
        ("target triple = \"x86_64-pc-windows-msvc\"".to_owned(), 2, "windows"),
        ("target triple = \"aarch64-unknown-linux-gnu\"".to_owned(), 2, "aarch64"),
        ("@llvm.global_ctors = appending global [0 x ptr] []".to_owned(), 2, "before or after `main`"),
        ("@x = global i32 trunc (i64 ptrtoint (ptr @x to i64) to i32)".to_owned(), 2, "initializer"),
        ("@x = global i32 1, partition \"p\"".to_owned(), 2, "`partition`"),
        ("@\"\\FF\" = global i32 1".to_owned(), 2, "name"),
        (format!("@i = ifunc void (), ptr @f\ndefine void @f() {body}"), 2, "`ifunc`"),
        (format!("define x86_regcallcc void @f() {body}"), 2, "`x86_regcallcc`"),
        (format!("define preserve_mostcc void @f() {body}"), 2, "saves more registers"),
        (format!("define win64cc void @f(i128 %x) {body}"), 2, "Windows"),
        (format!("define void @f(ptr nest %p) {body}"), 2, "`nest`"),
        (format!("define void @f() naked {body}"), 2, "`naked`"),
        (format!("define void @f() prefix i32 1 {body}"), 2, "`prefix`"),
        (
            format!("define void @f() #0 {body}\nattributes #0 = {{ \"fentry-call\"=\"true\" }}"),
            2,
            "`fentry-call`",
        ),
        (format!("@p = global ptr @f\ndefine internal ghccc void @f() {body}"), 2, "address of @f"),
        (
            "define win64cc void @f() {\n  musttail call win64cc void @f()\n  ret void\n}".to_owned(),
            3,
            "`musttail`",
        ),
        (calling("call swiftcc void %p()"), 3, "`swiftcc`"),
        (calling("call void @g(ptr swiftself %p)"), 3, "`swiftself`"),
        (calling("call void @g() [ \"ptrauth\"(i32 0, i64 0) ]"), 3, "ptrauth"),
        (calling("call { double, double, double } %p()"), 3, "more values"),
        (calling("call void %p(ptr byval(i64) align 32 %p)"), 3, "`byval`"),
        (calling("call void asm sideeffect \"nop\", \"\"()"), 3, "inline assembly"),
    ];
    for (text, line, words) in cases {
        let folder = Folder::new().with("a.ll", format!("\n{text}\n"));
        folder.fail("compile a.ll -o a.o", 1, &[words, &format!("a.ll:{line}:")]);
        assert!(!folder.path("a.o").exists());
    }
}

#[test]
fn what_cranelift_cannot_compile_is_located() {
    let function = |name: &str, ty: &str, operation: &str| {
        format!(
            "function %{name}({ty}) -> {ty} {{\nblock0(v0: {ty}):\n    v1 = {operation}\n    return v1\n}}\n"
        )
    };
    let cases = [
        (function("g", "i128", "sdiv v0, v0"), "Cranelift rejects", "a.clif:6:"),
        (function("g", "f16", "fma v0, v0, v0"), "cannot compile @g", "a.clif:6:"),
        (function("f", "i32", "ineg v0"), "defined twice", "a.clif:8:"),
    ];
    for (second, words, place) in cases {
        let folder = Folder::new().with("a.clif", function("f", "i32", "ineg v0") + &second);
        folder.fail("compile a.clif -o a.o", 1, &[words, place]);
        assert!(folder.attempt("compile a.clif -o a.o").err.starts_with("error"));
    }
}
