//! Compiling modules of the IR.

use loopwright_cranelift::{Error, Program};
use loopwright_ir::text::parse;

fn run(text: &str, inputs: &[u128]) -> Vec<u128> {
    let mut jit = Program::from_ir(&parse(text).unwrap()).unwrap().jit(&[]).unwrap();
    // SAFETY: the programs of this file stay within their own memory.
    inputs.iter().map(|&input| unsafe { jit.call("f", &[input]) }.unwrap()[0]).collect()
}

#[test]
fn switches_of_any_density_and_width() {
    let cases: [u128; 12] = [0, 1, 2, 4, 5, 90, 1000, 1001, 1002, 1004, 1 << 32, (1 << 32) + 1];
    for width in [33, 64, 128] {
        let arms: String =
            cases.iter().zip(1..).map(|(case, arm)| format!(", {case}: done({arm})")).collect();
        let text = format!(
            "fn @f(%x: i{width}) -> i32 {{\nentry:\nswitch %x, done(0){arms}\ndone(%r: i32):\nret %r\n}}"
        );
        let inputs: Vec<u128> = cases.iter().flat_map(|&case| [case, case + 1, case ^ 1 << 32]).collect();
        let arm = |input| cases.iter().position(|case| case == input).map_or(0, |at| at as u128 + 1);
        assert_eq!(run(&text, &inputs), inputs.iter().map(arm).collect::<Vec<_>>());
    }
}

#[test]
fn objects_share_a_slot_only_if_they_are_never_alive_together() {
    // `%kept` is alive around the loop's back edge, where `%first` begins again.
    let text = "fn @f(%n: i8) -> i8 {
        entry:
            %first = alloca 64
            %second = alloca 8
            %kept = alloca 8
            jump head(%n)
        head(%i: i8):
            lifetime_start %first
            lifetime_end %first
            lifetime_start %second
            lifetime_end %second
            lifetime_start %kept
            %j = sub %i, 1
            %more = icmp ne %j, 0
            br %more, head(%j), done
        done:
            %shared = icmp eq %first, %second
            %clash = icmp eq %first, %kept
            %r = select %clash, i8 2, 0
            %s: i8 = zext %shared
            %both = or %r, %s
            ret %both
        }";
    assert_eq!(run(text, &[2]), [1]);
}

#[test]
fn accesses_of_odd_sizes_touch_only_their_bytes() {
    let text = "fn @f(%x: i56) -> i64 {
        entry:
            %p = alloca 8 [align(64)]
            memset %p, 255, i64 8
            store %p, %x
            %second = ptradd %p, 1
            %part: i24 = load %second [align(1)]
            store %p, %part
            %all: i64 = load %p
            %address: i64 = ptrtoint %p
            %misaligned = and %address, 63
            %r = add %all, %misaligned
            ret %r
        }";
    assert_eq!(run(text, &[0x07_0605_0403_0201]), [0xff07_0605_0404_0302]);
}

#[test]
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn variadic_calls_pass_floats() {
    let text = r#"
        data @format [constant] = "%.1f|%d\00"
        fn @snprintf(ptr, i64, ptr) -> i32 [variadic]
        fn @f(%n: i32) -> i64 {
        entry:
            %p = alloca 8 [align(8)]
            %count: i32 = call @snprintf(%p, i64 8, @format, f64 2.5, %n)
            %r: i64 = load %p
            ret %r
        }"#;
    assert_eq!(run(text, &[123]), [u64::from_le_bytes(*b"2.5|123\0").into()]);
}

#[test]
fn a_hidden_copy_is_not_merged_with_its_original() {
    let compile = |copy: &str| {
        let text = format!("fn @f(%x: i64) -> i64 {{\nentry:\n%y = {copy} %x\n%r = xor %x, %y\nret %r\n}}");
        assert_eq!(run(&text, &[5]), [0]);
        let mut program = Program::from_ir(&parse(&text).unwrap()).unwrap();
        let mut context =
            cranelift_codegen::Context::for_function(program.functions_mut().next().unwrap().1.clone());
        let mut flags = cranelift_codegen::settings::builder();
        cranelift_codegen::settings::Configurable::set(&mut flags, "opt_level", "speed").unwrap();
        let isa = cranelift_native::builder().unwrap().finish(cranelift_codegen::settings::Flags::new(flags));
        context.optimize(&*isa.unwrap(), &mut Default::default()).unwrap();
        context.func.to_string()
    };
    assert!(!compile("freeze").contains("bxor"));
    assert!(compile("hide").contains("bxor"));
}

#[test]
fn refusals_name_the_thing_and_its_place() {
    let text = "fn @f(%n: i64) -> ptr {\nentry:\n%p = alloca 4, %n\nret %p\n}";
    let error = Program::from_ir(&parse(text).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "cannot compile @f: `alloca` of a variable size is not supported");
    assert!(text[error.offset().unwrap()..].lines().next().unwrap().contains("alloca"));

    let text = "fn @no_such_function()\nfn @f() {\nentry:\ncall @no_such_function()\nret\n}";
    let program = Program::from_ir(&parse(text).unwrap()).unwrap();
    assert!(matches!(program.jit(&[]), Err(Error::Undefined(name)) if name == "no_such_function"));
    assert!(program.object().unwrap().windows(16).any(|bytes| bytes == b"no_such_function"));
}

#[test]
fn minimumnum_and_minnum_order_the_zeros_and_pass_over_any_nan() {
    let text = "fn @llvm.minimumnum.f64(f64, f64) -> f64 [effects()]
        fn @f(%bits: i64) -> i64 {
        entry:
            %x: f64 = bitcast %bits
            %first = call @llvm.minimumnum.f64(%x, 0.0)
            %second = call @llvm.minimumnum.f64(0.0, %x)
            %a: i64 = bitcast %first
            %b: i64 = bitcast %second
            %both = umin %a, %b
            ret %both
        }";
    let (negative_zero, signalling_nan) = (1 << 63, 0x7ff4 << 48);
    for name in ["minimumnum", "minnum"] {
        assert_eq!(
            run(&text.replace("minimumnum", name), &[negative_zero, signalling_nan]),
            [negative_zero, 0]
        );
    }
}
