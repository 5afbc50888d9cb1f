"""Corners of the ONNX specification, where the usual reading gives another answer."""

import numpy as np
import onnx
from bundle import ML, Bundle, Const, floats, ints
from harness import assert_close, infer, node, port, refusal, save_model
from test_operators import softmax, standardize


def test_further_outputs_put_an_early_batch_normalization_in_training_mode():
    b = Bundle(opset=9)
    x = 3 + 2 * b.normal(4, 2, 3)
    operands = [x, floats(1.5, 1.5), floats(1, 1), floats(0, 0), floats(1, 1)]
    trained = b.apply("BatchNormalization", operands, outputs=5)[0]
    b.expect("Identity", [trained], 1.5 * standardize(x, (0, 2)) + 1)
    b.expect("BatchNormalization", operands, 1.5 * x + 1)
    b.check()


def test_empty_axes_of_mean_variance_normalization_are_all_axes():
    b = Bundle()
    x = 1 + b.normal(2, 3, 2)
    b.expect("MeanVarianceNormalization", [x], standardize(x, None, 0))
    b.nodes[-1].attribute.add(name="axes", type=onnx.AttributeProto.INTS)
    b.check()


def test_a_short_attention_mask_hides_the_later_keys():
    b = Bundle(opset=24)
    q, k, v = b.normal(1, 2, 3, 4), b.normal(1, 2, 5, 4), b.normal(1, 2, 5, 4)
    for width in (1, 3):
        scores, mask = q @ k[:, :, :width].swapaxes(2, 3) / 2, b.normal(3, width)
        for given, added in [(mask, mask), (Const(mask), mask), (mask < 9, 0)]:
            b.expect("Attention", [q, k, v, given], softmax(scores + added, -1) @ v[:, :, :width])
    b.check()


def test_a_float64_matmul_keeps_the_rank_of_its_input():
    random = np.random.default_rng(0)
    x, w = random.normal(size=(3, 4)), random.normal(size=(4, 2))
    picks = {"row": np.int64(1), "blocks": np.array([[0, 2], [1, 1]])}
    nodes = [node("Gather", ["x", name], [f"{name}_x"]) for name in picks]
    nodes += [node("MatMul", [f"{name}_x", "w"], [f"{name}_y"]) for name in picks]
    outputs = [port(f"{name}_y", None, np.float64) for name in picks]
    save_model("model.onnx", nodes, [port("x", ["n", 4], np.float64)], outputs, {"w": w, **picks})
    found, _ = infer("model.onnx", {"x": x})
    for name, rows in picks.items():
        assert_close(found[f"{name}_y"], x[rows] @ w)


def test_the_first_of_a_label_encoders_equal_keys_counts():
    b = Bundle()
    x, keys = np.array([1, 2, 3, 4]), {"keys_int64s": [2, 1, 2, 3, 2], "domain": ML}
    b.expect("LabelEncoder", [x], [10, 20, 30, -1], values_int64s=[20, 10, 21, 30, 20], **keys)
    words = ["two", "one", "deux", "three", "zwei"]
    b.expect("LabelEncoder", [x], ["one", "two", "three", "_Unused"], values_strings=words, **keys)
    b.check()
    model = onnx.load("model.onnx")
    model.opset_import[1].version = 4
    onnx.save(model, "model.onnx")
    assert "a key is listed with two values" in refusal("inspect", "model.onnx")


def test_inverse_trigonometric_functions():
    b = Bundle()
    slopes = np.float32([*np.linspace(-3, 3, 61), 1e-4, -40, 4e6])
    cosines = np.float32([*np.linspace(-1, 1, 41), *(1 - 2.0 ** -np.arange(8, 25, 4))])
    for op, x, function in [
        ("Atan", slopes, np.arctan),
        ("Asin", cosines, np.arcsin),
        ("Acos", cosines, np.arccos),
    ]:
        b.expect(op, [x], function(x))
        b.expect(op, [Const(x)], function(x))
    b.check(margin=5e-5)


def test_stft():
    def spectra(signal, window, step, transform):
        frames = np.lib.stride_tricks.sliding_window_view(signal, len(window), 1)[:, ::step]
        found = transform(frames * window)
        return np.stack([found.real, found.imag], -1)

    b = Bundle()
    x, window, step = b.normal(2, 40, 2), np.hanning(12), Const(5)
    real = spectra(x[..., 0], window, 5, np.fft.rfft)
    b.expect("STFT", [x[..., :1], step, Const(window)], real)
    both = spectra(x @ [1, 1j], np.ones(7), 5, np.fft.fft)
    b.expect("STFT", [x, step, None, Const(7)], both, onesided=0)
    b.check()


def test_col2im():
    b = Bundle(opset=18)
    blocks, padded = b.normal(2, 2, 2, 3, 3, 4), np.zeros((2, 2, 6, 8))
    for i, j in np.ndindex(2, 3):
        padded[:, :, i : i + 6 : 2, 2 * j : 2 * j + 4] += blocks[:, :, i, j]
    operands = [blocks.reshape(2, 12, 12), ints(5, 6), ints(2, 3)]
    settings = {"strides": [2, 1], "pads": [1, 0, 0, 2], "dilations": [1, 2]}
    b.expect("Col2Im", operands, padded[:, :, 1:, :6], **settings)
    b.check()


def test_pieces_that_only_look_like_a_norm():
    b = Bundle()
    x = b.normal(3, 3, 4)

    def centred(axis):
        return b.apply("Sub", ["x", *b.apply("ReduceMean", ["x"], axes=[axis])])[0]

    def divide(top, deviation, shape, expected):
        (squares,) = b.apply("Mul", [deviation, deviation])
        (variance,) = b.apply("ReduceMean", [squares], axes=[-1], keepdims=int(not shape))
        (variance,) = b.apply("Reshape", [variance, ints(*shape)]) if shape else [variance]
        b.expect("Div", [top, *b.apply("Sqrt", [variance])], expected)

    def size(d):
        return np.sqrt((d * d).mean(-1, keepdims=True))

    b.inputs["x"] = x
    across, along = x - x.mean(1, keepdims=True), x - x.mean(-1, keepdims=True)
    divide(centred(1), centred(1), None, across / size(across))
    divide(centred(1), centred(-1), None, across / size(along))
    divide(centred(2), centred(1), None, along / size(across))
    divide("x", "x", (3, 3, 1, 1), x / size(x)[..., None])
    b.check()


def test_a_cosine_beyond_one_fails_the_job():
    b = Bundle()
    b.expect("Acos", [np.float32([0.5, -1.01])], [0.0, 0.0])
    np.save("x.npy", b.inputs["v0"])
    assert "left its range" in refusal("run", b.save(), "x.npy", "--no-check")
