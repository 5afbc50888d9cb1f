"""Quantised layers, as onnxruntime's quantiser writes them."""

import numpy as np
import onnx
from bundle import CONTRIB, Bundle, Const
from test_operators import sigmoid, softmax


def levels(b, *shape, dtype=np.uint8):
    ends = np.iinfo(dtype)
    return b.random.integers(ends.min, ends.max + 1, shape).astype(dtype)


def grid(scale, zero, dtype=np.uint8):
    """A scale and a zero point, as operands."""
    return [Const(np.float32(scale)), Const(np.asarray(zero, dtype))]


def dynamic(x):
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = np.float32((high - low) / 255 or 1)
    zero = np.rint(-low / scale)
    return np.uint8(np.clip(np.rint(x / scale) + zero, 0, 255)), scale, np.uint8(zero)


def on_dynamic_grid(b, *shape):
    """Values that lie well away from half a step."""
    steps = levels(b, *shape).astype(np.float32)
    steps += b.random.uniform(-0.3, 0.3, shape) * (steps % 255 > 0)
    steps.flat[:2] = 0, 255
    return (steps - 100) / 50


def test_dynamic_quantisation():
    b = Bundle()
    x = on_dynamic_grid(b, 3, 6)
    for each in (x, x / 300, 1e3 * x, np.float32([2, 5.1]), np.float32([-5.1, -2]), 0 * x):
        b.expect("DynamicQuantizeLinear", [each], *dynamic(each))
    halves = np.arange(255) + 0.5 - 100
    close = np.float32(np.r_[-100, 155, halves - 1e-4, halves + 1e-4] / 37)
    b.expect("DynamicQuantizeLinear", [close], *dynamic(close))
    b.expect("DynamicQuantizeLinear", [Const(x)], *dynamic(x))
    b.check()


def test_a_dynamic_layer_with_small_scales():
    """The product of the two scales has only a few bits above 2^-24."""
    b = Bundle()
    x, w = on_dynamic_grid(b, 1, 400, 1) / 100, np.full((400, 2), 127, np.int8)
    q, scale, zero = dynamic(x)
    real = (q - np.float64(zero)) * scale
    for op, operand, weights, weight_scale, expected in [
        ("MatMulInteger", x[..., 0], w, [0.004, 0.003], real[..., 0] @ w * [0.004, 0.003]),
        ("ConvInteger", x, w.T[..., None], 0.004, w.T @ real * 0.004),
    ]:
        q, scale, zero = b.apply("DynamicQuantizeLinear", [operand], outputs=3)
        (scales,) = b.apply("Mul", [scale, Const(np.float32(weight_scale))])
        (sums,) = b.apply(op, [q, Const(weights), zero, Const(np.int8(0))])
        (sums,) = b.apply("Cast", [sums], to=onnx.TensorProto.FLOAT)
        b.expect("Mul", [sums, scales], expected)
    operands = [x[..., 0], Const(w), Const(np.float32(0.004)), None, Const(np.float32([1, 2]))]
    b.expect("DynamicQuantizeMatMul", operands, real[..., 0] @ w * 0.004 + [1, 2], domain=CONTRIB)
    b.check()


def test_integer_products_are_exact():
    b = Bundle()
    x, w = levels(b, 3, 5), levels(b, 5, 4, dtype=np.int8)
    rows, columns = levels(b, 3), levels(b, 4, dtype=np.int8)
    y = (np.int32(x) - rows[:, None]) @ (np.int32(w) - columns)
    b.expect("MatMulInteger", [x, Const(w), rows, Const(columns)], y)
    y = (np.int32(x) - 7) @ (np.int32(w) - columns)
    operands = [x[..., None], Const(w.T[..., None]), Const(np.uint8(7)), Const(columns)]
    b.expect("ConvInteger", operands, y[..., None])
    b.check()


def test_layers_with_fixed_scales():
    b = Bundle()
    x, w, bias = levels(b, 3, 4), levels(b, 4, 2, dtype=np.int8), np.int32([900, -2000])
    given, real = [x, *grid(0.0213, 120)], (x - 120.0) * 0.0213
    scales, result = np.array([0.004, 0.007]), grid(0.0317, 128)
    columns = grid(scales, [0, 0], np.int8)
    product = real @ (w * scales)
    biased = product + bias * scales * 0.0213

    def expect(op, operands, y, **attributes):
        steps = y / 0.0317
        assert np.abs(steps % 1 - 0.5).min() > 0.002
        b.expect(op, operands, np.uint8(np.clip(np.rint(steps) + 128, 0, 255)), **attributes)

    expect("QLinearMatMul", [*given, Const(w), *columns, *result], product)
    images, filters = [x[..., None], *given[1:]], [Const(w.T[..., None]), *columns]
    expect("QLinearConv", [*images, *filters, *result, Const(bias)], biased[..., None])
    gemm = [*given, Const(w.T), *columns, Const(bias)]
    b.expect("QGemm", gemm, biased / 2, transB=1, alpha=0.5, domain=CONTRIB)
    to_float = [x, Const(w), given[1], columns[0], given[2], columns[1]]
    b.expect("MatMulIntegerToFloat", to_float, product, domain=CONTRIB)
    lines, other = [x[None], *given[1:]], [x[::-1], *given[1:]]
    for op, operands, y, attributes in [
        ("QGemm", [*gemm, *result], biased, {"transB": 1}),
        ("QLinearAdd", [*given, *other, *result], real + real[::-1], {}),
        ("QLinearMul", [*given, *other, *result], real * real[::-1], {}),
        ("QLinearSigmoid", [*given, *result], sigmoid(real), {}),
        ("QLinearLeakyRelu", [*given, *result], np.maximum(real, real / 4), {"alpha": 0.25}),
        ("QLinearSoftmax", [*given, *result], softmax(real, 0), {"axis": 0, "opset": 13}),
        ("QLinearSoftmax", [*given, *result], softmax(real, None), {"axis": 0, "opset": 11}),
        ("QLinearGlobalAveragePool", [*lines, *result], real.mean(1)[None, :, None], {}),
        (
            "QLinearAveragePool",
            [*lines, *result],
            real.mean(1)[None, :, None],
            {"kernel_shape": [4]},
        ),
        ("QLinearConcat", [*result, *given, *other], np.hstack([real, real[::-1]]), {"axis": 1}),
        ("QLinearWhere", [x > 99, *given, *other, *result], np.where(x > 99, real, real[::-1]), {}),
    ]:
        expect(op, operands, y, domain=CONTRIB, **attributes)
    b.check()


def test_weights_packed_in_blocks():
    def packed(numbers, bits):
        planes = np.uint8(numbers[..., None] >> np.arange(bits) & 1)
        return np.packbits(planes.reshape(*numbers.shape[:-1], -1), -1, "little")

    b = Bundle()
    x, scales = b.normal(2, 40), b.normal(5, 3) / 50
    for bits in (2, 4, 8):
        w, zeros = b.random.integers(0, 2**bits, (5, 3, 16)), b.random.integers(0, 2**bits, (5, 3))
        for given, zero in [
            (None, 2 ** (bits - 1)),
            (Const(packed(zeros, bits)), zeros[..., None]),
            (Const(zeros / 2), zeros[..., None] / 2),
        ]:
            y = x @ ((w - zero) * scales[..., None]).reshape(5, 48)[:, :40].T
            operands = [x, Const(packed(w, bits)), Const(scales), given]
            b.expect(
                "MatMulNBits", operands, y, K=40, N=5, bits=bits, block_size=16, domain=CONTRIB
            )
    b.check()
