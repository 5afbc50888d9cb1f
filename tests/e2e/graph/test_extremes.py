"""Numbers that fixed point lacks: masks, tiny probabilities, NaN and huge constants. Each model is
stored on a cluster, where nothing checks it in the clear, and must be right with no doubt."""

import numpy as np
import pytest
from bundle import Bundle, Const, agree, ints
from harness import MARGIN, infer, node, port, refusal, save_model


class Formulas(Bundle):
    def __call__(self, op, *operands, **attributes):
        """The result of a node. A bare number is a constant."""
        operands = [Const(float(x)) if isinstance(x, int | float) else x for x in operands]
        return self.apply(op, operands, **attributes)[0]

    def given(self, array):
        return self.name_of(np.asarray(array))

    def gives(self, name, expected):
        self.expect("Identity", [name], np.asarray(expected, np.float64))

    def files(self):
        for name, x in self.inputs.items():
            np.save(f"{name}.npy", x)
        return [f"{name}={name}.npy" for name in self.inputs]

    def check_on(self, cluster, calibrated=False):
        samples = [word for file in self.files() for word in ("--calibrate", file) if calibrated]
        cluster.castor("model", "put", "m", self.save(), *samples)
        found, stats = infer("m", self.inputs, *cluster.flags)
        wrong = [
            f"{name}: {found[name]!r} is not {expected!r}"
            for name, expected in self.expected.items()
            if not agree(found[name], expected, MARGIN)
        ]
        assert not wrong, "\n".join(wrong)
        assert not stats["doubtful"]

    def fails_on(self, cluster):
        cluster.castor("model", "put", "m", self.save())
        return refusal("run", "m", *self.files(), *cluster.flags)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def log_sigmoid(x):
    return -np.logaddexp(0, -x)


def test_masks_as_people_write_them(cluster):
    f = Formulas()
    scores, stay = f.normal(3, 6) * 3, np.arange(6) < np.array([[6], [4], [1]])
    scores[2, 3] = 12
    s, keep, pad = f.given(scores), f.given(stay * 1.0), f.given(1.0 - stay)
    whole = f("Cast", f.given(stay.astype(np.int64)), to=1)
    masked = [
        *(f("Sub", s, f("Mul", pad, large)) for large in (1e9, 5e8, 1e30, 3.4028234e38)),
        f("Sub", s, f("Mul", Const([1e9]), f("Sub", 1, keep))),
        f("Sub", s, f("Reshape", f("Mul", f("Reshape", pad, ints(-1)), 1e9), ints(3, 6))),
        f("Sub", s, f("Mul", pad, f("CastLike", 1e9, s))),
        f("Sub", s, f("Mul", pad, Const([1e9]))),
        f("Add", s, f("Mul", f("Sub", 1, keep), -1.25e8)),
        f("Where", stay, s, -123456789),
        f("Sub", s, f("Div", pad, 1e-9)),
        f("Sub", s, f("Where", ~stay, np.inf, 0)),
        f("Sub", s, Const((1.0 - stay) * 1e9)),
        f("Sub", f("Mul", s, keep), f("Mul", pad, 1e10)),
        f("Add", s, f("Neg", f("Mul", pad, 1e9))),
        f("Add", s, f("Mul", f("Sub", whole, 1), 1e9)),
        f("Add", s, f("Sub", f("Mul", keep, 1e9), 1e9)),
        f("Add", s, f("Log", whole)),
        f("Add", f("Log", keep), s),
        f("Add", s, f("Log", f("Add", whole, 1e-45))),
        f("Add", s, f("Log", f("Add", keep, 3e-20))),
        f("Add", s, f("Log", f("Clip", whole, 1e-30))),
    ]
    expected = np.exp(log_softmax(np.where(stay, scores, -np.inf)))
    for each in masked:
        f.gives(f("Softmax", each), expected)
    cooled = f("Div", f("Sub", s, f("Mul", pad, 1e9)), 0.037)
    f.gives(f("Softmax", cooled), np.exp(log_softmax(np.where(stay, scores / 0.037, -np.inf))))
    f.gives(f("ReduceMax", masked[0], axes=[1]), np.where(stay, scores, -99).max(1, keepdims=True))
    raised = f("Add", s, f("Mul", pad, 1e9))
    f.gives(f("ReduceMin", raised, axes=[1]), np.where(stay, scores, 99).min(1, keepdims=True))
    f.expect(
        "ArgMin",
        [f("Where", stay, s, np.inf)],
        np.where(stay, scores, 99).argmin(1),
        axis=1,
        keepdims=0,
    )
    floored = f("LogSoftmax", f("Add", s, f("Log", f("Add", whole, 1e-30))))
    f.gives(floored, log_softmax(scores + np.log(stay + 1e-30)))
    hidden = f("Softmax", f("Sub", s, f("Mul", np.ones(6), 1e9)))
    f.gives(f("Exp", f("Log", hidden)), np.full((3, 6), 1 / 6))
    prior = stay * np.arange(1.0, 7)
    f.gives(f("Softmax", f("Add", s, f("Log", prior))), (p := expected * prior) / p.sum(1)[:, None])
    f.check_on(cluster)


def test_a_large_factor_of_tiny_values_is_not_taken_for_a_mask(cluster):
    f = Formulas()
    f.gives(f("Exp", f("Neg", f("Mul", np.array([1e-9, 2e-9]), 1e9))), np.exp([-1, -2]))
    assert "range" in f.fails_on(cluster)


def test_the_maximum_of_a_wholly_masked_row_is_doubted(cluster):
    f = Formulas()
    scores = f("Sub", f.normal(2, 3), f("Mul", np.array([[0.0], [1]]), 1e9))
    f.gives(f("ReduceMax", scores, axes=[1]), [[0], [-1e9]])
    cluster.castor("model", "put", "m", f.save())
    assert infer("m", f.inputs, *cluster.flags)[1]["doubtful"]


def test_logarithms_and_roots_of_probabilities(cluster):
    f = Formulas()
    x = np.array([[-30, -12, -11.5, -8], [-3, 0, 4, 13], [0, 20, 3, -9]])
    given = f.given(x)
    p, q = f("Sigmoid", given), f("Softmax", given)
    for made, log in [
        (p, log_sigmoid(x)),
        (f("Sub", 1, p), log_sigmoid(-x)),
        (f("Add", f("Neg", p), 1), log_sigmoid(-x)),
        (q, log_softmax(x)),
        (f("Transpose", q), log_softmax(x).T),
        (f("Gather", q, np.array([3, 0]), axis=1), log_softmax(x)[:, [3, 0]]),
        (f("Mul", p, q), log_sigmoid(x) + log_softmax(x)),
        (f("Add", q, 1e-9), np.logaddexp(log_softmax(x), np.log(1e-9))),
        (f("Add", 3e-8, p), np.logaddexp(log_sigmoid(x), np.log(3e-8))),
        (f("Clip", p, 1e-7, 0.9), np.clip(log_sigmoid(x), np.log(1e-7), np.log(0.9))),
        (f("Sub", 1, f("Min", p, 1 - 2.0**-17)), np.maximum(log_sigmoid(-x), np.log(2.0**-17))),
        (f("ReduceSum", q, ints(0)), np.logaddexp.reduce(log_softmax(x), 0, keepdims=True)),
    ]:
        f.gives(f("Log", made), log)
        f.gives(f("Sqrt", made), np.exp(log / 2))
        f.gives(f("Pow", made, 0.17), np.exp(log * 0.17))
    f.gives(f("Log", f("Div", p, f("Sub", 1, p))), x)
    high = np.array([1.0, 2, 9])
    f.gives(f("Log", f("Add", f("Sigmoid", high), -0.37)), np.log(np.exp(log_sigmoid(high)) - 0.37))
    f.check_on(cluster)


def test_probabilities_stay_between_zero_and_one(cluster):
    f = Formulas()
    x = np.linspace(-14, 14, 2000)
    rows = np.stack([x * 3, np.zeros_like(x), x - 20], 1)
    for p, like in (f("Sigmoid", x), x), (f("Softmax", rows), rows):
        outside = f("Or", f("Less", p, 0), f("Greater", p, 1))
        f.expect("Identity", [outside], np.zeros(like.shape, bool))
    f.expect("Greater", [f("Abs", f("Tanh", x / 2)), Const(1.0)], np.zeros(x.shape, bool))
    f.check_on(cluster)


def nan_to_num(f, x, nan, highest, lowest):
    """As TorchScript writes it."""
    x = f("Where", f("IsNaN", x), Const([nan]), x)
    for side, instead in ("Greater", highest), ("Less", lowest):
        found = f("And", f("IsInf", f("Cast", x, to=11)), f(side, x, Const([0.0])))
        x = f("Where", found, Const([instead]), x)
    return x


def test_nan_and_infinities_that_the_graph_replaces(cluster):
    f = Formulas()
    x, y = np.array([-3, -0.5, 0, 0, 0.25, 1, 7]), np.array([0, 2, 0, 1, 0, -4, 0.5])
    a, b = f.given(x), f.given(y)
    with np.errstate(all="ignore"):
        cases = [
            (f("Log", a), np.log(x)),
            (f("Sqrt", a), np.sqrt(x)),
            (f("Div", a, b), x / y),
            (f("Reciprocal", b), 1 / y),
            (f("Pow", a, 1.5), x**1.5),
            (f("Acos", a), np.arccos(x)),
            (f("Neg", f("Mul", a, f("Log", a))), -x * np.log(x)),
            (f("Sub", f("Log", a), f("Log", b)), np.log(x) - np.log(y)),
            (f("Tanh", f("Mul", f("Sqrt", a), 0.37)), np.tanh(np.sqrt(x) * 0.37)),
            (f("Gather", f("Div", b, a), ints(2, 3, 6)), (y / x)[[2, 3, 6]]),
            (f("ReduceSum", f("Sqrt", a)), np.array([np.nan])),
        ]
    for made, exact in cases:
        f.gives(
            nan_to_num(f, made, 5.0, 9.0, -9.0), np.nan_to_num(exact, nan=5, posinf=9, neginf=-9)
        )
    root = f("Sqrt", a)
    f.gives(f("Where", f("Equal", root, root), root, b), np.where(x < 0, y, np.sqrt(abs(x))))
    rows = f("Softmax", f("Where", np.array([[True], [False]]), np.ones((2, 4)), -np.inf))
    f.gives(f("Where", f("IsNaN", rows), 0.7, rows), np.repeat([[0.25], [0.7]], 4, 1))
    f.check_on(cluster)


@pytest.mark.parametrize("x", [-1.0, 0.0])
def test_a_nan_or_an_infinity_that_is_left_fails_the_job(cluster, x):
    f = Formulas()
    log = f("Log", np.array([2, x]))
    f.gives(f("Where", f("IsNaN" if x == 0 else "IsInf", log), 0, log), [0, 0])
    assert "range" in f.fails_on(cluster)


@pytest.mark.parametrize("calibrated", [False, True])
def test_elements_that_a_where_drops_raise_no_alarm(cluster, calibrated):
    f = Formulas()
    x, v = np.array([-40, -1.5, 0, 0.5, 2, 25, 60]), np.arange(1.0, 8)
    a, b = f.given(x), f.given(v)
    positive, small = f("Greater", a, 0), f("Less", f("Abs", a), 1)
    with np.errstate(all="ignore"):
        for arm, exact in [
            (f("Div", b, a), v / x),
            (f("Mul", f("Reciprocal", a), 0.37), 0.37 / x),
            (f("Mul", a, f("Log", a)), x * np.log(x)),
            (f("Sqrt", a), np.sqrt(x)),
            (f("Pow", a, -0.5), x**-0.5),
            (f("Pow", a, 0.37), x**0.37),
            (f("Exp", f("Div", -1, a)), np.exp(-1 / x)),
            (f("Mod", b, a, fmod=1), np.fmod(v, x)),
        ]:
            f.gives(f("Where", positive, arm, 0), np.where(x > 0, exact, 0))
        f.gives(f("Where", small, f("Asin", a), 2), np.where(abs(x) < 1, np.arcsin(x), 2))
        f.gives(f("Where", small, f("Pow", a, 8), a), np.where(abs(x) < 1, x**8, x))
        f.gives(f("Where", f("Equal", a, 0), 1, f("Div", f("Sin", a), a)), np.sinc(x / np.pi))
    below = f("Mul", f("Sub", f("Exp", a), 1), 1.67)
    f.gives(f("Where", f("Greater", a, 0), a, below), np.where(x > 0, x, 1.67 * np.expm1(x)))
    grown = f("Exp", a)
    inner = f("Where", small, f("Sqrt", f("Add", grown, a)), f("Neg", grown))
    near = np.where(abs(x) < 1, np.sqrt(abs(np.exp(x) + x)), -np.exp(x))
    f.gives(f("Where", f("Greater", a, 4), a, inner), np.where(x > 4, x, near))
    f.check_on(cluster, calibrated)


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_broadcast_argument_is_dropped_only_if_all_its_results_are(cluster, calibrated):
    f = Formulas()
    keep, v = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], bool), f.normal(2, 3, 3)
    counts = keep.sum(1, keepdims=True) * 1.0
    means = keep * v / np.maximum(counts, 1)
    f.gives(f("Where", keep, f("Div", v, counts), 0), means)
    f.gives(f("Where", np.stack([keep, keep]), f("Div", v, counts), 0), means)
    f.gives(f("Where", counts > 0, f("Log", counts + 0 * v), 0), np.log(counts.clip(1)) + 0 * v)
    f.gives(f("Where", keep, f("Exp", np.array(2.0)), 0), keep * np.exp(2))
    whole = np.array([0, 2, 3])
    f.gives(f("Cast", f("Where", whole > 0, f("Div", whole + 7, whole), whole), to=1), [0, 4, 3])
    f.check_on(cluster, calibrated)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_calibrated_divisor_keeps_its_scale_where_it_is_dropped(cluster, unit):
    f = Formulas()
    x = np.array([0, 1, 2.5, 8]) * unit
    a = f.given(x)
    f.gives(f("Where", f("Greater", a, 0), f("Div", x + unit, a), 0), [0, 2, 1.4, 1.125])
    f.check_on(cluster, calibrated=True)


@pytest.mark.parametrize("also_read", [False, True])
def test_an_element_that_is_chosen_or_read_elsewhere_still_raises_the_alarm(cluster, also_read):
    f = Formulas()
    grown = f("Exp", np.array([1.0, 25]))
    f.gives(f("Where", np.array([True, not also_read]), grown, 0), [0, 0])
    if also_read:
        f.gives(f("ReduceSum", grown), [0])
    assert "range" in f.fails_on(cluster)


@pytest.mark.parametrize("huge", [3.4028234e38, -3.4028234e38, np.inf, 1e9])
def test_a_huge_constant_may_be_there_if_it_is_never_selected(cluster, huge):
    f = Formulas()
    x = np.array([-2.0, 0.5, 3])
    given = f.given(x)
    f.gives(nan_to_num(f, given, 0.0, huge, -huge), x)
    f.gives(nan_to_num(f, f("Div", given, x * 2), 0.0, huge, -huge), [0.5] * 3)
    f.gives(f("Where", f("Less", given, 4), given, huge), x)
    f.check_on(cluster)
    f.inputs[given] = np.float32([-2, 0.5, 5])
    assert "range" in f.fails_on(cluster)


@pytest.mark.parametrize(
    ("nodes", "shape", "words"),
    [
        ([node("MatMul", ["x", "w"], ["y"])], [2, 4], "MatMul"),
        ([node("MatMul", ["x", "w"], ["y"])], ["batch", 4], "MatMul"),
        ([node("Softmax", ["x"], ["y"], axis=3)], ["batch", "length"], "axis 3"),
        ([node("Less", ["x", "x"], ["y"])], ["batch", "length"], "declared"),
    ],
)
def test_a_model_that_can_never_run_is_not_stored(cluster, nodes, shape, words):
    save_model("m.onnx", nodes, [port("x", shape)], [port("y", None)], {"w": np.ones((5, 3), "f")})
    message = refusal("model", "put", "m", "m.onnx", *cluster.flags)
    assert "can never run" in message
    assert words in message
    assert cluster.castor("model", "rm", "m", status=None).returncode != 0


def test_a_model_that_needs_unusual_sizes_is_stored(cluster):
    nodes = [node("Reshape", ["x", "shape"], ["y"])]
    ports = [port("x", ["batch", 1])], [port("y", None)]
    cluster.castor("model", "put", "m", save_model("m.onnx", nodes, *ports, {"shape": [7, 11]}))
    assert infer("m", {"x": np.ones((77, 1), "f")}, *cluster.flags)[0]["y"].shape == (7, 11)
