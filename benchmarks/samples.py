"""A typical use of each operator that works on tensors alone, for the benchmark and the tests of coverage."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sketch import QUANTIZED, Sketch

Recipe = Callable[[Sketch], None]
RECIPES: dict[str, Recipe] = {}

STRIDES: dict[str, Any] = {"stride_w": 1, "stride_h": 1, "padding": "SAME"}
POOL: dict[str, Any] = {"stride_w": 2, "stride_h": 2, "filter_width": 3, "filter_height": 3, "padding": "SAME"}
MARGINS = [[0, 0], [1, 1], [1, 1], [0, 0]]


def add(names: str, recipe: Recipe) -> None:
    RECIPES.update(dict.fromkeys(names.split(), recipe))


def sample(name: str, dtype: str = "float32", side: int = 4, channels: int = 8, copies: int = 1) -> Sketch:
    sketch = Sketch(name, dtype, side, channels, copies)
    RECIPES[name](sketch)
    return sketch


def fixed_range(s: Sketch, width: float, zero_at: float) -> dict[str, Any]:
    """The encoding that some operators demand of their output: `zero_at` is a share of the type's range."""
    if not s.quantized or s.dtype == "int16":
        return {"scale": 2**-15} if s.quantized else {}
    return {"scale": width / 256, "zero_point": np.iinfo(s.dtype).min + min(int(256 * zero_at), 255)}


def lstm(s: Sketch, shape: tuple[int, ...], **options: Any) -> None:
    n = s.channels
    gates = [s.weights((n, n)) for _ in range(8)]
    biases = [s.bias(n) for _ in range(4)]
    s.op(s.data(shape), *gates, None, None, None, *biases, None, None, s.state(1, n), s.state(1, n), **options)


def rnn(s: Sketch, shape: tuple[int, ...]) -> None:
    n = s.channels
    weights = [s.weights((n, n)), s.weights((n, n)), s.bias(n)]
    s.op(s.data(shape), *weights, s.state(1, n), fused_activation_function="TANH")


def suppression(s: Sketch, *thresholds: float, outputs: list[str]) -> None:
    count = s.side * s.side
    corners = s.rng.random((count, 2), "float32")
    boxes, scores = s.feed(np.hstack([corners, corners + 0.2])), s.data([count])
    s.op(boxes, scores, s.constant(10), *(s.constant(each, "float32") for each in thresholds), outputs=outputs)


# Element by element
add("ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGICAL_NOT NEG ROUND SIGN SIN SQUARE", lambda s: s.op(s.data()))
add("RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ZEROS_LIKE", lambda s: s.op(s.data()))
add("LOG RSQRT SQRT", lambda s: s.op(s.data(positive=True)))
add("LEAKY_RELU", lambda s: s.op(s.data(), alpha=0.2))
add("LOGISTIC", lambda s: s.op(s.data(), encoding=fixed_range(s, 1, 0)))
add("TANH", lambda s: s.op(s.data(), encoding=fixed_range(s, 2, 0.5)))
add("REAL IMAG COMPLEX_ABS", lambda s: s.op(s.data(), outputs=["float64" if s.dtype == "complex128" else "float32"]))
add("CAST", lambda s: s.op(s.data(), outputs=["int32" if s.dtype == "float32" else "float32"]))
add("DEQUANTIZE", lambda s: s.op(s.data(), outputs=["float32"]))
add("QUANTIZE", lambda s: s.op(s.data(), outputs=["int8"], encoding={"scale": QUANTIZED["int8"][0] * 1.5}))
add("FAKE_QUANT", lambda s: s.op(s.data(), min=-1, max=1, num_bits=8))
add("BUCKETIZE", lambda s: s.op(s.data(), outputs=["int32"], boundaries=[-1, -0.5, 0, 0.5, 1]))
add("ADD SUB MAXIMUM MINIMUM SQUARED_DIFFERENCE ATAN2 ADD_N", lambda s: s.op(s.data(), s.data()))
add("LOGICAL_AND LOGICAL_OR BITWISE_XOR STABLEHLO_AND STABLEHLO_ADD", lambda s: s.op(s.data(), s.data()))
add("STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", lambda s: s.op(s.data(), s.data()))
add("MUL", lambda s: s.op(s.data(), s.data([s.channels])))
add("PRELU", lambda s: s.op(s.data(), s.weights([s.channels]) if s.quantized else s.data([s.channels])))
add("DIV FLOOR_DIV FLOOR_MOD POW", lambda s: s.op(s.data(positive=True), s.data(positive=True)))
add("RIGHT_SHIFT STABLEHLO_SHIFT_LEFT", lambda s: s.op(s.data(), s.data(positive=True)))
add("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", lambda s: s.op(s.data(), s.data(), outputs=["bool"]))
add("SELECT SELECT_V2", lambda s: s.op(s.data(dtype="bool"), s.data(), s.data()))

# Along axes
add("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", lambda s: s.op(s.data(), s.constant([1, 2])))
add("REDUCE_PROD CUMSUM", lambda s: s.op(s.data(), s.constant(3)))
add("ARG_MAX ARG_MIN", lambda s: s.op(s.data(), s.constant([3]), outputs=["int32"], output_type="INT32"))
add("SOFTMAX", lambda s: s.op(s.data(), encoding=fixed_range(s, 1, 0), beta=1))
add("LOG_SOFTMAX", lambda s: s.op(s.data(), encoding=fixed_range(s, 16, 1)))
add("L2_NORMALIZATION", lambda s: s.op(s.data(), encoding=fixed_range(s, 2, 0.5)))
add("LOCAL_RESPONSE_NORMALIZATION", lambda s: s.op(s.data(), radius=2, bias=1, alpha=0.1, beta=0.75))
add("TOPK_V2", lambda s: s.op(s.data([s.channels, s.side**2]), s.constant(5), outputs=[None, "int32"]))
add("RFFT2D", lambda s: s.op(s.data([s.channels, 1, s.side**2]), s.constant([1, s.side**2]), outputs=["complex64"]))

# Images and weights
add("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", lambda s: s.op(s.data(), **POOL))
add("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", lambda s: s.op(s.data(), s.constant([2 * s.side] * 2)))
add("CONV_2D", lambda s: s.op(s.data(), s.weights([16, 3, 3, s.channels]), s.bias(16), **STRIDES))
add(
    "DEPTHWISE_CONV_2D",
    lambda s: s.op(s.data(), s.weights([1, 3, 3, s.channels]), s.bias(s.channels), depth_multiplier=1, **STRIDES),
)
add(
    "TRANSPOSE_CONV",
    lambda s: s.op(s.constant([*s.image[:3], 16]), s.weights([16, 3, 3, s.channels]), s.data(), **STRIDES),
)
add("CONV_3D", lambda s: s.op(s.data([1, 2, *s.image[1:]]), s.weights([2, 3, 3, s.channels, 8]), stride_d=1, **STRIDES))
add(
    "CONV_3D_TRANSPOSE",
    lambda s: s.op(
        s.constant([1, 2, s.side, s.side, 8]),
        s.weights([2, 3, 3, 8, s.channels]),
        s.data([1, 2, *s.image[1:]]),
        stride_d=1,
        **STRIDES,
    ),
)
add("FULLY_CONNECTED", lambda s: s.op(s.data([1, s.side**2]), s.weights([s.channels, s.side**2]), s.bias(s.channels)))
add("BATCH_MATMUL", lambda s: s.op(s.data(), s.weights(s.image) if s.hybrid else s.data(), adj_y=True))
add("RNN", lambda s: rnn(s, (1, s.channels)))
add("UNIDIRECTIONAL_SEQUENCE_RNN", lambda s: rnn(s, (1, s.side, s.channels)))
add("LSTM", lambda s: lstm(s, (1, s.channels), fused_activation_function="TANH"))
add("UNIDIRECTIONAL_SEQUENCE_LSTM", lambda s: lstm(s, (1, s.side, s.channels), fused_activation_function="TANH"))
add(
    "SVDF",
    lambda s: s.op(
        s.data([1, s.side]),
        s.weights([s.channels, s.side]),
        s.weights([s.channels, 8]),
        s.bias(s.channels),
        s.state(1, 8 * s.channels),
        rank=1,
    ),
)
add("NON_MAX_SUPPRESSION_V4", lambda s: suppression(s, 0.5, 0, outputs=["int32", "int32"]))
add("NON_MAX_SUPPRESSION_V5", lambda s: suppression(s, 0.5, 0, 0.5, outputs=["int32", "float32", "int32"]))

# Shapes and copies
add("RESHAPE", lambda s: s.op(s.data(), s.constant(s.matrix)))
add("SQUEEZE", lambda s: s.op(s.data()))
add("EXPAND_DIMS", lambda s: s.op(s.data(), s.constant(1)))
add("BITCAST", lambda s: s.op(s.data(), outputs=["uint8"]))
add("SHAPE", lambda s: s.op(s.data(), outputs=["int32"], out_type="INT32"))
add("RANK", lambda s: s.op(s.data(), outputs=["int32"]))
add("BROADCAST_ARGS", lambda s: s.op(*[s.data([3], positive=True)] * 2))
add("TRANSPOSE", lambda s: s.op(s.data(), s.constant([0, 3, 1, 2])))
add("CONCATENATION", lambda s: s.op(s.data(), s.data(), axis=3))
add("PACK", lambda s: s.op(s.data(), s.data(), axis=-1, values_count=2))
add("UNPACK", lambda s: s.op(s.data([*s.matrix, 2]), outputs=[None] * 2, axis=-1, num=2))
add("SPLIT", lambda s: s.op(s.constant(3), s.data(), outputs=[None] * 2, num_splits=2))
add("SPLIT_V", lambda s: s.op(s.data(), s.constant([3, -1]), s.constant(3), outputs=[None] * 2, num_splits=2))
add("SLICE", lambda s: s.op(s.data(), s.constant([0, 1, 1, 2]), s.constant([-1] * 4), output_rank=0))
add("STRIDED_SLICE", lambda s: s.op(s.data(), *map(s.constant, ([0, 1, 1, 0], s.image, [1, 2, 2, 1]))))
add("PAD", lambda s: s.op(s.data(), s.constant(MARGINS)))
add("PADV2", lambda s: s.op(s.data(), s.constant([[0, 0], [0, 0], [0, 0], [0, 8]]), s.data([])))
add("MIRROR_PAD", lambda s: s.op(s.data(), s.constant(MARGINS), mode="REFLECT"))
add("DEPTH_TO_SPACE SPACE_TO_DEPTH", lambda s: s.op(s.data(), block_size=2))
add("SPACE_TO_BATCH_ND", lambda s: s.op(s.data(), s.constant([2, 2]), s.constant(MARGINS[1:3])))
add("BATCH_TO_SPACE_ND", lambda s: s.op(s.data([4, *s.image[1:]]), s.constant([2, 2]), s.constant(MARGINS[1:3])))
add("TILE", lambda s: s.op(s.data(), s.constant([1, 1, 2, 2])))
add("BROADCAST_TO", lambda s: s.op(s.data([s.channels]), s.constant(s.image), version=2))
add("FILL", lambda s: s.op(s.constant(s.image), s.data([])))
add("REVERSE_V2", lambda s: s.op(s.data(), s.constant([2])))
add("REVERSE_SEQUENCE", lambda s: s.op(s.data(), s.indices([s.side], s.side), seq_dim=2, batch_dim=1))
add("MATRIX_DIAG", lambda s: s.op(s.data([s.side, s.channels])))
add("MATRIX_SET_DIAG", lambda s: s.op(s.data([s.channels, s.side, s.side]), s.data([s.channels, s.side])))
add("DYNAMIC_UPDATE_SLICE", lambda s: s.op(s.data(), s.data([1, s.side, 1, s.channels]), s.indices([4], s.side)))
add("DILATE", lambda s: s.op(s.data(), s.constant([1, 2, 2, 1]), s.data([])))
add(
    "STABLEHLO_PAD",
    lambda s: s.op(
        s.data(),
        s.data([]),
        edge_padding_low=[0, 1, 1, 0],
        edge_padding_high=[0, 1, -1, 0],
        interior_padding=[0, 1, 0, 0],
    ),
)
add("RANGE", lambda s: s.op(*(s.scalar(each) for each in (0, min(s.side**2, 99), 1))))

# Indices
add(
    "GATHER",
    lambda s: s.op(s.data([s.side**2] if s.dtype == "string" else s.matrix), s.indices([s.side**2], s.side**2)),
)
add("GATHER_ND", lambda s: s.op(s.data(s.image[1:]), s.indices([s.side**2, 2], s.side)))
add(
    "EMBEDDING_LOOKUP",
    lambda s: s.op(s.indices([s.side**2], s.side**2), s.weights(s.matrix) if s.hybrid else s.data(s.matrix)),
)
add(
    "EMBEDDING_LOOKUP_SPARSE",
    lambda s: s.op(
        s.indices([s.side**2], s.side),
        s.constant(np.argwhere(np.ones([s.side] * 2))),
        s.constant([s.side] * 2),
        s.data([s.side**2]),
        s.data(s.matrix),
    ),
)
add(
    "HASHTABLE_LOOKUP",
    lambda s: s.op(
        s.indices([s.side**2], s.side**2), s.constant(range(s.side**2)), s.data([s.side**2]), outputs=[None, "uint8"]
    ),
)
add("SCATTER_ND", lambda s: s.op(s.indices([s.side**2, 2], s.side), s.data(s.matrix), s.constant(s.image[1:])))
add(
    "SPARSE_TO_DENSE",
    lambda s: s.op(s.indices([s.side, 2], s.side), s.constant([s.side] * 2), s.data([s.side]), s.data([])),
)
add(
    "ONE_HOT",
    lambda s: s.op(s.indices([s.side**2], s.channels), s.constant(s.channels), s.data([]), s.data([]), axis=-1),
)
add("WHERE", lambda s: s.op(s.data(), outputs=["int64"]))
add("UNIQUE", lambda s: s.op(s.data([s.side**2]), outputs=[None, "int32"], idx_out_type="INT32"))
add("SEGMENT_SUM", lambda s: s.op(s.data(s.matrix), s.constant(np.arange(s.side**2) // s.side)))
add(
    "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
    lambda s: s.op(s.data(s.matrix), s.indices([s.side**2], s.side), s.constant(s.side)),
)
add(
    "REDUCE_WINDOW",
    lambda s: s.op(
        s.data(), s.data([]), *(s.constant([1, n, n, 1], "int64") for n in (3, 2, 1)), reduce_function="MAXIMUM"
    ),
)
add(
    "STABLEHLO_REDUCE_WINDOW",
    lambda s: s.op(
        s.data(),
        s.data([]),
        window_dimensions=[1, 3, 3, 1],
        padding=np.ravel(MARGINS),
        body_subgraph_index=s.region("STABLEHLO_MAXIMUM"),
    ),
)
add(
    "STABLEHLO_GATHER",
    lambda s: s.op(
        s.data(s.matrix),
        s.indices([s.side, 1], s.side),
        output_rank=2,
        offset_dims=[1],
        collapsed_slice_dims=[0],
        start_index_map=[0],
        index_vector_dim=1,
        slice_sizes=[1, s.channels],
    ),
)
add(
    "STABLEHLO_SCATTER",
    lambda s: s.op(
        s.data(s.matrix),
        s.indices([s.side, 1], s.side),
        s.data([s.side, s.channels]),
        update_window_dims=[1],
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=1,
        update_computation_subgraph_index=s.region("STABLEHLO_ADD"),
    ),
)
