"""Sequences, control flow, random operators, signals, and those of which only shapes are stated."""

import numpy as np

from operator_cases import case, fed, floats, graph_case, operand, pick, random_shape, stored

X, WORDS = floats(2, 3), np.array(["a b", "c"], object)
YES, NO = np.array(True), np.array(False)
BRANCHES = """y = If <then_branch = a () => (float[?,?] p) { p = Add(x, x) },
                      else_branch = b () => (float[?,?] q) { q = Concat<axis=0>(x, x) }> (c)"""
LOOP = """y, z = Loop <body = g (int64 i, bool c, float[?,?] s) => (bool d, float[?,?] t, float[?,?] u) {
              d = Less(i, last) t = Mul(s, x) u = Neg(s) }> (n, go, x)"""
WHILE = """y = Loop <body = g (int64 i, bool c, float[?,?] s) => (bool d, float[?,?] t) {
              d = Less(i, last) t = Add(s, x) }> (n, go, x)"""
SCAN = """y, z = Scan <num_scan_inputs = 1, scan_input_axes = [{}], scan_input_directions = [{}],
              scan_output_axes = [{}], scan_output_directions = [{}],
              body = g (float[?] s, float[?] e) => (float[?] t, float[?] u) {{ t = Add(s, e) u = Mul(t, e) }}>
          (s0, x)"""
MAP = """s = SequenceConstruct(x, w)
         t = SequenceMap <body = g (float[?,?] a, float[?,?] b) => (float[?,?] c) { c = Mul(a, b) }> (s, x)
         y = ConcatFromSequence<axis=0>(t)"""
EDITS = """e = SequenceEmpty() a = SequenceInsert(e, x) b = SequenceInsert(a, w, first) c = SequenceInsert(b, w)
           d = SequenceErase(c, first) n = SequenceLength(d) y = SequenceAt(d, last)"""


def fixed(array):
    return fed(array, dynamic=())


def signal(array):
    return fed(array, dynamic=range(array.ndim - 1))


SHAPES_ONLY = [
    case("RandomUniform", shape=[2, 3], seed=1.0),
    case("RandomNormal", shape=[2], dtype=11, seed=1.0),
    case("RandomUniformLike", X, seed=1.0),
    case("RandomNormalLike", X, seed=1.0),
    case("Bernoulli", floats(3, low=0, high=1), seed=1.0),
    case("Multinomial", X, sample_size=4, seed=1.0),
    case("Dropout", X, stored(0.5), stored(True), seed=1, outputs=2, name="training"),
    case("Dropout", X, outputs=2, opset=10, name="mask"),
    case("NonZero", X),
    case("Compress", X, np.array([True, False]), axis=0),
    case("Unique", X, outputs=4),
    case("Unique", X, axis=1, outputs=4, name="axis"),
    case("NonMaxSuppression", floats(1, 3, 4), floats(1, 1, 3), stored([2])),
    case("Det", floats(2, 3, 3)),
    case("StringConcat", WORDS, WORDS[:1]),
    case("StringSplit", WORDS, outputs=2),
    case("RegexFullMatch", WORDS, pattern="c"),
    case(
        "TfIdfVectorizer",
        np.array([[1, 2, 3]]),
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=[0, 2],
        pool_int64s=[1, 3],
    ),
    case("MelWeightMatrix", stored(4), stored(16), stored(8000), stored(0.0), stored(4000.0)),
    graph_case("long_loop", LOOP, "y z", x=X, n=stored(20), go=stored(True), last=stored(99)),
    graph_case("dynamic_loop", WHILE, "y", x=X, n=np.array(3), go=YES, last=stored(99)),
    graph_case("long_scan", SCAN.format(0, 0, 1, 0), "y z", s0=fixed(floats(2)), x=fed(floats(20, 2), dynamic=[0])),
]

CASES = [
    *(shaped.but(values=False) for shaped in SHAPES_ONLY),
    case("Dropout", X, opset=7),
    case("Dropout", X, stored(0.5), outputs=2),
    case("Dropout", X, stored(0.0), stored(True), name="ratio_zero"),
    graph_case("if_then", BRANCHES, "y", x=X, c=YES),
    graph_case("if_else", BRANCHES, "y", x=X, c=NO),
    graph_case("if_constant", BRANCHES, "y", x=X, c=stored(False)),
    graph_case("loop", LOOP, "y z", x=X, n=stored(4), go=stored(True), last=stored(2)),
    graph_case("loop_ended_by_data", WHILE, "y", x=X, n=stored(4), go=YES, last=np.array(1)),
    graph_case("scan", SCAN.format(1, 1, -1, 1), "y z", s0=fixed(floats(2)), x=fixed(X)),
    graph_case("sequence_map", MAP, "y", x=fed(X, dynamic=()), w=fixed(floats(1, 3))),
    graph_case("sequence_edits", EDITS, "n y", x=X, w=floats(4), first=stored(0), last=stored(-1)),
    graph_case("stacked", "s = SequenceConstruct(x, x) y = ConcatFromSequence<axis=-1, new_axis=1>(s)", "y", x=X),
    case("SplitToSequence", fixed(X), axis=1, keepdims=0),
    case("SplitToSequence", fixed(X), stored(2), axis=1, name="chunks"),
    case("SplitToSequence", X, fixed([2, 1]), axis=1, name="lengths"),
    graph_case("optional", "o = Optional(x) h = OptionalHasElement(o) y = OptionalGetElement(o)", "h y", x=X),
    *(
        case(op, np.array(6), periodic=periodic, name=str(periodic))
        for op in ["HannWindow", "HammingWindow", "BlackmanWindow"]
        for periodic in [0, 1]
    ),
    case("HammingWindow", np.array(5), alpha=0.5, beta=0.5, opset=29).but(oracle=case("HannWindow", np.array(5))),
    case("DFT", signal(floats(1, 5, 2, 1)), onesided=1, opset=17),
    case("DFT", signal(floats(1, 2, 4, 2)), stored(6), inverse=1),
    case("STFT", floats(1, 9), stored(2), floats(4), name="without_parts"),
    case("STFT", fed(floats(1, 9, 1), dynamic=[0, 1]), stored(2), floats(4)),
]


def branch_conditions(rng):
    """Only the branch that is taken has to run."""
    body = """y = If <then_branch = a () => (float[?] p) { p = Add(x, w) },
                      else_branch = b () => (float[?] q) { q = Gather(x, i) }> (c)"""
    x, w = floats(pick(rng, [1, 2, 3])), floats(pick(rng, [1, 2, 3]), seed=1)
    built = graph_case("if", body, "y", x=x, w=w, i=rng.integers(-3, 3, 2), c=np.array(rng.random() < 0.5))
    # With static axes, onnxruntime refuses the model for a branch that it would not run.
    return built.but(model=built.with_dynamic_axes())


def loop(rng):
    body, outputs = pick(rng, [(LOOP, "y z"), (WHILE, "y")])
    n, go, last = stored(rng.integers(-1, 5)), operand(rng, rng.random() < 0.8), operand(rng, rng.integers(4))
    return graph_case("loop", body, outputs, x=X, n=n, go=go, last=last)


def scan(rng):
    body = SCAN.format(pick(rng, [0, 1, -1]), rng.integers(2), pick(rng, [0, 1, -1]), rng.integers(2))
    return graph_case("scan", body, "y z", s0=fixed(floats(3)), x=fixed(floats(3, 3)))


def split_to_sequence(rng):
    x = floats(*random_shape(rng, 1, 2))
    split = pick(rng, [None, stored(rng.integers(-1, 4)), operand(rng, rng.integers(0, 3, 2))])
    return case("SplitToSequence", x, split, axis=-1, keepdims=pick(rng, [0, 1]))


def dft(rng):
    x, length = floats(1, rng.integers(1, 7), 2, pick(rng, [1, 2])), pick(rng, [None, stored(rng.integers(1, 9))])
    flags = {"inverse": pick(rng, [0, 1]), "onesided": pick(rng, [0, 0, 1])}
    return case("DFT", signal(x), length, stored(pick(rng, [0, 1, -2])), **flags)


def stft(rng):
    window, length = pick(rng, [None, floats(4)]), pick(rng, [None, stored(4), stored(3)])
    x = signal(floats(2, rng.integers(2, 9), 1))
    return case("STFT", x, stored(rng.integers(1, 4)), window, length, onesided=pick(rng, [0, 1]))


def dropout(rng):
    return case("Dropout", X, stored(pick(rng, [-0.5, 0.0, 0.5, 1.0])), stored(False), outputs=2)


GENERATORS = [branch_conditions, loop, scan, split_to_sequence, dft, stft, dropout]
