"""A delegate library is shown the same nodes, options and tensors as in LiteRT."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import fastlite
from fastlite._schema import OPERATORS, TABLES
from fastlite.builder import ModelBuilder
from support.libraries import Log, compile_library

# How much of each options struct holds values, in the notation of observer.c. The rest are one int.
LAYOUTS = {
    "1": "Gelu Reducer SparseToDense",
    "2": "Cumsum ResizeBilinear ResizeNearestNeighbor",
    "3": "BatchMatMul",
    "5": "Add RNN Sub",
    "8": "Concatenation Cast Gather If Pack Random ReverseSequence Unpack While",
    "9": "SVDF SequenceRNN SkipGram",
    "10": "BidirectionalSequenceRNN",
    "12": "Hashtable",
    "13": "FakeQuant",
    "15": "BidirectionalSequenceLSTM UnidirectionalSequenceLSTM",
    "16": "LocalResponseNormalization",
    "17": "LSTM",
    "20": "TransposeConv",
    "21": "StridedSlice",
    "28": "Conv2D DepthwiseConv2D",
    "32": "Conv3D",
    "36": "Reshape Squeeze",
    "40": "Pool2D",
    "84": "StablehloCase",
    "192": "StablehloPad",
    "240": "StablehloScatter",
    "293": "StablehloGather",
    "388": "StablehloReduceWindow",
    "4 -4 s8": "Bucketize",
    "16 s2 4": "FullyConnected",
    "s5 s5": "VarHandle",
    "s5 8 s2 8": "StableHLOComposite",
}
LAYOUT_OF = {f"{name}Options": layout for layout, names in LAYOUTS.items() for name in names.split()}
WITH_OPTIONS = [
    name
    for name, (_, table) in OPERATORS.items()
    if table and TABLES[table] and name not in ("CALL", "CONCAT_EMBEDDINGS")
    if not table.startswith("Stablehlo") or table in LAYOUT_OF or name == "STABLEHLO_RNG_BIT_GENERATOR"
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library("observer", tmp_path_factory.mktemp("library"))


@pytest.fixture
def compare(library, tmp_path):
    def compare(model, *outputs):
        """Returns what the library saw."""
        log = Log(tmp_path / "log")
        layouts = {code: LAYOUT_OF.get(table, "4") for code, table in OPERATORS.values()}
        options = {"log": log, "tensors": len(model.tensors), **layouts}
        seen = []
        for runtime in (fastlite, litert):
            delegate = runtime.load_delegate(library, options)
            runtime.Interpreter(model_content=model.build(*outputs), experimental_delegates=[delegate])
            seen.append(log.take())
        assert seen[0] == seen[1]
        return "\n".join(seen[0])

    return compare


def distinct_options(table, flip):
    """Values that tell neighbouring fields apart."""
    numbers = itertools.count(2)
    options = {}
    for field in TABLES[table].values():
        number = next(numbers)
        if field.name == "composite_attributes_format":
            continue
        if field.is_list:
            options[field.name] = [number, number + 1] * (2 if field.name == "padding" else 1)
        elif field.choices:
            options[field.name] = (number + flip) % len(field.choices)
        else:
            options[field.name] = {"bool": number % 2 == flip, "string": f"str{number}"}.get(field.kind, number)
    return options


@pytest.mark.parametrize("flip", [0, 1])
@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_options(compare, name, flip):
    # An unknown operator comes first, so that the library is shown the graph before any node is checked.
    model = ModelBuilder()
    x = model.op("Unknown", [model.input((2,))], model.tensor((2,)), custom_options=b"abc")
    y = model.op(name, [x], model.tensor((2,)))
    # Set afterwards, since `op` has a `version` of its own.
    table, options = model.operators[-1].get("builtin_options") or model.operators[-1]["builtin_options_2"]
    options.update({"idx_out_type": ("INT32", "INT64")[flip]} if name == "UNIQUE" else distinct_options(table, flip))
    assert " data=" in compare(model, y)


def test_tensors_and_partitions(compare):
    model = ModelBuilder()
    sparsity = {
        "traversal_order": [0, 1],
        "dim_metadata": [
            {"format": "DENSE", "dense_size": 2},
            {
                "format": "SPARSE_CSR",
                "array_segments": ("Uint8Vector", {"values": [0, 1, 3]}),
                "array_indices": ("Uint16Vector", {"values": [2, 0, 3]}),
            },
        ],
    }
    blocks = {"scales": model.constant(np.float16([[1], [2]])), "zero_points": -1, "block_size": 32}
    shaped = {"scales": blocks["scales"], "zero_points": model.constant(np.float32([[-0.5]])), "block_shape": [1, 40]}
    axes = {"scales": blocks["scales"], "zero_points": -1, "quantized_dimensions": [0]}
    operands = [
        model.constant(np.ones((2, 32), np.int8), quantization={"details": ("BlockwiseQuantization", shaped)}),
        model.constant(np.ones((2, 32), np.int8), quantization={"details": ("MultiAxisQuantization", axes)}),
        model.input((1, 4), "int8", scale=0.5, zero_point=-3, shape_signature=[-1, 4]),
        None,
        model.constant(np.int8([[1, 2, 3], [4, 5, 6]]), scale=[0.1, 0.2, 0.3], axis=1),
        model.constant(np.float32([1, 2, 3]), shape=(2, 4), sparsity=sparsity),
        model.constant(np.ones((2, 32), np.int8), "int4", quantization={"details": ("BlockwiseQuantization", blocks)}),
        model.tensor((3,), "int16", is_variable=True),
        *(model.input((2,), dtype) for dtype in ("float16", "float64", "bool", "uint32", "complex64", "int64")),
    ]
    x = model.op("Unknown", operands, model.tensor((2,)), intermediates=[model.tensor((0,), "int8", scale=2)])
    half = model.op("DEQUANTIZE", [model.constant(np.float16([1, 2]))], model.tensor((2,)), version=3)
    y = model.op("ABS", [x], model.tensor((2,)))
    y = model.op("ADD", [y, half], model.tensor((2,)))
    model.metadata["note"] = model.buffer(b"hello")
    seen = compare(model, model.op("MUL", [y, x], model.tensor((2,))))
    for words in ("segments=0,1,3", "block_size=32", "axis=1", "signature=-1,4", "partition nodes=3,4", "note=hello"):
        assert words in seen
    assert "scheme=4" in seen
    assert "axes_or_blocks=1,40" in seen
