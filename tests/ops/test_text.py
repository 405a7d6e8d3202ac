"""Hash tables, projections and n-grams."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import Case, check, noise, one_op, run
from support.strategies import rngs

BACKENDS = ("reference", "default")
WORDS = np.array([b"a", b"fine", b"", b"film", b"fine"])
NUMBERS = np.int64([3, -1, 2**40, 3, 9])


def table_case(keys, values, queries, fallback, filled=True):
    model = ModelBuilder()
    types = ["STRING" if array.dtype.kind == "S" else "INT64" for array in (keys, values)]

    def table(graph):
        handle = graph.tensor((1,), "resource")
        return graph.op("HASHTABLE", [], handle, table_id=7, key_dtype=types[0], value_dtype=types[1])

    setup = model.subgraph()
    for entries in (values, values[::-1]) if filled else ():
        setup.op("HASHTABLE_IMPORT", [table(setup), setup.constant(keys), setup.constant(entries)], [])
    model.op("CALL_ONCE", [], [], init_subgraph_index=setup.index)
    handle, query = table(model), model.input(queries.shape, queries.dtype)
    found = model.op("HASHTABLE_FIND", [handle, query, model.constant(fallback)], model.tensor((), values.dtype))
    size = model.op("HASHTABLE_SIZE", [handle], model.tensor((), "int64"))
    return Case(model.build(found, size), [queries], calls=2)


def test_table_from_strings():
    queries = np.array([[b"film", b"dull"], [b"fine", b""]])
    check(table_case(WORDS, NUMBERS, queries, np.int64([-5])), backends=BACKENDS)


def test_table_to_strings():
    check(table_case(NUMBERS, WORDS, np.int64([9, 3, 4, 2**40]), np.array([b"?"])), backends=BACKENDS)


def test_an_empty_table_cannot_be_searched():
    with pytest.raises(RuntimeError, match=r"HASHTABLE_FIND.*searched before it is filled"):
        run(table_case(NUMBERS, WORDS, NUMBERS, WORDS[:1], filled=False))


@given(
    rngs, st.integers(1, 4), st.integers(1, 20), st.integers(1, 9), st.sampled_from(["SPARSE", "DENSE"]), st.booleans()
)
def test_lsh_projection(rng, hashes, bits, items, kind, weighted):
    inputs = [noise(rng, (hashes, bits)), noise(rng, (items, 2), "int32"), *[noise(rng, (items,))] * weighted]
    check(one_op("LSH_PROJECTION", inputs, "int32", type=kind), backends=BACKENDS)


@pytest.mark.parametrize("item_bytes", [1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 300])
def test_lsh_projection_hashes_items_of_every_size(item_bytes):
    rng = np.random.default_rng(item_bytes)
    inputs = [noise(rng, (3, 16)), noise(rng, (3, item_bytes), "uint8")]
    check(one_op("LSH_PROJECTION", inputs, "int32", type="DENSE"), backends=BACKENDS)


@given(st.text("ab \t", max_size=24), st.integers(1, 4), st.integers(0, 3), st.booleans())
def test_skip_gram(sentence, size, skip, with_shorter):
    options = {"ngram_size": size, "max_skip_size": skip, "include_all_ngrams": with_shorter}
    check(one_op("SKIP_GRAM", [np.array([sentence.encode()])], "string", **options), backends=BACKENDS)
