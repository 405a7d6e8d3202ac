"""What the XNNPACK delegate takes, declines and shares. tests/ops holds every operator's answers on it too."""

import multiprocessing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlite
from emulation.plugin import needs_posix
from fastlite import _core
from fastlite.builder import ModelBuilder
from fastlite.debug import delegation_metadata, fallback_reasons
from support import Case, Const, Input, Output, assert_close, check, interpreter, noise, one_op, run
from support.invocation import outputs_of
from support.strategies import quantization, rngs

XNNPACK = ("xnnpack",)
ALL_TYPES = ("float32", "int8", "uint8")
SLIDE = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
IMAGE = (2, 6, 6, 4)


def reasons(case):
    loaded = interpreter(case.model, "xnnpack")
    outputs_of(loaded, case.inputs)
    return list(fallback_reasons(loaded).values())


def check_delegated(case):
    assert reasons(case) == []
    check(case, backends=XNNPACK)


def steps(case):
    loaded = interpreter(case.model, "xnnpack")
    outputs_of(loaded, case.inputs)
    return [(name, nodes) for name, _, _, nodes, depth, *_ in _core.profile(loaded, loaded.invoke) if depth == 1]


def alike(name, dtype, operands=(), *, inputs=1, outputs=1, shape=IMAGE, leading=(), **options):
    """An operator whose tensors all have one type and quantization."""
    rng = np.random.default_rng(0)
    details = quantization(rng, dtype, span=4)
    fed = [Input(noise(rng, shape, dtype), **details) for _ in range(inputs)]
    return one_op(name, [*leading, *fed, *operands], [Output(dtype, **details)] * outputs, **options)


def weighted(name, numerics, filter_shape, *, axis=0, shape=IMAGE, **options):
    rng = np.random.default_rng(0)
    dtype, stored = {"hybrid": ("float32", "int8"), "int4": ("float32", "int4")}.get(numerics, (numerics, numerics))
    encoding, channels = quantization(rng, dtype), filter_shape[axis]
    scale = rng.uniform(0.002, 0.004, 1 if stored == "uint8" else channels).astype("float32")
    details = {} if stored == "float32" else {"scale": scale, "zero_point": 120 * (stored == "uint8"), "axis": axis}
    bounds = {"int4": ("int8", -7, 7), "int8": ("int8", -127, 127)}.get(stored, (stored,))
    weights = Const(noise(rng, filter_shape, *bounds), dtype=stored, **details)
    bias = (
        Const(noise(rng, channels, "int32"), scale=scale * encoding["scale"])
        if encoding
        else Const(noise(rng, channels))
    )
    x = Input(noise(rng, shape, dtype), **encoding)
    operands = [[2, 12, 12, channels], weights, x, bias] if name == "TRANSPOSE_CONV" else [x, weights, bias]
    return one_op(name, operands, Output(dtype, **quantization(rng, dtype, span=8)), **options)


PRODUCTS = {
    "CONV_2D": ((5, 3, 3, 4), SLIDE, (*ALL_TYPES, "hybrid")),
    "DEPTHWISE_CONV_2D": ((1, 3, 3, 4), {"axis": 3, "depth_multiplier": 1, **SLIDE}, ALL_TYPES),
    "TRANSPOSE_CONV": ((5, 3, 3, 4), SLIDE, (*ALL_TYPES, "hybrid")),
    "FULLY_CONNECTED": ((5, 24), {}, (*ALL_TYPES, "hybrid", "int4")),
}
EVERY_PRODUCT = [(name, numerics) for name, (_, _, kinds) in PRODUCTS.items() for numerics in kinds]


def product(name, numerics):
    filter_shape, options, _ = PRODUCTS[name]
    return weighted(name, numerics, filter_shape, **options)


@pytest.mark.parametrize(("name", "numerics"), EVERY_PRODUCT)
def test_it_takes_the_operators_with_weights(name, numerics):
    check_delegated(product(name, numerics))


@pytest.mark.parametrize("dtype", ALL_TYPES)
@pytest.mark.parametrize(
    ("name", "details"),
    [
        ("ADD", {"inputs": 2, "fused_activation_function": "RELU"}),
        ("SUB", {"inputs": 2}),
        ("MUL", {"inputs": 2}),
        ("RELU6", {}),
        ("HARD_SWISH", {}),
        ("LEAKY_RELU", {"alpha": 0.25}),
        ("MAX_POOL_2D", {"filter_height": 3, "filter_width": 3, **SLIDE}),
        ("AVERAGE_POOL_2D", {"filter_height": 6, "filter_width": 6, **SLIDE, "padding": "VALID"}),
        ("RESIZE_BILINEAR", {"operands": [[9, 4]], "half_pixel_centers": True}),
        ("MEAN", {"operands": [[1, 3]]}),
        ("RESHAPE", {"operands": [[-1, 3]]}),
        ("TRANSPOSE", {"operands": [[3, 0, 2, 1]]}),
        ("CONCATENATION", {"inputs": 7, "axis": 2}),
        ("PACK", {"inputs": 2, "axis": 4, "values_count": 2}),
        ("SPLIT", {"leading": [1], "outputs": 6, "num_splits": 6}),
        ("UNPACK", {"outputs": 4, "num": 4, "axis": 3}),
        ("SLICE", {"operands": [[1, 0, 2, 1], [1, 6, 3, 2]]}),
        ("PAD", {"operands": [[[0, 0], [1, 2], [0, 1], [3, 0]]]}),
        ("DEPTH_TO_SPACE", {"block_size": 2}),
        ("SPACE_TO_DEPTH", {"block_size": 3}),
    ],
)
def test_it_takes_the_other_operators(name, details, dtype):
    check_delegated(alike(name, dtype, **details))


@given(rngs, st.sampled_from([(), (1,), (3,), (2, 3)]), st.booleans(), st.booleans(), st.sampled_from([Input, Const]))
def test_it_takes_matrix_products(rng, batch, adj_x, adj_y, second):
    a = noise(rng, (2, 1, *(5, 3)[:: 1 if adj_x else -1]))
    b = noise(rng, (*batch, *(4, 5)[:: 1 if adj_y else -1]))
    check_delegated(one_op("BATCH_MATMUL", [a, second(b)], adj_x=adj_x, adj_y=adj_y))


@pytest.mark.parametrize("name", ["EXP", "LOG", "SQRT", "RSQRT", "LOGISTIC", "TANH", "ELU", "ROUND", "HARD_SWISH"])
def test_functions_are_right_at_the_ends_of_their_range(name):
    case = one_op(name, [np.float32([-np.inf, -1e30, -200, -1, 0, 1e-30, 0.5, 2.5, 200, 1e30, np.inf])])
    (ours,), (builtin,) = run(case, "xnnpack"), run(case, "builtin")
    np.testing.assert_allclose(ours, builtin, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("mask", [-1e9, -1e30, np.finfo("float32").min, -np.inf])
def test_softmax_takes_masks(mask):
    (ours,) = run(one_op("SOFTMAX", [np.float32([[1, mask] * 40])], beta=1.0), "xnnpack")
    np.testing.assert_allclose(ours, [[1 / 40, 0] * 40], rtol=1e-6)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (lambda: alike("SIN", "float32"), "XNNPACK has no SIN operator"),
        (lambda: alike("GATHER", "float32", [[0]]), "XNNPACK has no GATHER operator"),
        (lambda: alike("ADD", "int32", inputs=2), "does not take int32"),
        (lambda: alike("RELU", "float32", shape=(1,) * 7), "rank 7"),
        (lambda: alike("RELU", "float32", shape=(2, 0)), "empty"),
        (lambda: alike("MAXIMUM", "int8", inputs=2), "only in float32"),
        (lambda: alike("SOFTMAX", "float32", beta=2.0), "beta is 2"),
        (lambda: alike("STRIDED_SLICE", "float32", [[0], [5], [2]], shape=(5,)), "stride of 1"),
        (lambda: alike("AVERAGE_POOL_2D", "uint8", filter_height=3, filter_width=3, **SLIDE), "padding"),
        (lambda: alike("CONV_2D", "float32", [[0.0, 0.0]], inputs=2, **SLIDE), "weights are not constant"),
        (lambda: product("DEPTHWISE_CONV_2D", "hybrid"), "dynamic-range depthwise"),
        (lambda: one_op("ADD", [Input(np.int8([1]), scale=1e-6)] * 2, Output("int8", scale=1)), "ratio of its scales"),
    ],
)
def test_it_says_why_it_declines(case, reason):
    (given_reason,) = reasons(case())
    assert given_reason.startswith("xnnpack: ")
    assert reason in given_reason


@pytest.mark.parametrize("tapped", [False, True])
def test_a_convolution_absorbs_padding_and_clamps_that_nothing_else_needs(tapped):
    rng, model = np.random.default_rng(0), ModelBuilder()
    padded = model.op("PAD", [model.input(IMAGE), model.constant([[0, 0], [0, 1], [2, 0], [0, 0]])], model.tensor())
    operands = [padded, model.constant(noise(rng, (3, 3, 3, 4))), model.constant(noise(rng, 3))]
    summed = model.op("CONV_2D", operands, model.tensor(), **SLIDE | {"padding": "VALID"})
    clamped = model.op("RELU_N1_TO_1", [summed], model.tensor())
    case = Case(model.build(clamped, *([padded, summed] if tapped else [])), [noise(rng, IMAGE)])
    apart = [("PAD", (0,)), ("CONV_2D", (1,)), ("RELU_N1_TO_1", (2,))]
    assert steps(case) == (apart if tapped else [("PAD+CONV_2D+RELU_N1_TO_1", (0, 1, 2))])
    check_delegated(case)


@given(rngs, st.lists(st.tuples(st.sampled_from(["RESHAPE", "NEG"]), st.integers(0, 99), st.booleans()), min_size=1))
def test_reshapes_share_memory_safely(rng, nodes):
    model = ModelBuilder()
    tensors, values, kept = [model.input((12,))], [noise(rng, 12)], []
    for name, choice, is_output in nodes:
        source = choice % len(tensors)
        shape = [[3, 4], [12], [2, 6]][choice % 3]
        operands = [tensors[source], model.constant(shape)] if name == "RESHAPE" else [tensors[source]]
        tensors.append(model.op(name, operands, model.tensor()))
        values.append(values[source].reshape(shape) if name == "RESHAPE" else -values[source])
        kept += [len(tensors) - 1] * is_output
    kept = kept or [-1]
    case = Case(model.build(*(tensors[i] for i in kept)), values[:1], calls=2)
    assert_close(run(case, "xnnpack"), [values[i] for i in kept] * 2)


@pytest.mark.parametrize(("name", "numerics"), EVERY_PRODUCT)
def test_a_clone_uses_the_packed_weights_and_outlives_the_original(name, numerics):
    case = product(name, numerics)
    original = interpreter(case.model, "xnnpack")
    expected = outputs_of(original, case.inputs)
    clone = original.clone()
    original.close()
    np.testing.assert_array_equal(outputs_of(clone, case.inputs), expected)


def test_resizing_does_not_read_the_weights_again(tmp_path):
    case, path = weighted("CONV_2D", "float32", (256, 3, 3, 256), shape=(1, 4, 4, 256), **SLIDE), tmp_path / "model"
    path.write_bytes(case.model)
    resolver = fastlite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    loaded = fastlite.Interpreter(path, None, [fastlite.XNNPackDelegate()], experimental_op_resolver_type=resolver)
    outputs_of(loaded, case.inputs)
    path.write_bytes(b"")
    larger = [noise(np.random.default_rng(1), (2, 5, 3, 256))]
    assert_close(outputs_of(loaded.clone(), larger), run(Case(case.model, larger), "builtin"))
    assert delegation_metadata(loaded).is_node_delegated == [True, False]


@needs_posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.not_emulated("qemu-user aborts when a forked child starts threads")
def test_its_threads_work_after_fork():
    case = weighted("CONV_2D", "float32", (32, 3, 3, 16), shape=(1, 64, 64, 16), **SLIDE)
    loaded = interpreter(case.model, "xnnpack", num_threads=2)
    expected = outputs_of(loaded, case.inputs)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_close(outputs_of(loaded, case.inputs), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
