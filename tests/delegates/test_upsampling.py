"""What the fused delegate does around an upsampling, against runs that keep every tensor."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.debug import fallback_reasons
from support import Case, assert_close, interpreter, noise, run
from support.graphs import RandomGraph
from support.strategies import rngs

DTYPES = ["float32", "int8", "uint8"]
resizes = st.sampled_from(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
modes = st.sampled_from([{}, {"align_corners": True}, {"half_pixel_centers": True}])


def resized(graph, name, x, size, mode):
    return graph.add(name, [x, graph.model.constant(size)], (x.shape[0], *size, x.shape[3]), x.encoding, **mode)


def pointwise(graph, x):
    return graph.slide("CONV_2D", x, 1, int(graph.rng.integers(1, 40)), stride=1)


def assert_fuses_faithfully(graph, *outputs, **limits):
    values = noise(graph.rng, graph.images[0].shape, graph.dtype, **limits)
    case = Case(graph.model.build(*outputs), [values], calls=2)
    fused = interpreter(case.model, "fused")
    fused.allocate_tensors()
    assert fallback_reasons(fused) == {}
    assert_close(run(case, "fused", num_threads=2), run(case, "fused", experimental_preserve_all_tensors=True))


@pytest.mark.parametrize("dtype", DTYPES)
@given(rngs, resizes, modes, st.booleans())
def test_pixelwise_operators_after_a_resize(dtype, rng, name, mode, tapped):
    graph = RandomGraph(rng, dtype, tuple(rng.integers((1, 1, 1, 12), (3, 5, 5, 40)).tolist()))
    large = resized(graph, name, graph.images[0], rng.integers(1, 15, 2).tolist(), mode)
    result = graph.activation(pointwise(graph, graph.activation(large) if rng.random() < 0.3 else large))
    assert_fuses_faithfully(graph, result.index, *[large.index] * tapped)


@pytest.mark.parametrize("dtype", DTYPES)
@given(rngs, resizes, modes, st.sampled_from([2, 8]), st.permutations(range(4)))
def test_a_convolution_of_a_concatenation_with_upsampled_parts(dtype, rng, name, mode, factor, order):
    graph = RandomGraph(rng, dtype, (int(rng.choice([1, 1, 2])), 8, 8, int(rng.integers(16, 40))))
    x = graph.images[0]
    window = dict.fromkeys(("stride_w", "stride_h", "filter_width", "filter_height"), factor)
    small = graph.add("MAX_POOL_2D", [x], (x.shape[0], 8 // factor, 8 // factor, x.shape[3]), x.encoding, **window)
    parts = [resized(graph, name, small, [8, 8], mode), x, graph.add("RELU", [x], x.shape, x.encoding)]
    parts.append(resized(graph, name, graph.add("RELU", [small], small.shape, x.encoding), [8, 8], mode))
    parts = [parts[index] for index in order if index == 0 or rng.random() < 0.7]
    joined = graph.add("CONCATENATION", parts, (*x.shape[:3], x.shape[3] * len(parts)), x.encoding, axis=3)
    assert_fuses_faithfully(graph, graph.silu(pointwise(graph, joined)).index)


@given(rngs, modes, st.sampled_from([None, "REFLECT", "SYMMETRIC"]), st.integers(2, 4), st.booleans())
def test_a_convolution_of_doubled_pixels(rng, mode, mirror, size, tapped):
    graph = RandomGraph(rng, "float32", tuple(rng.integers((1, 2, 2, 1), (3, 12, 12, 40)).tolist()))
    batch, height, width, depth = graph.images[0].shape
    x = large = resized(graph, "RESIZE_NEAREST_NEIGHBOR", graph.images[0], [2 * height, 2 * width], mode)
    if mirror:
        border = graph.model.constant([[0, 0], [1, 1], [1, 1], [0, 0]])
        x = graph.add("MIRROR_PAD", [x, border], (batch, 2 * height + 2, 2 * width + 2, depth), x.encoding, mode=mirror)
    padding = graph.pick(["SAME", "VALID", "VALID"])
    result = graph.activation(graph.slide("CONV_2D", x, size, int(rng.integers(1, 40)), 1, padding))
    assert_fuses_faithfully(graph, result.index, *[large.index] * tapped)


@pytest.mark.parametrize("dtype", DTYPES)
@given(rngs, modes, st.sampled_from(["int32", "int64"]))
def test_the_largest_channel_of_a_resized_image(dtype, rng, mode, index_type):
    graph = RandomGraph(rng, dtype, tuple(rng.integers(1, (3, 8, 8, 30)).tolist()))
    large = resized(graph, "RESIZE_BILINEAR", graph.images[0], rng.integers(8, 60, 2).tolist(), mode)
    operands, indices = [large.index, graph.model.constant(3)], graph.model.tensor(large.shape[:3], index_type)
    graph.model.op("ARG_MAX", operands, indices, output_type=index_type.upper())
    assert_fuses_faithfully(graph, indices)
    # Few distinct values make many ties.
    assert_fuses_faithfully(graph, indices, low=0, high=3)


@pytest.mark.parametrize("target", ["bool", "uint8", "int16", "int32", "int64"])
@given(rngs, resizes, modes, st.sampled_from([1, 3]))
def test_a_cast_after_a_resize(target, rng, name, mode, size):
    graph = RandomGraph(rng, "float32", (1, size, size, 5))
    large = resized(graph, name, graph.images[0], [7, 6], mode)
    cast = graph.model.op("CAST", [large.index], graph.model.tensor(large.shape, target))
    assert_fuses_faithfully(graph, cast, low=0, high=100)
