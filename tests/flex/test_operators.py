"""The Flex operators of one step, against NumPy."""

import math

import numpy as np
import pytest

from fastlite.builder import ModelBuilder
from support import BACKENDS, interpreter
from support.flex import Sizes, Type, assert_same, check_flex, flex, one_flex_op

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 3, 4)).astype("f4") * 3
SQUARE = RNG.normal(size=(4, 4)).astype("f4")
POSITIVE = RNG.uniform(1, 3, (3, 1)).astype("f4")


def run(name, inputs, types, **attributes):
    content, fed = one_flex_op(name, inputs, types, attributes)
    return interpreter(content).run(*fed)


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Erf": np.vectorize(math.erf),
    "Erfc": np.vectorize(math.erfc),
    "Expm1": np.expm1,
    "Inv": np.reciprocal,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "Log1p": np.log1p,
    "Reciprocal": np.reciprocal,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Tan": np.tan,
}
SIZES = np.concatenate([np.geomspace(1e-20, 80, 500), np.linspace(0, 5, 501), [np.inf, np.nan]])


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14), ("float16", 2e-3)])
def test_a_function_keeps_its_digits_everywhere(name, dtype, tolerance):
    with np.errstate(all="ignore"):
        x = np.concatenate([SIZES, -SIZES]).astype(dtype)
        expected = FUNCTIONS[name](x.astype("f8"))
        expected = expected if expected.dtype == bool else expected.astype(dtype)
    (found,) = run(name, [x], [expected.dtype])
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=np.finfo(dtype).tiny)


UNARY = {"Abs": abs, "Ceil": np.ceil, "Cos": np.cos, "Exp": np.exp, "Floor": np.floor, "Neg": np.negative}
UNARY |= {"Rint": np.rint, "Round": np.rint, "Sign": np.sign, "Sin": np.sin, "Square": np.square, "Tanh": np.tanh}
UNARY |= {"Sigmoid": lambda x: 1 / (1 + np.exp(-x)), "ZerosLike": np.zeros_like, "OnesLike": np.ones_like}
UNARY |= dict.fromkeys(["Identity", "Snapshot", "StopGradient", "PreventGradient", "CheckNumerics"], np.copy)
OF_POSITIVE = {"Log": np.log, "Sqrt": np.sqrt, "Rsqrt": lambda x: x**-0.5, "L2Loss": lambda x: (x * x).sum() / 2}
BINARY = {"Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "FloorDiv": np.floor_divide}
BINARY |= {"FloorMod": np.mod, "Maximum": np.maximum, "Minimum": np.minimum, "Equal": np.equal, "Less": np.less}
BINARY |= {"NotEqual": np.not_equal, "LessEqual": np.less_equal, "Greater": np.greater}
BINARY |= {"GreaterEqual": np.greater_equal, "AddN": np.add}
OF_FLOATS = {"Div": np.divide, "RealDiv": np.divide, "Atan2": np.arctan2, "Pow": np.power}
OF_FLOATS |= {"SquaredDifference": lambda a, b: (a - b) ** 2}


@pytest.mark.parametrize("name", UNARY | OF_POSITIVE)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unary_twins(name, dtype):
    x = (X if name in UNARY else POSITIVE).astype("float32" if name == "L2Loss" else dtype)
    check_flex(name, [x], (UNARY | OF_POSITIVE)[name](x))


@pytest.mark.parametrize("name", BINARY | OF_FLOATS)
def test_binary_twins_broadcast(name):
    for dtype in ["float32", "float64"] + ["int32", "int64"] * (name in BINARY):
        a, b = X[:, :1].round().astype(dtype), POSITIVE.round().astype(dtype)
        check_flex(name, [a, b], (BINARY | OF_FLOATS)[name](a, b))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_chain_of_float64_keeps_its_precision(backend):
    model, x = ModelBuilder(), X.astype("f8") / 7

    def op(name, *inputs):
        return flex(model, name, [each if isinstance(each, int) else model.constant(each) for each in inputs], new())

    def new():
        return model.tensor((), "float64")

    given = model.input(x.shape, "float64")
    gated = op("Mul", given, op("Sigmoid", given))
    result = op(
        "RealDiv", op("Maximum", op("Pow", op("Sub", gated, np.float64(0.1)), np.float64(2)), np.float64(0)), given
    )
    assert_same(interpreter(model.build(result), backend).run(x)[0], (x / (1 + np.exp(-x)) - 0.1) ** 2 / x, 1e-14)


@pytest.mark.parametrize("name", ["Sum", "Mean", "Max", "Min", "Prod", "All", "Any"])
@pytest.mark.parametrize("keeps", [False, True])
def test_reductions(name, keeps):
    x = X > -3 if name in ("All", "Any") else X
    check_flex(name, [x, [0, -1]], getattr(np, name.lower())(x, (0, -1), keepdims=keeps), keep_dims=keeps)


def scattered(combine):
    result = X.copy()
    for point, update in zip(POINTS, SQUARE, strict=False):
        result[tuple(point)] = combine(result[tuple(point)], update)
    return result


def with_slice_of_sevens():
    result = X.copy()
    result[1, ::-2] = 7
    return result


POINTS, MARGINS = [[1, 2], [0, 0], [1, 2]], [[0, 1], [2, 0], [1, 1]]
ZEROS, INFINITIES = np.float32([0, 0, 2]), np.float32([0, np.inf, 4])
Z = (X + 1j * X[::-1]).astype("c8")
SHIFTED = X - X.max(-1, keepdims=True)
BOXES, SCORES = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.5], [0, 0, 1, 0.9]]), np.float32([0.9, 0.7, 0.8])
# A name, the inputs, the outputs, and the attributes if there are any.
CASES = [
    ("Angle", [Z], np.angle(Z)),
    ("ArgMax", [X, -2], X.argmax(-2), {"output_type": Type("int64")}),
    ("ArgMin", [X, 0], X.argmin(0).astype("i4")),
    ("BatchMatMulV2", [X, SQUARE], X @ SQUARE.T, {"adj_y": True}),
    ("BiasAdd", [X, SQUARE[0]], X + SQUARE[0], {"data_format": "NHWC"}),
    ("BiasAdd", [X, POSITIVE[:, 0]], X + POSITIVE, {"data_format": "NCHW"}),
    ("Bitcast", [X], X.view("i4")),
    ("BroadcastTo", [POSITIVE, X.shape], np.broadcast_to(POSITIVE, X.shape)),
    ("Bucketize", [X], np.digitize(X, [-0.5, 2]).astype("i4"), {"boundaries": [-0.5, 2.0]}),
    ("Cast", [X], X.astype("i4"), {"Truncate": False}),
    ("ClipByValue", [X, -1.0, 2.0], X.clip(-1, 2)),
    ("Complex", [X, 2.0], (X + 2j).astype("c8")),
    ("Concat", [1, X, -X], np.concatenate([X, -X], 1)),
    ("ConcatV2", [X, -X, -1], np.concatenate([X, -X], -1), {"N": 2}),
    ("Conj", [Z], Z.conj()),
    ("Cumsum", [X, 1], X.sum(1, keepdims=True) - X.cumsum(1), {"exclusive": True, "reverse": True}),
    ("DivNoNan", [INFINITIES, ZEROS], np.float32([0, 0, 2])),
    ("DynamicStitch", [[0, 3], 1, [3, 2], SQUARE[:2], SQUARE[2], SQUARE[2:]], SQUARE[[0, 2, 3, 2]]),
    ("Elu", [X], np.where(X > 0, X, np.expm1(X))),
    ("EnsureShape", [X], X, {"shape": Sizes((2, -1, 4))}),
    ("ExpandDims", [X, -1], X[..., None]),
    ("FFT", [Z[..., :3].copy()], np.fft.fft(Z[..., :3]).astype("c8")),
    ("GatherV2", [X, [[2], [0]], 1], np.stack([X[0, [2]], X[1, [0]]]), {"batch_dims": 1}),
    ("IFFT", [Z], np.fft.ifft(Z).astype("c8")),
    *[("IRFFT", [Z, [n]], np.fft.irfft(Z, n)) for n in (4, 6, 7, 10)],
    ("IdentityN", [X, POSITIVE], (X, POSITIVE)),
    ("InvertPermutation", [np.int32([2, 0, 1])], np.int32([1, 2, 0])),
    ("LRN", [X[None]], X[None] / np.sqrt(1 + (X**2).sum(-1, keepdims=True))),
    ("LeakyRelu", [X], np.where(X > 0, X, X / 5)),
    ("LeakyRelu", [X], np.where(X > 0, X, X * 2), {"alpha": 2.0}),
    ("MatMul", [SQUARE, -SQUARE], -SQUARE.T @ SQUARE, {"transpose_a": True, "transpose_b": False, "grad_a": False}),
    ("MatrixBandPart", [X, -1, 0], np.tril(X)),
    ("MatrixBandPart", [X, 1, 2], np.triu(np.tril(X, 2), -1)),
    ("MirrorPad", [X, MARGINS], np.pad(X, MARGINS, "symmetric"), {"mode": "SYMMETRIC"}),
    ("MulNoNan", [INFINITIES, ZEROS], np.float32([0, 0, 8])),
    ("NonMaxSuppressionV3", [BOXES, SCORES, 3, 0.5, 0.0], np.int32([0, 1])),
    (
        "NonMaxSuppressionV4",
        [BOXES, SCORES, 3, 0.5, 0.0],
        (np.int32([0, 1, 0]), np.int32(2)),
        {"pad_to_max_output_size": True},
    ),
    (
        "NonMaxSuppressionV5",
        [BOXES[:2], SCORES[:2], 3, 0.1, 0.0, 0.5],
        (np.int32([0, 1]), np.float32([0.9, 0.7 * np.exp(-0.25)]), np.int32(2)),
    ),
    ("OneHot", [np.int32([2, 0]), 3, 1.0, 0.0], np.eye(3)[[2, 0]]),
    ("Pack", [X, -X], np.stack([X, -X], -1), {"N": 2, "axis": -1}),
    *[("RFFT", [X, [n]], np.fft.rfft(X, n).astype("c8")) for n in (3, 4, 10)],
    ("Relu6", [X * 2], (X * 2).clip(0, 6)),
    ("Reshape", [X, -1], X.ravel()),
    ("Roll", [X, [1, -5, 2], [0, 2, -1]], np.roll(X, (1, -3), (0, 2))),
    ("Roll", [np.array([b"a", b"bc", b""], object), 7, 0], np.array([b"", b"a", b"bc"], object)),
    ("Selu", [X], 1.05070099 * np.where(X > 0, X, 1.67326324 * np.expm1(X))),
    ("ShapeN", [X, POSITIVE], (np.int32(X.shape), np.int32(POSITIVE.shape))),
    ("Size", [X], np.int64(24)),
    ("Softmax", [X], np.exp(SHIFTED) / np.exp(SHIFTED).sum(-1, keepdims=True)),
    ("Split", [-1, X], tuple(np.split(X, 2, -1)), {"num_split": 2}),
    ("SplitV", [X, [1, -1], 1], tuple(np.split(X, [1], 1)), {"num_split": 2}),
    ("Squeeze", [X[:1, :1]], X[:1, 0], {"squeeze_dims": [-2]}),
    ("StridedSlice", [X, [0, 1], [0, 0], [1, 1]], X[..., 1], {"ellipsis_mask": 1, "shrink_axis_mask": 2}),
    ("TensorScatterAdd", [X, POINTS, SQUARE[:3]], scattered(np.add)),
    ("TensorScatterMax", [X, POINTS, SQUARE[:3]], scattered(np.maximum)),
    ("TensorScatterMin", [X, POINTS, SQUARE[:3]], scattered(np.minimum)),
    ("TensorScatterSub", [X, POINTS, SQUARE[:3]], scattered(np.subtract)),
    ("TensorScatterUpdate", [X, POINTS, SQUARE[:3]], scattered(lambda old, new: new)),
    (
        "TensorStridedSliceUpdate",
        [X, [1, 0], [2, 0], [1, -2], 7.0],
        with_slice_of_sevens(),
        {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2},
    ),
    ("Transpose", [X, [2, 0, 1]], X.transpose(2, 0, 1)),
    ("Unpack", [X], tuple(X.swapaxes(0, 1)), {"num": 3, "axis": 1}),
    ("Xdivy", [ZEROS, INFINITIES], np.float32([0, 0, 0.5])),
    ("Xlogy", [ZEROS, INFINITIES], np.float32([0, 0, 2 * np.log(4)])),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_an_operator(case):
    name, inputs, expected, attributes = (*case, {})[:4]
    check_flex(name, inputs, expected, **attributes)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 3)]),
        ("aecd,abcd->acbe", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ijk,jl->l", [(2, 3, 4), (3, 2)]),
        ("i,j->ji", [(2,), (3,)]),
        ("i,i->", [(3,), (3,)]),
        ("i...k->k...", [(2, 3, 4)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [RNG.normal(size=shape).astype("f4") for shape in shapes]
    check_flex("Einsum", inputs, np.einsum(equation, *inputs), equation=equation)


@pytest.mark.parametrize(("merges", "labels"), [(False, [0, 0, 0, 1, 1]), (True, [0, 0, 1, 1])])
def test_greedy_decoding(merges, labels):
    scores = np.eye(3, dtype="f4")[[[0, 1], [0, 2], [2, 0], [0, 0], [1, 0]]]
    longest = len(labels) - 1
    places = [*([0, i] for i in range(longest)), [1, 0]]
    expected = np.int64(places), np.int64(labels), np.int64([2, longest]), np.float32([[-5], [-2]])
    check_flex("CTCGreedyDecoder", [scores, [5, 2]], expected, merge_repeated=merges)


@pytest.mark.parametrize(
    ("name", "builtin", "inputs"),
    [
        ("RandomStandardNormal", "RANDOM_STANDARD_NORMAL", [[2, 9]]),
        ("RandomUniform", "RANDOM_UNIFORM", [[2, 9]]),
        ("Multinomial", "MULTINOMIAL", [[[0.0, 1.0, 0.5]], 40]),
    ],
)
def test_random_twins_have_the_builtin_streams(name, builtin, inputs):
    model, dtype = ModelBuilder(), "int64" if name == "Multinomial" else "float32"
    operands = [model.constant(value) for value in inputs]
    first = flex(model, name, operands, model.tensor((), dtype), seed=3, seed2=4)
    loaded = interpreter(model.build(first, model.op(builtin, operands, model.tensor((), dtype), seed=3, seed2=4)))
    draws = [[value.tolist() for value in loaded.run()] for _ in range(2)]
    assert draws[0][0] == draws[0][1] != draws[1][0] == draws[1][1]


def test_random_integers_cover_their_range_evenly():
    (values,) = run("RandomUniformInt", [[50, 100], -2, 3], ["int32"], seed=1)
    assert values.shape == (50, 100)
    np.testing.assert_allclose(np.bincount(values.ravel() + 2), [1000] * 5, rtol=0.1)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("Uniform", [0.7476804, 0.75662565, 0.84331036]), ("Normal", [-0.7619396, 0.03173809, 0.5835484])],
)
def test_stateless_numbers_are_tensorflow_s(kind, expected):
    check_flex(f"StatelessRandom{kind}", [[3], np.int32([1, -2])], np.float32(expected))
    stream = run("StatelessRandomGetKeyCounterAlg", [np.int64([1, -2])], ["uint64", "uint64", "int32"])
    check_flex(f"StatelessRandom{kind}V2", [[3], *stream], np.float32(expected))


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Assert", [np.array(False), "too long"], {"summarize": 3}, "assertion failed: too long"),
        ("CheckNumerics", [INFINITIES], {"message": "the loss"}, "not a number: the loss"),
        ("EnsureShape", [X], {"shape": Sizes((2, -1))}, r"does not allow the shape \[2, 3, 4\]"),
    ],
)
def test_a_check_that_fails_raises(name, inputs, attributes, message):
    with pytest.raises(RuntimeError, match=message):
        run(name, inputs, ["float32"] * (name != "Assert"), **attributes)
