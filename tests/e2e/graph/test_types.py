"""ONNX's narrow types, and integers too long for a double."""

import numpy as np
import onnx
import pytest
from bundle import Bundle, Const, floats, ints

FLOAT, BFLOAT16, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, UINT4, INT4, E2M1, E8M0, UINT2, INT2 = (
    1,
    *range(16, 27),
)


def packed(number, codes, bits=8, shape=None):
    """A constant of a narrow type, from the bits of its elements."""
    planes = np.asarray(codes).reshape(-1, 1) >> np.arange(bits) & 1
    raw = np.packbits(planes.astype(np.uint8), bitorder="little").tobytes()
    dims = np.shape(codes) if shape is None else shape
    return Const(onnx.TensorProto(data_type=number, dims=dims, raw_data=raw))


def magnitudes(fraction_bits, bias, count):
    """The first values of a float format, in the order of their bits."""
    exponent, fraction = np.divmod(np.arange(count), 2**fraction_bits)
    leading = np.where(exponent > 0, 1, 0)
    return (leading + fraction / 2**fraction_bits) * 2.0 ** (np.maximum(exponent, 1) - bias)


FORMATS = {
    BFLOAT16: magnitudes(7, 127, 0x7F80),
    E4M3FN: magnitudes(3, 7, 127),
    E4M3FNUZ: magnitudes(3, 8, 128),
    E5M2: magnitudes(2, 15, 124),
    E5M2FNUZ: magnitudes(2, 16, 128),
    E2M1: magnitudes(1, 1, 8),
}


def nearest(x, number):
    """By search among all the format's values. A tie goes to the even bits."""
    values = FORMATS[number]
    above = np.clip(np.searchsorted(values, np.abs(x)), 1, len(values) - 1)
    lead = (np.abs(x) - values[above - 1]) - (values[above] - np.abs(x))
    return (
        np.sign(x) * values[np.where((lead > 0) | (lead == 0) & (above % 2 == 0), above, above - 1)]
    )


def test_casts_round_to_narrow_floats():
    b = Bundle(opset=23)
    spread = b.normal(60) * 2.0 ** b.random.integers(-3, 9, 60)
    spread = spread[np.abs(spread) > 2**-8]
    x = np.float32([0, 1, 2.5, -3.5, 9.5, 17, 19, 255.5, 257, -259, 500, 7e4, *spread])
    for number in FORMATS:
        for operand in (x, Const(x)):
            (narrow,) = b.apply("Cast", [operand], to=number)
            b.expect("Cast", [narrow], nearest(x, number), to=FLOAT)
    (like,) = b.apply("Reshape", [packed(E4M3FN, [0]), ints(1, 1)])
    b.expect("CastLike", [x, like], nearest(x, E4M3FN))
    (half,) = b.apply("Cast", [Const(x[:11] / 3)], to=onnx.TensorProto.FLOAT16)
    b.expect("Cast", [half], np.float32(np.float16(x[:11] / 3)), to=FLOAT)
    b.check(margin=1e-9)


def test_quantisation_saturates_at_the_ends_of_narrow_types():
    b = Bundle(opset=25)
    x = np.float32([[-20, -4.6, -1.1, 0], [0.9, 3.1, 4.4, 20]])
    half = Const(np.float32(0.5))
    for number, bits, low, high in [
        (UINT4, 4, 0, 15),
        (INT4, 4, -8, 7),
        (UINT2, 2, 0, 3),
        (INT2, 2, -2, 1),
    ]:
        zero = packed(number, 1, bits)
        levels = np.clip(np.rint(2 * x) + 1, low, high)
        (q,) = b.apply("QuantizeLinear", [x, half, zero])
        b.expect("DequantizeLinear", [q, half, zero], (levels - 1) / 2)
        (q,) = b.apply("QuantizeLinear", [Const(x), half], output_dtype=number)
        b.expect("DequantizeLinear", [q, half], np.clip(np.rint(2 * x), low, high) / 2)
    (zeros,) = b.apply("Identity", [packed(INT4, [14, 3], 4)])
    (q,) = b.apply("QuantizeLinear", [x, floats(0.5, 1), zeros], axis=0)
    b.expect("Cast", [q], np.int32([[-8, -8, -4, -2], [4, 6, 7, 7]]), to=onnx.TensorProto.INT32)
    for number in (E4M3FN, E5M2):
        (q,) = b.apply("QuantizeLinear", [x, Const(np.float32(1 / 32)), packed(number, 0)])
        b.expect("DequantizeLinear", [q, half], nearest(32 * x, number) / 2)
    b.check()


def test_narrow_floats_are_dequantised_with_their_fractions():
    b = Bundle(opset=24)
    for number in (E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, E2M1):
        bits = 4 if number == E2M1 else 8
        codes = np.arange(1, min(len(FORMATS[number]), 76))
        stored = packed(number, [codes, codes + 2 ** (bits - 1)], bits)
        expected = np.outer([0.75, -0.75], FORMATS[number][codes])
        b.expect("DequantizeLinear", [stored, Const(np.float32(0.75))], expected)
    scales = packed(E8M0, [125, 128])
    b.expect("DequantizeLinear", [np.int8([3, 5]), scales], [0.75, 10], axis=0, output_dtype=FLOAT)
    b.check("--output-bits", 24, margin=1e-6)


def test_long_integers_are_exact():
    b = Bundle(opset=18)
    x, high = np.array([10, 20]), [2**53 + 1, 2**62 + 101]
    cases = {
        "Sub": ([2**53, 2**62], [1, 101]),
        "Add": ([-(2**53), -(2**62) - 1], [1, 100]),
        "Mod": ([-1000], [n % -1000 for n in high]),
        "Div": ([2**53 + 2], [0, 511]),
        "BitwiseAnd": ([255], [1, 101]),
    }
    for op, (other, expected) in cases.items():
        (small,) = b.apply(op, [ints(*high), ints(*other)])
        b.expect("Add", [x, small], x + expected)
    (same,) = b.apply("Equal", [ints(*high), ints(2**53, 2**62 + 101)])
    b.expect("Where", [same, x, -x], [-10, 20])
    (end,) = b.apply("Unsqueeze", [Const(np.int64(2**63 - 1)), ints(0)])
    b.expect("Slice", [x, ints(1), end], x[1:])
    b.check()


def test_an_infinity_that_is_cast_and_dropped_is_no_long_integer():
    """T5 puts relative positions into buckets in this way."""
    b = Bundle()
    x = np.array([10, 20, 30])
    (length,) = b.apply("Size", [x])
    (steps,) = b.apply("Range", [Const(0), length, Const(1)])
    (logarithms,) = b.apply("Log", b.apply("Cast", [steps], to=FLOAT))
    (far,) = b.apply("Add", [*b.apply("Cast", [logarithms], to=onnx.TensorProto.INT64), Const(2)])
    (buckets,) = b.apply("Where", [*b.apply("Less", [steps, Const(1)]), steps, far])
    b.expect("Gather", [x, buckets], [10, 30, 30])
    b.check()


@pytest.mark.parametrize("op", ["ReduceSum", "ArgMax"])
def test_what_needs_the_low_bits_of_long_integers_is_refused(op):
    b = Bundle()
    (small,) = b.apply(op, [ints(2**60, 2**60 + 1, -(2**61))])
    b.expect("Add", [np.array([1]), small], [2])
    assert "integers beyond 2^53" in b.refusal()
