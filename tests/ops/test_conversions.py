import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import Case, Const, Input, Output, assert_close, check, interpreter, noise, one_op, run
from support.strategies import quantization, rngs, shapes

INTEGRAL = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
CAST_TYPES = [*INTEGRAL, "float16", "float32", "float64", "complex64"]
NARROW = ["int8", "uint8", "int16"]
PACKED_RANGES = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1)}


def there_and_back(x, first, second, dtype, **details):
    model = ModelBuilder()
    between, result = model.tensor(x.shape, dtype, **details), model.tensor(x.shape)
    model.op(first, [model.input(x.shape)], [between])
    model.op(second, [between], [result])
    return Case(model.build(result), [x])


def per_axis(rng, shape, dtype):
    axis = int(rng.integers(len(shape)))
    each = [quantization(rng, dtype) for _ in range(shape[axis])]
    return {key: [details[key] for details in each] for key in ("scale", "zero_point")} | {"axis": axis}


@pytest.mark.parametrize("source", CAST_TYPES)
def test_cast(source):
    x = noise(np.random.default_rng(0), (2, 77), source, 0 if source[0] == "u" else -100, 100)
    x[0, :9] = 0
    for target in CAST_TYPES:
        fits = source in ("float16", "complex64") and target[0] == "u"
        check(one_op("CAST", [np.abs(x).astype(source) if fits else x], target))


@pytest.mark.parametrize("target", INTEGRAL)
def test_cast_saturates(target):
    check(one_op("CAST", [np.float32([1e20, -1e20, np.nan, 300.7, -300.7, 70000, -1.5, 3e9])], target))


@pytest.mark.not_emulated("qemu's F16C flushes denormal halves, and real processors do not", on="Haswell")
def test_every_float16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        floats = halves.astype(np.float32)
        np.testing.assert_array_equal(run(one_op("DEQUANTIZE", [halves]), "builtin")[0], floats)
        for values in (floats, floats * np.float32(1 + 2**-11), floats * np.float32(3.3)):
            ours = run(one_op("CAST", [values], "float16"), "builtin")[0]
            np.testing.assert_array_equal(ours, values.astype(np.float16))


@pytest.mark.parametrize("dtype", ["bfloat16", *PACKED_RANGES])
def test_cast_through_types_that_numpy_lacks(dtype):
    x = noise(np.random.default_rng(0), (3, 45), "float32", *PACKED_RANGES.get(dtype, (-9, 9)))
    check(there_and_back(x, "CAST", "CAST", dtype))


@given(rngs, shapes(min_rank=1, max_size=9), st.sampled_from(NARROW), st.booleans())
def test_quantize(rng, shape, dtype, per_channel):
    details = per_axis(rng, shape, dtype) if per_channel else quantization(rng, dtype)
    check(one_op("QUANTIZE", [noise(rng, shape, low=-2, high=2)], Output(dtype, shape, **details)))


def test_quantize_rounds_ties_away_from_zero():
    x = np.float32([-2.5, -0.5, 0.49999997, 0.5, 1.5, 1e20, -1e20])
    ours = run(one_op("QUANTIZE", [x], Output("int8", scale=1.0)), "reference")
    assert_close(ours, [np.int8([-3, -1, 0, 1, 2, 127, -128])])


@given(rngs, shapes(min_rank=1, max_size=9), st.sampled_from(NARROW), st.booleans())
def test_dequantize(rng, shape, dtype, per_channel):
    details = per_axis(rng, shape, dtype) if per_channel and dtype != "int16" else quantization(rng, dtype)
    check(one_op("DEQUANTIZE", [Input(noise(rng, shape, dtype), **details)]))


@pytest.mark.parametrize("dtype", PACKED_RANGES)
@pytest.mark.parametrize("scale", [0.5, [0.5, 0.25, 2.0]])
def test_dequantize_packed(dtype, scale):
    stored = noise(np.random.default_rng(0), (3, 15), "int8", *PACKED_RANGES[dtype])
    ours = run(one_op("DEQUANTIZE", [Const(stored, dtype=dtype, scale=scale)]))
    assert_close(ours, [stored * np.float32(scale).reshape(-1, 1)])


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
def test_quantize_packed(dtype):
    x = noise(np.random.default_rng(0), (3, 15), low=-3, high=3)
    check(there_and_back(x, "QUANTIZE", "DEQUANTIZE", dtype, scale=0.3, zero_point=2))


@pytest.mark.parametrize(
    ("source", "target"),
    [(a, b) for a in [*NARROW, "int32"] for b in NARROW if (a, b) not in (("int16", "uint8"), ("int32", "uint8"))]
    + [("int16", "int32")],
)
@given(rngs)
def test_requantize(source, target, rng):
    x = Input(noise(rng, (300,), source), **quantization(rng, source) or {"scale": 0.01})
    check(one_op("QUANTIZE", [x], Output(target, **quantization(rng, target) or {"scale": 1e-6})))


@given(rngs, st.integers(2, 16))
def test_fake_quant(rng, bits):
    low = rng.uniform(-2, 0.2)
    check(one_op("FAKE_QUANT", [noise(rng, (50,), low=-3, high=3)], min=low, max=low + 2.5, num_bits=bits))


@pytest.mark.parametrize("name", ["REAL", "IMAG", "COMPLEX_ABS"])
@pytest.mark.parametrize(("dtype", "part"), [("complex64", "float32"), ("complex128", "float64")])
def test_complex_parts(name, dtype, part):
    for size, scale in [(1, 1), (41, 1), (9, 1e30)]:
        check(one_op(name, [noise(np.random.default_rng(0), (size,), dtype, -scale, scale)], part))


@given(rngs, st.sampled_from(["float32", "float64", "int32", "int64"]), st.integers(1, 9))
def test_bucketize(rng, dtype, count):
    boundaries = sorted(noise(rng, (count,), "int8", -9, 9).astype(float).tolist())
    check(one_op("BUCKETIZE", [noise(rng, (40,), "int8", -10, 10).astype(dtype)], "int32", boundaries=boundaries))


def numeric_verify(tolerance, output="float32"):
    options = {"tolerance": tolerance, "log_if_failed": True}
    inputs = [Input(np.int8([1, 5, 9]), scale=0.5, zero_point=1), np.float32([0.25, 2, 3])]
    return one_op("NumericVerify", inputs, output, custom_options=options)


def test_numeric_verify_gives_floats_whatever_type_the_file_stores():
    case = numeric_verify(5.0, Output("int8", (3,), scale=0.5, zero_point=1))
    assert_close(check(case), [np.float32([-0.25, 0, 1])])


def test_numeric_verify():
    assert_close(check(numeric_verify(5.0)), [np.float32([-0.25, 0, 1])])
    with pytest.raises(RuntimeError, match="element 2 is 1 from its reference 3"):
        run(numeric_verify(1.0))


def test_details_give_the_type_that_a_kernel_puts_in_place_of_the_file_s():
    loaded = interpreter(numeric_verify(5.0, Output("int8", (3,), scale=0.5)).model)
    loaded.allocate_tensors()
    assert loaded.get_output_details()[0]["dtype"] is np.float32
