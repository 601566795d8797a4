//! Alias analysis, loop summaries and effect inference, on functions whose values are named.

use loopwright_cfg::DomTree;
use loopwright_ir::text::parse;
use loopwright_ir::{Callable, Effects, Function, Inst, Module, Value};
use loopwright_loops::LoopForest;
use loopwright_memory::{Alias, Aliases, Location, LoopMemory, infer_effects};
use loopwright_scev::Scev;

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.blocks().flat_map(|block| func.insts(block))
}

fn value(func: &Function, name: &str) -> Value {
    let params = func.blocks().flat_map(|block| func.params(block).iter().copied());
    let mut values = params.chain(insts(func).flat_map(|inst| func.results(inst)));
    values.find(|&value| func.value_name(value) == Some(name)).expect(name)
}

/// Four bytes at a pointer, or what a load of that name reads.
fn place(func: &Function, name: &str) -> Location {
    let value = value(func, name);
    let load = func.def_inst(value).filter(|_| func.ty(value).is_int());
    load.and_then(|load| Location::of(func, load)).unwrap_or(Location::new(value, Some(4)))
}

fn assert_relations(aliases: &Aliases<'_>, func: &Function, cases: &[(&str, &str, Alias)]) {
    for &(a, b, expected) in cases {
        assert_eq!(aliases.alias(place(func, a), place(func, b)), expected, "{a} and {b}");
        assert_eq!(aliases.alias(place(func, b), place(func, a)), expected, "{b} and {a}");
    }
}

fn check(text: &str, cases: &[(&str, &str, Alias)]) {
    let module = parse(text).unwrap();
    assert_relations(&Aliases::new(&module.functions[0], &module.globals), &module.functions[0], cases);
}

#[test]
fn objects_and_escapes() {
    use Alias::*;
    check(
        "data @g [size(8)]
        fn @keep
        fn @look(_ [uncaptured])
        fn @f(%p: ptr, %q: ptr, %own: ptr [noalias], %n: i64, %c: i1) {
        entry:
            %local = alloca 8
            %stored = alloca 8
            %cast = alloca 8
            %passed = alloca 8
            %global = ptradd @g, 0
            %either = select %c, %stored, %q
            store %p, %either
            %address: i64 = ptrtoint %cast
            call @keep(%passed)
            call @look(%local)
            %loaded: ptr = load %p
            %made = inttoptr %n
            %mixed = select %c, %local, %global
            ret
        }",
        &[
            ("p", "q", May),
            ("p", "own", No),
            ("p", "global", May),
            ("own", "global", No),
            ("own", "loaded", No),
            ("p", "passed", No),
            ("local", "stored", No),
            ("local", "loaded", No),
            ("local", "made", No),
            ("stored", "loaded", May),
            ("cast", "made", May),
            ("passed", "loaded", May),
            ("mixed", "own", No),
            ("mixed", "local", May),
            ("mixed", "p", May),
        ],
    );
}

#[test]
fn offsets_mind_wrapping() {
    use Alias::*;
    check(
        "fn @f(%p: ptr, %i: i32, %j: i64, %k: i64) {
        entry:
            %p2 = ptradd %p, 2
            %p4 = ptradd %p2, 2
            %back = ptradd %p4, -4
            %wide: i64 = sext %i
            %at = ptradd %p, %wide
            %safe = add nsw %i, 4
            %safe_wide: i64 = sext %safe
            %next = ptradd %p, %safe_wide
            %wrapping = add %i, 4
            %wrapping_wide: i64 = sext %wrapping
            %maybe_next = ptradd %p, %wrapping_wide
            %j8 = mul %j, 8
            %k8 = shl %k, 3
            %k12 = mul %k, 12
            %even = ptradd %p, %j8
            %odd = ptradd %p4, %k8
            %third = ptradd %p4, %k12
            ret
        }",
        &[
            ("p", "p2", May),
            ("p", "p4", No),
            ("p", "back", Must),
            ("at", "next", No),
            ("at", "maybe_next", May),
            ("even", "odd", No),
            ("even", "third", May),
        ],
    );
}

#[test]
fn type_tags_follow_paths() {
    use Alias::*;
    check(
        "type root
        type byte(0: root)
        type int(0: byte)
        type long(0: byte)
        type pair(0: int, 4: int)
        type foreign
        fn @f(%p: ptr, %q: ptr) {
        entry:
            %int: i32 = load %p [tag(int)]
            %first: i32 = load %p [tag(pair, int, 0)]
            %punned: i32 = load %p [tag(long)]
            %second: i32 = load %q [tag(pair, int, 4)]
            %long: i64 = load %q [tag(long)]
            %byte: i8 = load %q [tag(byte)]
            %foreign: i8 = load %q [tag(foreign)]
            ret
        }",
        &[
            ("int", "long", No),
            ("first", "second", No),
            ("int", "second", May),
            ("first", "byte", May),
            ("int", "foreign", May),
            ("int", "punned", Must),
        ],
    );
}

const LOOP: &str = "fn @f(%p: ptr, %q: ptr) {
    entry:
        declare_scope 1.1
        %middle = ptradd %p, 40
        jump head(1)
    head(%i: i64):
        declare_scope 2.2
        %bytes = shl %i, 2
        %at = ptradd %p, %bytes
        %after = ptradd %at, 4
        %a: i32 = load %p [inside(1.1)]
        %b: i32 = load %q [apart(1.1)]
        %c: i32 = load %p [inside(2.2)]
        %d: i32 = load %q [apart(2.2)]
        store %at, %a
        %next = add %i, 1
        %more = icmp ult %next, 100
        br %more, head(%next), done
    done:
        ret
    }";

#[test]
fn iterations_share_less_than_one_does() {
    use Alias::*;
    let Module { functions, globals, .. } = &parse(LOOP).unwrap();
    let func = &functions[0];
    let loops = LoopForest::new(func, &DomTree::new(func));
    let aliases = Aliases::new(func, globals);
    assert_relations(
        &aliases,
        func,
        &[("at", "after", No), ("at", "at", Must), ("a", "b", No), ("c", "d", No)],
    );
    let across = aliases.across(&loops, loops.loops().next().unwrap());
    assert_relations(
        &across,
        func,
        &[("at", "after", May), ("at", "at", May), ("a", "b", No), ("c", "d", May)],
    );
    assert_relations(&aliases.across_cycles(), func, &[("at", "after", May), ("p", "middle", No)]);
}

#[test]
fn ranges_bound_what_a_loop_writes() {
    let Module { functions, globals, .. } = &parse(LOOP).unwrap();
    let (func, dom) = (&functions[0], DomTree::new(&functions[0]));
    let loops = LoopForest::new(func, &dom);
    let (lp, scev) = (loops.loops().next().unwrap(), Scev::new(func, globals, &dom, &loops));
    let memory = LoopMemory::new(&Aliases::new(func, globals), &loops, lp);
    assert!(memory.is_written(place(func, "p")));
    let memory = memory.with_ranges(&scev);
    assert!(!memory.is_written(place(func, "p")));
    assert!(memory.is_written(place(func, "middle")));
}

#[test]
fn calls_touch_what_their_effects_allow() {
    let Module { functions, globals, .. } = &parse(
        "data @table [constant, size(4)]
        fn @unknown
        fn @copy(_ [uncaptured], _ [uncaptured, readonly]) [effects(reads_args, writes_args)]
        fn @f(%p: ptr) {
        entry:
            %to = alloca 4
            %from = alloca 4
            %constant = ptradd @table, 0
            %1: i8 = call @unknown()
            %2: i8 = call @copy(%to, %from)
            ret
        }",
    )
    .unwrap();
    let (func, aliases) = (&functions[0], Aliases::new(&functions[0], globals));
    let calls: Vec<Inst> = insts(func).filter(|&inst| func.op(inst).is_call()).collect();
    let places = ["p", "to", "from", "constant"].map(|name| place(func, name));
    assert_eq!(places.map(|at| aliases.may_write(calls[0], at)), [true, false, false, false]);
    assert_eq!(places.map(|at| aliases.may_write(calls[1], at)), [false, true, false, false]);
    assert_eq!(places.map(|at| aliases.may_read(calls[1], at)), [false, true, true, false]);
    assert_eq!(places.map(|at| aliases.is_dereferenceable(at, 1, func.entry())), [false, true, true, true]);
    assert_eq!(
        places.map(|at| aliases.is_writable_and_unshared(at, func.entry())),
        [false, true, true, false]
    );
    assert_eq!(places.map(|at| aliases.is_visible_after_trap(at)), [true, false, false, true]);
    assert!(!aliases.is_dereferenceable(Location::new(places[1].pointer, Some(5)), 1, func.entry()));
}

#[test]
fn only_a_live_object_of_the_function_takes_an_added_store() {
    let Module { functions, globals, .. } = &parse(
        "fn @keep
        fn @f(%promised: ptr [noalias, writable, dereferenceable(4)], %readable: ptr [noalias, dereferenceable(4)], %short: ptr [noalias, writable, dereferenceable(2)]) {
        entry:
            %escaped = alloca 4
            %ended = alloca 4
            %unborn = alloca 4
            call @keep(%escaped)
            lifetime_start %ended
            lifetime_end %ended
            jump later
        later:
            lifetime_start %unborn
            ret
        }",
    )
    .unwrap();
    let (func, aliases) = (&functions[0], Aliases::new(&functions[0], globals));
    for name in ["promised", "readable", "short", "escaped", "ended", "unborn"] {
        assert_eq!(
            aliases.is_writable_and_unshared(place(func, name), func.entry()),
            name == "promised",
            "{name}"
        );
    }
}

#[test]
fn bodies_show_their_effects() {
    let infer = |attributes: &str, body: &str| {
        let text = format!("data @g [size(8)]\nfn @f(%p: ptr) -> ptr {attributes} {{\nentry:\n{body}\n}}");
        let (module, mut callable) = (parse(&text).unwrap(), Callable::default());
        infer_effects(&module.functions[0], &module.globals).refine(&mut callable);
        let param = callable.params.pop().unwrap_or_default();
        (callable.effects - Effects::MAY_BE_UNDEFINED, param.uncaptured, param.readonly)
    };
    let reads = "%x: ptr = load %p\n%slot = alloca 8\nstore %slot, %x\nret %x";
    assert_eq!(infer("", reads), (Effects::READS_ARGS, true, true));
    assert_eq!(
        infer("[equivalent]", reads),
        (Effects::UNKNOWN_CALL - Effects::MAY_BE_UNDEFINED, false, false)
    );
    assert_eq!(infer("", "store %p, i8 0\nret %p"), (Effects::WRITES_ARGS, false, false));
    assert_eq!(infer("", "store @g, %p\nret null"), (Effects::WRITES_OTHER, false, false));
    let spins = "jump head\nhead:\njump head";
    assert_eq!(infer("", spins).0, Effects::MAY_NOT_RETURN);
    assert_eq!(infer("[must_progress]", spins).0, Effects::empty());
}
