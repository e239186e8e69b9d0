"""If, Loop, Scan, sequences and optionals."""

import numpy as np
import pytest
from support import assert_close, build, check, layer_types, model, random, refuses

INT64_MAX = 2**63 - 1
WEIGHTS = {"one": np.float32(1), "yes": np.bool_(True), "first": np.array([0], np.int64)}


def test_a_loop_with_a_huge_trip_count_ends_on_its_condition():
    counter = model(
        """g (int64 limit, int64 last) => (int64[N] steps) {
            steps = Loop<body = b (int64 i, bool c) => (bool more, int64 step) {
                more = Less(i, last)
                step = Identity(i)
            }>(limit, yes)
        }""",
        WEIGHTS,
    )
    check(counter, {"limit": np.array(INT64_MAX), "last": np.array(999)}, [np.arange(1000)])


@pytest.mark.parametrize("trips", [-1, 0, 1, 2, 5])
def test_carried_values_may_trade_places(trips):
    swap = model(
        """g (int64 n, float[2] a, float[3] b) => (float[A] x, float[B] y, int64[1] size) {
            x, y = Loop<body = b (int64 i, bool c, p, q) => (c, q, p) {}>(n, "", a, b)
            size = Shape(x)
        }"""
    )
    feeds = {"n": np.array(trips), "a": random(2), "b": random(3)}
    x, y = (random(3), random(2)) if trips > 0 and trips % 2 else (random(2), random(3))
    check(swap, feeds, [x, y, np.array(x.shape)])


def test_carried_values_may_change_size_and_rank():
    growing = model(
        """g (int64 n, float[1] a) => (float[] wide, float[] deep, int64[N,1] sizes) {
            wide, deep, sizes = Loop<body = b (int64 i, bool c, w, d) => (c, w2, d2, size) {
                w2 = Concat<axis=0>(w, w)
                d2 = Unsqueeze(d, first)
                size = Shape(w)
            }>(n, yes, a, a)
        }""",
        WEIGHTS,
    )
    a = random(1)
    expected = [np.tile(a, 8), a.reshape(1, 1, 1, 1), np.array([[1], [2], [4]])]
    check(growing, {"n": np.array(3), "a": a}, expected)


def test_a_change_of_size_that_takes_many_trips_to_arrive():
    names = [f"v{i}" for i in range(8)]
    relay = model(
        f"""g (int64 n, float[1] a, float[2] b) => (int64[1] size) {{
            {", ".join(f"out{i}" for i in range(8))} = Loop<body = b
                (int64 i, bool c, {", ".join(names)}) => (c, {", ".join(names[1:])}, last) {{
                last = Identity(b)
            }}>(n, "", {", ".join("a" * 8)})
            size = Shape(out0)
        }}"""
    )
    for trips, size in [(7, 1), (8, 2)]:
        check(relay, {"n": np.array(trips), "a": random(1), "b": random(2)}, [np.array([size])])


@pytest.mark.parametrize("trips", [0, 3])
@pytest.mark.parametrize(("number", "condition"), [("[1]", ""), ("", "[1]"), ("[N]", "[1]")])
def test_a_body_may_declare_its_counters_as_vectors(number, condition, trips):
    counting = model(
        f"""g (int64 n) => (int64[] numbers, bool[] conditions) {{
            numbers, conditions = Loop<
                body = b (int64{number} i, bool{condition} c) => (c, i, seen) {{ seen = Not(c) }}
            >(n, "")
        }}"""
    )
    numbers, conditions = np.arange(trips), np.zeros(trips, bool)
    expected = [
        numbers[:, None] if number else numbers,
        conditions[:, None] if condition else conditions,
    ]
    check(counting, {"n": np.array(trips)}, expected)


def test_a_vector_counter_can_be_concatenated():
    pairs = model(
        """g (int64 n, float[N] x) => (float[] y) {
            y = Loop<body = b (int64[1] i, bool c) => (c, item) {
                twice = Concat<axis=0>(i, i)
                item = Gather(x, twice)
            }>(n, "")
        }"""
    )
    x = random(3)
    check(pairs, {"n": np.array(3), "x": x}, [np.stack([x, x], 1)])


def test_no_trips_give_empty_scan_outputs_whose_shape_agrees():
    repeat = model(
        """g (int64 n, float[N,3] x) => (float[T,N,3] y, int64[3] shape) {
            y = Loop<body = b (int64 i, bool c) => (c, item) { item = Neg(x) }>(n, "")
            shape = Shape(y)
        }"""
    )
    x = random(2, 3)
    engine = check(repeat, {"n": np.array(2), "x": x}, [np.stack([-x, -x]), np.array([2, 2, 3])])
    expected = [np.zeros((0, 0, 3), np.float32), np.array([0, 0, 3])]
    assert_close(engine.run({"n": np.array(0), "x": x}), expected)


def test_deeply_nested_loops_read_the_outermost_scope():
    depth = 24
    text = f"out{depth} = Add(v{depth - 1}, x)"
    for level in reversed(range(depth)):
        body = f"(int64 i{level}, bool c{level}, v{level}) => (c{level}, out{level + 1})"
        initial = f"v{level - 1}" if level else "one"
        text = f'out{level} = Loop<body = b{level} {body} {{ {text} }}>(n, "", {initial})'
    nested = model(f"g (int64 n, float[2] x) => (float[2] out0) {{ {text} }}", WEIGHTS)
    check(nested, {"n": np.array(1), "x": random(2)}, [random(2) + 1])


def test_a_loop_builds_a_sequence_of_strings():
    words = model(
        """g (int64 n, string[1] word) => (string[N] all) {
            empty = SequenceEmpty<dtype=8>()
            list, last = Loop<body = b (int64 i, bool c, s, w) => (c, s2, w2) {
                w2 = StringConcat(w, word)
                s2 = SequenceInsert(s, w)
            }>(n, "", empty, word)
            all = ConcatFromSequence<axis=0>(list)
        }"""
    )
    feeds = {"n": np.array(3), "word": np.array(["é"], object)}
    check(words, feeds, [np.array(["é", "éé", "ééé"], object)])


def test_scan_outputs_must_keep_their_shape():
    ragged = model(
        """g (int64 n) => (int64[] y) {
            y = Loop<body = b (int64 i, bool c) => (c, item) { item = Range(i, n, step) }>(n, "")
        }""",
        {"step": np.int64(1)},
    )
    refuses(ragged, {"n": np.array(2)}, r"shape \[1\], but had \[2\]")


def test_a_body_must_take_what_the_loop_carries():
    short = model(
        """g (int64 n, float x) => (float y) {
            y = Loop<body = b (int64 i, bool c) => (c, i) {}>(n, "", x)
        }"""
    )
    refuses(short, None, "2 inputs, expected 3")


def test_branches_may_differ_in_rank():
    branching = model(
        """g (bool c, float[N] x) => (float[] y, int64[R] shape) {
            z = If<then_branch = t () => (a) { a = Unsqueeze(x, first) },
                   else_branch = e () => (b) { b = Concat<axis=0>(x, x) }>(c)
            y = Add(z, one)
            shape = Shape(y)
        }""",
        WEIGHTS,
    )
    engine, x = build(branching), random(3)
    for taken, z in [(True, x[None]), (False, np.tile(x, 2)), (True, x[None])]:
        assert_close(engine.run({"c": np.array(taken), "x": x}), [z + 1, np.array(z.shape)])


def test_a_branch_that_cannot_run_fails_only_when_taken():
    guarded = model(
        """g (bool c, float[3] x) => (float[] y) {
            y = If<then_branch = t () => (a) { a = Squeeze(x, first) },
                   else_branch = e () => (b) { b = Neg(x) }>(c)
        }""",
        WEIGHTS,
    )
    check(guarded, {"c": np.array(False), "x": random(3)}, [-random(3)])
    refuses(guarded, {"c": np.array(True), "x": random(3)}, "axis 0 has size 3")


@pytest.mark.parametrize("length", [0, 1, 4])
def test_scan_along_any_axis_in_either_direction(length):
    sums = model(
        """g (float[2] start, float[2,T] x) => (float[2] total, float[2,T] back, float[T,2] on) {
            total, back, on = Scan<num_scan_inputs = 1,
                scan_input_axes = [-1], scan_input_directions = [1],
                scan_output_axes = [1, 0], scan_output_directions = [1, 0],
                body = b (s, item) => (next, next, item) { next = Add(s, item) }>(start, x)
        }"""
    )
    start, x = random(2), random(2, length)
    back = start[:, None] + x[:, ::-1].cumsum(1)[:, ::-1]
    check(sums, {"start": start, "x": x}, [start + x.sum(1), back, x.T[::-1]])


def test_scan_inputs_must_have_one_length():
    pairs = model(
        """g (float[A] x, float[B] y) => (float[A] z) {
            z = Scan<num_scan_inputs = 2, body = b (p, q) => (r) { r = Add(p, q) }>(x, y)
        }"""
    )
    refuses(pairs, {"x": random(2), "y": random(3)}, "length of the scan inputs")


@pytest.mark.parametrize("length", [0, 5])
def test_sequence_map_with_a_capture(length):
    shifted = model(
        """g (float[N] x, float shift) => (seq(float[]) y) {
            parts = SplitToSequence(x, two)
            y = SequenceMap<body = b (p) => (q) { q = Add(p, shift) }>(parts)
        }""",
        {"two": np.int64(2)},
    )
    x = random(length)
    expected = [x[i : i + 2] + 1 for i in range(0, length, 2)]
    check(shifted, {"x": x, "shift": np.array(1, np.float32)}, [expected])


@pytest.mark.parametrize(
    ("split", "position", "part"),
    [
        ("<axis=1>(x)", -1, np.s_[:, 4:]),
        ("<axis=-1, keepdims=0>(x)", 1, np.s_[:, 1]),
        ("<axis=1>(x, two)", 1, np.s_[:, 2:4]),
        ("<axis=1>(x, two)", 2, np.s_[:, 4:]),
        ("<axis=1>(x, sizes)", -1, np.s_[:, 2:]),
    ],
)
def test_the_build_knows_the_shape_of_a_split_part(split, position, part):
    picked = model(
        f"""g (float[N,5] x) => (y, shape) {{
            s = SplitToSequence{split}
            y = SequenceAt(s, at)
            shape = Shape(y)
        }}""",
        {"two": np.int64(2), "sizes": np.array([2, 3]), "at": np.int64(position)},
    )
    x = random(3, 5)
    engine = check(picked, {"x": x}, [x[part], np.array(x[part].shape)])
    assert "Shape" not in layer_types(engine)


@pytest.mark.parametrize(
    ("node", "position"),
    [("SequenceAt(s, at)", 1), ("SequenceErase(s, at)", -2), ("SequenceInsert(s, x, at)", 2)],
)
def test_positions_outside_a_sequence_are_refused(node, position):
    edited = model(f"g (float[2] x, int64 at) => (y) {{ s = SequenceConstruct(x) y = {node} }}")
    refuses(edited, {"x": random(2), "at": np.array(position)}, f"position {position} is out")


def test_an_empty_optional_has_no_element_to_get():
    unwrap = model("g (optional(float[2]) x) => (float[2] y) { y = OptionalGetElement(x) }")
    check(unwrap, {"x": random(2)}, [random(2)])
    refuses(unwrap, {"x": None}, "optional is empty")


def listing(step):
    """A loop whose `step` makes the sequence `next` from `s` and the iteration `i`."""
    return model(
        f"""g (int64 n, int64 a, int64 b) => (int64[N] all) {{
            start = SequenceConstruct(a, b)
            list = Loop<body = b (int64 i, bool c, s) => (c, next) {{ {step} }}>(n, "", start)
            all = ConcatFromSequence<axis=0, new_axis=1>(list)
        }}""",
        {name: np.int64(k) for name, k in {"front": 0, "two": 2, "m1": -1, "m2": -2}.items()},
    )


def on_odd_trips(then, otherwise):
    return f"""r = Mod(i, two)  odd = Cast<to=9>(r)  next = If<
        then_branch = t () => (x) {{ x = {then} }},
        else_branch = e () => (y) {{ y = {otherwise} }}>(odd)"""


@pytest.mark.parametrize("trips", [0, 1, 9])
@pytest.mark.parametrize(
    ("step", "rule"),
    [
        ("next = SequenceInsert(s, i)", lambda s, i: [*s, i]),
        ("next = Identity(s)", lambda s, _: s),
        (
            "p = SequenceAt(s, m2)  t = SequenceInsert(s, i)  q = SequenceAt(t, m2)"
            "  sum = Add(p, q)  next = SequenceInsert(t, sum)",
            lambda s, i: [*s, i, s[-2] + s[-1]],
        ),
        (on_odd_trips("SequenceInsert(s, i)", "Identity(s)"), lambda s, i: s + [i] * (i % 2)),
        (
            """next = Loop<body = inner (int64 j, bool d, t) => (d, u) {
                p = SequenceAt(t, m1)  sum = Add(p, j)  u = SequenceInsert(t, sum)
            }>(two, "", s)""",
            lambda s, _: [*s, s[-1], s[-1] + 1],
        ),
        # These need the whole sequence.
        ("k = SequenceLength(s)  next = SequenceInsert(s, k)", lambda s, _: [*s, len(s)]),
        ("p = SequenceAt(s, front)  next = SequenceInsert(s, p)", lambda s, _: [*s, s[0]]),
        ("p = SequenceAt(s, i)  next = SequenceInsert(s, p)", lambda s, i: [*s, s[i]]),
        ("next = SequenceInsert(s, i, front)", lambda s, i: [i, *s]),
        ("next = SequenceInsert(start, i)", lambda _, i: [5, 7, i]),
        (
            on_odd_trips("SequenceErase(s)", "SequenceInsert(s, i)"),
            lambda s, i: s[:-1] if i % 2 else [*s, i],
        ),
        (
            on_odd_trips("SequenceConstruct(i)", "SequenceInsert(s, i)"),
            lambda s, i: [i] if i % 2 else [*s, i],
        ),
    ],
)
def test_a_loop_grows_a_sequence(step, rule, trips):
    expected = [5, 7]
    for trip in range(trips):
        expected = rule(expected, trip)
    feeds = {"n": np.array(trips), "a": np.array(5), "b": np.array(7)}
    check(listing(step), feeds, [np.array(expected)])
