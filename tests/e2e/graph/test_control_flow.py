"""If, Loop, Scan and sequences, which are resolved when a model is loaded."""

import json

import numpy as np
import pytest
from harness import assert_close, castor, infer, node, port, refusal, save_model
from onnx import helper

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 3, 4)).astype(np.float32)
W = RANDOM.normal(size=(4, 4)).astype(np.float32)
CONSTANTS = {"w": W, "yes": True, "zero": 0, "one": 1, "two": 2, "three": 3, "most": 2**63 - 1}


def nodes(*lines):
    """A line such as "y = Add x w" is a node, and "-" an input that is left out. A pair gives it
    attributes."""
    made = []
    for each in lines:
        line, attributes = (each, {}) if isinstance(each, str) else each
        outputs, _, call = line.partition(" = ")
        op, *inputs = [word.strip("-") for word in call.split()]
        made.append(node(op, inputs, outputs.split(), **attributes))
    return made


def body(inputs, outputs, *lines):
    ports = [map(helper.make_empty_tensor_value_info, names.split()) for names in (inputs, outputs)]
    return helper.make_graph(nodes(*lines), "body", *map(list, ports))


def save(*lines, outputs="y", shape=("batch", 3, 4), **constants):
    ports = [port("x", list(shape))], [port(name, None) for name in outputs.split()]
    return save_model("model.onnx", nodes(*lines), *ports, CONSTANTS | constants)


def answers(*lines, **options):
    return infer(save(*lines, **options), {"x": X})[0]


def refused(*lines, **options):
    np.save("x.npy", X)
    return refusal("run", save(*lines, **options), "x.npy")


def loop(line, *steps, gives="go next"):
    return line, {"body": body("i go h", gives, *steps)}


STEP = "turned = Transpose w", "sums = MatMul h turned", "next = Tanh sums"
STATES = [X]
for _ in range(3):
    STATES.append(np.tanh(STATES[-1] @ W.T))
LENGTH = "sizes = Shape x", "length = Gather sizes one"


def test_loops_end_by_count_by_condition_or_by_size():
    found = answers(
        *LENGTH,
        loop("counted all = Loop three - x", *STEP, gives="go next next"),
        loop("until = Loop most yes x", *STEP, "more = Less i one", gives="more next"),
        loop("sized = Loop length yes x", *STEP),
        loop("never = Loop zero yes x", *STEP),
        outputs="counted all until sized never",
    )
    for name, runs in {"counted": 3, "until": 2, "sized": 3, "never": 0}.items():
        assert_close(found[name], STATES[runs])
    assert_close(found["all"], STATES[1:])


def test_the_runs_of_a_loop_share_their_weights():
    own = "bias = Constant", {"value_floats": [0.3, 0.1, 0.7, 0.9]}
    save(loop("y = Loop three yes x", *STEP, own, "shifted = Add next bias", gives="go shifted"))
    report = json.loads(castor("inspect", "model.onnx", "--json").stdout)
    assert sorted(each["shape"] for each in report["weights"] if each["shape"]) == [[4], [4, 4]]


def test_nested_subgraphs_see_outer_names():
    branches = {
        "then_branch": body("", "a", "a = Add h x"),
        "else_branch": body("", "a", "a = Neg h"),
    }
    inner = loop("next = Loop i yes h", "early = Less i one", ("next = If early", branches))
    assert_close(answers(loop("y = Loop three yes x", inner))["y"], -3 * X)


def test_scan_along_any_axis_in_either_direction():
    step = body("sum a b", "total total a", "both = Mul a b", "total = Add sum both")
    settings = {"scan_input_axes": [1, -2], "scan_input_directions": [0, 1]}
    settings |= {"scan_output_axes": [-1, 0], "scan_output_directions": [0, 1]}
    scan = "last sums backwards = Scan start x x", {"body": step, "num_scan_inputs": 2, **settings}
    found = answers(scan, outputs="last sums backwards", start=W[0])
    sums = W[0] + np.cumsum(X * X[:, ::-1], 1)
    assert_close(found["last"], sums[:, -1])
    assert_close(found["sums"], sums.swapaxes(1, 2))
    assert_close(found["backwards"], X.swapaxes(0, 1)[::-1])


def scan(line, inputs, outputs, *steps):
    return line, {"body": body(inputs, outputs, *steps), "num_scan_inputs": 1}


def test_a_scan_that_keeps_its_state_has_any_length():
    rows = RANDOM.normal(size=(17000, 4)).astype(np.float32)
    gaps = "gaps = Sub h row", "same = Identity h"
    found = answers(
        scan(
            "_ sums = Scan x rows",
            "h row",
            "same d",
            *gaps,
            ("d = ReduceSum gaps last", {"keepdims": 0}),
        ),
        scan(
            "__ squares = Scan w x", "h row", "h d", "one_row = ReduceMean row", "d = Mul h one_row"
        ),
        scan(
            "___ distances = Scan x w",
            "h row",
            "same d",
            *gaps,
            ("d = ReduceSumSquare gaps", {"axes": [2]}),
        ),
        outputs="sums squares distances",
        shape=X.shape,
        rows=rows,
        last=[-1],
    )
    assert_close(found["sums"], X.sum(-1) - rows.sum(-1)[:, None, None])
    assert_close(found["squares"], W * X.mean((1, 2), keepdims=True))
    assert_close(found["distances"], ((X - W[:, None, None]) ** 2).sum(-1, keepdims=True))
    over_batch = scan("y = Scan x", "row", "d", "d = Mul row w0")
    assert_close(answers(over_batch, w0=W[0])["y"], X * W[0])


def test_sequences():
    step = "piece = SequenceAt pieces i", "next = SequenceInsert h piece zero"
    found = answers(
        ("pieces = SplitToSequence x", {"axis": 1, "keepdims": 0}),
        "count = SequenceLength pieces",
        "none = SequenceEmpty",
        loop("reversed = Loop count yes none", *step),
        "fewer = SequenceErase reversed one",
        ("ends = ConcatFromSequence fewer", {"axis": 1, "new_axis": 1}),
        ("threes = SplitToSequence x three", {"axis": -1}),
        "rest = SequenceAt threes back",
        ("parts = SplitToSequence x widths", {"axis": 2}),
        "longer = SequenceInsert parts rest",
        ("joined = ConcatFromSequence longer", {"axis": 2}),
        outputs="ends rest joined",
        back=-1,
        widths=[1, 3],
    )
    assert_close(found["ends"], X[:, ::-2])
    assert_close(found["rest"], X[..., 3:])
    assert_close(found["joined"], X[..., [0, 1, 2, 3, 3]])


def test_a_size_that_was_not_foreseen_is_refused_by_its_job(cluster):
    either = {"then_branch": body("", "a", "a = Neg x"), "else_branch": body("", "a", "a = Abs x")}
    lines = (
        "sizes = Shape x",
        "rows = Gather sizes zero",
        "pair = Equal rows two",
        ("y = If pair", either),
    )
    assert "takes another course" in refused(*lines)
    cluster.castor("model", "put", "either", "model.onnx")
    assert "takes another course" in refusal("run", "either", "x.npy", *cluster.flags)
    assert_close(infer("either", {"x": X[:1]}, *cluster.flags)[0]["y"], np.abs(X[:1]))


def counted_by_shape(line):
    return line, "sizes = Shape made", "count = Gather sizes one"


@pytest.mark.parametrize(
    ("lines", "weight"),
    [
        (counted_by_shape("made = NonZero v"), np.float32([0.3, 0, 0.7, 0])),
        (counted_by_shape("made = NonZero v"), np.array([True, False, True, False])),
        (
            [
                ("whole = Cast v", {"to": 7}),
                "sides = Slice whole start end",
                *counted_by_shape("made = ConstantOfShape sides"),
            ],
            np.float32([1.3, 2.7, 0.1, 0.4]),
        ),
        ([("count = ReduceMin v", {"keepdims": 0})], np.array([37, 2, 91, 55])),
    ],
)
def test_a_weight_decides_how_often_a_loop_runs_only_if_it_is_named(lines, weight):
    use = ("real = Cast v", {"to": 1}), "y = Mul last real"
    lines = [*lines, loop("last = Loop count yes x", *STEP), *use]
    assert "--public 'v'" in refused(*lines, v=weight, start=[0], end=[2])
    assert_close(infer("model.onnx", {"x": X}, "--public", "v")[0]["y"], STATES[2] * weight)


def counted_by(source):
    return (f"top = ReduceMax {source}", {"keepdims": 0}), ("count = Cast top", {"to": 7})


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([*counted_by("x"), loop("y = Loop count yes x", *STEP)], "Loop that depends on a secret"),
        ([*counted_by("w"), loop("y = Loop count yes x", *STEP)], "Loop that depends on a secret"),
        (
            ["sizes = Shape x", "n = Gather sizes zero", loop("y = Loop n yes x", *STEP)],
            "free size",
        ),
        ([loop("y = Loop - yes x", gives="go h")], "runs over 16384 times"),
        ([loop("y = Loop three yes", *STEP)], "its body is missing or does not fit"),
        ([loop("last y = Loop zero yes x", gives="go h h")], "nothing to join"),
        ([loop("y = Loop three - x", "more = Less i one", gives="more h")], "stops early"),
        (["s = SequenceConstruct x", "y = SequenceAt s one"], "position is out of range"),
        (["n = Add n one", loop("y = Loop n yes x", *STEP)], "cycle"),
    ],
)
def test_refusals(lines, cause):
    assert cause in refused(*lines)


def test_limits_on_nesting_and_on_unrolled_nodes():
    def nested(depth, count):
        line = "next = Identity h"
        for _ in range(depth):
            line = loop(f"next = Loop {count} yes h", line)
        return "h = Identity x", line, "y = Identity next"

    assert "nodes, with its loops unrolled" in refused(*nested(3, "many"), many=100)
    assert "more than 32 deep" in refused(*nested(33, "one"))
