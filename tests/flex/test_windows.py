"""Convolutions, pools and their gradients, against one NumPy model of sliding windows."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import interpreter
from support.flex import assert_same, check_flex, one_flex_op
from support.strategies import rngs


@dataclass
class Layer:
    x: np.ndarray
    attributes: dict
    taps: np.ndarray
    """For each position and each place in its window, the pixel under it, or -1."""
    channels_first: bool

    def patches(self, filler=0.0):
        """[batch, positions..., window..., channels]"""
        pixels = self.x.astype("f8").reshape(len(self.x), -1, self.x.shape[-1])
        return np.where(self.taps[..., None] < 0, filler, pixels[:, self.taps])

    def spread(self, patches):
        """The transpose of `patches`."""
        pixels = np.zeros((len(self.x), self.x[0, ..., 0].size + 1, self.x.shape[-1]))
        np.add.at(pixels, (slice(None), self.taps), patches)
        return pixels[:, :-1].reshape(self.x.shape)

    def stored(self, image):
        return np.ascontiguousarray(np.moveaxis(image, -1, 1)) if self.channels_first else image


def draw(rng, axes, paddings=("SAME", "VALID", "EXPLICIT"), dilates=True, may_transpose=True, largest=9):
    sizes, strides = rng.integers(1, 4, (2, axes))
    dilations = rng.integers(1, 2 + dilates, axes)
    inputs, extents = rng.integers(5, largest, axes), (sizes - 1) * dilations + 1
    padding, margins = str(rng.choice(paddings)), np.zeros((axes, 2), int)
    if padding == "SAME":
        total = np.maximum((-(-inputs // strides) - 1) * strides + extents - inputs, 0)
        margins = np.stack([total // 2, total - total // 2], 1)
    elif padding == "EXPLICIT":
        margins = rng.integers(0, sizes[:, None] + 2 * dilates, (axes, 2))
    numbers = np.pad(np.arange(inputs.prod()).reshape(inputs), margins, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, extents)
    taps = windows[tuple(slice(None, None, step) for step in (*strides, *dilations))]
    first = may_transpose and bool(rng.integers(2))

    def listed(values, neutral=1):
        values = [[neutral] * values[0].size, *values.reshape(axes, -1).tolist()]
        values.insert(1 if first else len(values), values[0])
        return [value for entry in values for value in entry]

    attributes = {"padding": padding, "strides": listed(strides)}
    attributes |= {"dilations": listed(dilations)} if dilates else {"ksize": listed(sizes)}
    if may_transpose:
        attributes["data_format"] = {2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}[axes][first]
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = listed(margins, 0)
    x = rng.normal(size=(rng.integers(1, 4), *inputs, rng.integers(1, 7))).astype("f4")
    return Layer(x, attributes, taps, first)


CONVOLUTIONS = {
    "Conv2D": ("Conv2DBackpropInput", "Conv2DBackpropFilter", "nyxijc", "ijco", "nyxo"),
    "Conv3D": ("Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", "nzyxijkc", "ijkco", "nzyxo"),
    "DepthwiseConv2dNative": (
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
        *("nyxijc", "ijcm", "nyxcm"),
    ),
}


def check_convolution(name, layer, rng):
    of_input, of_filter, patch, weight, output = CONVOLUTIONS[name]
    patches, x = layer.patches(), layer.stored(layer.x)
    weights = rng.normal(size=(*patches.shape[layer.x.ndim - 1 :], rng.integers(1, 4))).astype("f4")
    y = np.einsum(f"{patch},{weight}->{output}", patches, weights)
    gradient = rng.normal(size=y.shape).astype("f4")
    flat_y, flat_gradient = (layer.stored(each.reshape(*y.shape[: x.ndim - 1], -1)) for each in (y, gradient))
    check_flex(name, [x, weights], flat_y, **layer.attributes)
    expected = layer.stored(layer.spread(np.einsum(f"{output},{weight}->{patch}", gradient, weights)))
    check_flex(of_input, [x.shape, weights, flat_gradient], expected, **layer.attributes)
    expected = np.einsum(f"{patch},{output}->{weight}", patches, gradient)
    check_flex(of_filter, [x, weights.shape, flat_gradient], expected, **layer.attributes)


@pytest.mark.parametrize("name", CONVOLUTIONS)
@given(rng=rngs)
def test_convolutions_and_their_gradients(name, rng):
    check_convolution(name, draw(rng, 3, ("SAME", "VALID")) if name == "Conv3D" else draw(rng, 2), rng)


@pytest.mark.parametrize("seed", range(3))
def test_a_filter_s_gradient_over_many_positions(seed):
    rng = np.random.default_rng(seed)
    check_convolution("Conv2D", draw(rng, 2, largest=150), rng)


def windows_in_rows(layer, filler):
    patches = layer.patches(filler)
    return patches.reshape(*patches.shape[: layer.x.ndim - 1], -1, patches.shape[-1])


@given(rngs, st.sampled_from([2, 3]))
def test_average_pools_and_their_gradients(rng, axes):
    name, layer = "AvgPool" + "3D" * (axes == 3), draw(rng, axes, ("SAME", "VALID"), dilates=False)
    inside = ~np.isnan(windows_in_rows(layer, np.nan))
    y, x = np.nanmean(windows_in_rows(layer, np.nan), -2), layer.stored(layer.x)
    check_flex(name, [x], layer.stored(y), **layer.attributes)
    gradient = rng.normal(size=y.shape).astype("f4")
    shares = inside * (gradient / inside.sum(-2))[..., None, :]
    expected = layer.stored(layer.spread(shares.reshape(layer.patches().shape)))
    check_flex(f"{name}Grad", [x.shape, layer.stored(gradient)], expected, **layer.attributes)


@given(rngs, st.sampled_from([2, 3]))
def test_maximum_pools_and_their_gradients_with_ties(rng, axes):
    name, layer = "MaxPool" + "3D" * (axes == 3), draw(rng, axes, dilates=False)
    layer.x = layer.x.round()
    rows, x = windows_in_rows(layer, -np.inf), layer.stored(layer.x)
    y = layer.stored(rows.max(-2).astype("f4"))
    check_flex(name, [x], y, **layer.attributes)
    chosen = rows == rows.max(-2, keepdims=True)
    if axes == 2:
        chosen &= chosen.cumsum(-2) == 1
    gradient = rng.normal(size=rows.max(-2).shape).astype("f4")
    expected = layer.spread((chosen * gradient[..., None, :]).reshape(layer.patches().shape))
    check_flex(f"{name}Grad", [x, y, layer.stored(gradient)], layer.stored(expected), **layer.attributes)


@given(rngs, st.booleans(), st.sampled_from(["int32", "int64"]))
def test_the_places_of_maxima(rng, counts_batch, index_type):
    layer = draw(rng, 2, ("SAME", "VALID"), dilates=False, may_transpose=False)
    x = layer.x = layer.x.round()
    rows = windows_in_rows(layer, -np.inf)
    taps = np.broadcast_to(layer.taps.reshape(*rows.shape[1:-1], 1), rows.shape)
    inside = np.take_along_axis(taps, rows.argmax(-2, keepdims=True), -2)[..., 0, :] * x.shape[3] + range(x.shape[3])
    overall = inside + np.arange(len(x)).reshape(-1, 1, 1, 1) * x[0].size
    places = (overall if counts_batch else inside).astype(index_type)
    attributes = layer.attributes | {"include_batch_in_index": counts_batch}
    check_flex("MaxPoolWithArgmax", [x], (rows.max(-2), places), **attributes)
    gradient = rng.normal(size=places.shape).astype("f4")
    expected = np.bincount(overall.ravel().astype(np.intp), gradient.ravel(), x.size).reshape(x.shape)
    check_flex("MaxPoolGradWithArgmax", [x, gradient, places], expected, **attributes)


@given(rngs)
def test_patches(rng):
    layer = draw(rng, 2, ("SAME", "VALID"), may_transpose=False)
    attributes = layer.attributes | {"ksizes": [1, *layer.taps.shape[2:], 1]}
    attributes["rates"] = attributes.pop("dilations")
    patches = layer.patches()
    check_flex("ExtractImagePatches", [layer.x], patches.reshape(*patches.shape[:3], -1), **attributes)


@pytest.mark.parametrize("kind", ["Bilinear", "NearestNeighbor"])
@pytest.mark.parametrize("option", ["align_corners", "half_pixel_centers", None])
@pytest.mark.parametrize("size", [(7, 9), (2, 3)])
def test_a_resize_s_gradient_is_its_transpose(kind, option, size):
    attributes = {option: True} if option else {}
    content, fed = one_flex_op(f"Resize{kind}", [np.eye(20, dtype="f4").reshape(20, 4, 5, 1), size], ["f4"], attributes)
    (matrix,) = interpreter(content).run(*fed)
    assert_same(matrix.sum(0), np.ones((*size, 1)))
    gradient = np.random.default_rng(0).normal(size=(2, *size, 3)).astype("f4")
    expected = np.einsum("pyx,nyxc->npc", matrix[..., 0], gradient).reshape(2, 4, 5, 3)
    second = np.zeros(expected.shape, "f4") if kind == "Bilinear" else [4, 5]
    check_flex(f"Resize{kind}Grad", [gradient, second], expected, **attributes)


@pytest.mark.parametrize(
    ("method", "expected"),
    [("bilinear", [[0, 1.5, 3], [9, 7.5, 6], [2, 9, 9]]), ("nearest", [[0, 2, 3], [9, 8, 6], [2, 9, 9]])],
)
def test_crops(method, expected):
    """A whole row, a row of the second image from right to left, and a box that leaves the image."""
    images = np.uint8([[[0, 1, 2, 3]] * 2, [[6, 7, 8, 9]] * 2])[..., None]
    boxes = np.float32([[0, 0, 1, 1], [0, 1, 0, 0], [0, 2 / 3, 0, 2]])
    expected = np.float32(expected).reshape(3, 1, 3, 1)
    check_flex("CropAndResize", [images, boxes, [0, 1, 0], [1, 3]], expected, method=method, extrapolation_value=9.0)


@pytest.mark.parametrize(("per_class", "pads", "chosen", "room"), [(5, False, 4, 5), (1, True, 2, 2)])
def test_suppression_by_class(per_class, pads, chosen, room):
    boxes = np.float32([[0, 0, 0.5, 0.5], [0.5, 0.5, 0, 0.1], [0.6, 0.6, 1.5, 1]])
    scores = np.float32([[0.9, 0.3], [0.8, 0.7], [0.6, 0.4]])

    def padded(values):
        return np.pad(values[:chosen], [(0, room - chosen)] + [(0, 0)] * (values.ndim - 1))[None]

    best = boxes[[0, 1, 2, 2]].clip(0, 1), np.float32([0.9, 0.7, 0.6, 0.4]), np.float32([0, 1, 0, 1])
    inputs = [boxes[None, :, None], scores[None], per_class, 5, 0.5, 0.2]
    check_flex("CombinedNonMaxSuppression", inputs, (*map(padded, best), np.int32([chosen])), pad_per_class=pads)
