"""A large table that is only looked up in stays in the model's file."""

import os
import pickle

import numpy as np
import pytest

import fastlite
from api.models import allocated
from fastlite.builder import ModelBuilder

ROWS, WIDTH = 2**15, 512
IDS = np.int32([0, ROWS - 1, 7, 7, 2**14 + 7])


def values(dtype, width=WIDTH):
    return (np.arange(ROWS * width, dtype=np.uint32) % 13).astype(dtype).reshape(ROWS, width) - 6


def gather(model, ids):
    return model.op("GATHER", [model.constant(values("int8")), ids], model.tensor((5, WIDTH), "int8"))


def points(model, ids):
    column = model.op("RESHAPE", [ids, model.constant([-1, 1])], model.tensor((5, 1), "int32"))
    return model.op("GATHER_ND", [model.constant(values("int8")), column], model.tensor((5, WIDTH), "int8"))


def scaled(model, dtype):
    return model.constant(values("int8"), dtype, scale=np.arange(1, ROWS + 1) / ROWS)


def lookup(model, ids, dtype="int8"):
    return model.op("EMBEDDING_LOOKUP", [ids, scaled(model, dtype)], model.tensor((5, WIDTH)))


def packed_lookup(model, ids):
    return lookup(model, ids, "int4")


def widened(model, ids):
    table = model.op("DEQUANTIZE", [model.constant(values("float16", 256))], model.tensor((ROWS, 256)))
    return model.op("GATHER", [table, ids], model.tensor((5, 256)))


def dequantized(model, ids):
    stored = model.constant(values("int8"), scale=0.037, zero_point=3)
    table = model.op("DEQUANTIZE", [stored], model.tensor((ROWS, WIDTH)))
    return model.op("GATHER", [table, ids], model.tensor((5, WIDTH)))


def tied(model, ids):
    table = scaled(model, "int8")
    rows = model.op("EMBEDDING_LOOKUP", [ids, table], model.tensor((5, WIDTH)))
    return model.op("FULLY_CONNECTED", [rows, table, None], model.tensor((5, ROWS)))


def content_of(build):
    model = ModelBuilder()
    return model.build(build(model, model.input((5,), "int32")))


@pytest.fixture(params=[gather, points, lookup, packed_lookup, widened, dequantized, tied])
def path(request, tmp_path):
    (tmp_path / "model.tflite").write_bytes(content_of(request.param))
    return tmp_path / "model.tflite"


@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN_REF"])
def test_rows_come_from_the_file_until_it_changes(path, resolver):
    options = {"experimental_op_resolver_type": fastlite.OpResolverType[resolver]}
    in_memory, interpreter = allocated(path.read_bytes(), **options), fastlite.Interpreter(path, **options)
    for ids in (IDS[::-1] // 2, IDS):
        (expected,) = in_memory.run(ids)
        np.testing.assert_array_equal(interpreter.run(ids)[0], expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(interpreter)).run(IDS)[0], expected)
    with pytest.raises((ValueError, RuntimeError), match=str(ROWS)):
        interpreter.run(IDS + 1)
    for change in (lambda: os.truncate(path, 100), lambda: path.write_bytes(bytes(ROWS * WIDTH * 2))):
        change()
        with pytest.raises(RuntimeError, match=r"model\.tflite' has changed"):
            interpreter.run(IDS // 3)
    np.testing.assert_array_equal(interpreter.run(IDS[[1, 1, 1, 1, 1]])[0][0], expected[1])


def test_a_deleted_file_and_a_run_with_many_lookups(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(content_of(gather))
    interpreter = fastlite.Interpreter(path)
    path.unlink()
    for ids in (IDS, np.arange(ROWS, dtype=np.int32)[::-3]):
        np.testing.assert_array_equal(interpreter.run(ids)[0], values("int8")[ids])
