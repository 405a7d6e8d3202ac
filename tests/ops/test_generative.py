"""The caches of language models, and mixtures of experts."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlite.builder import ModelBuilder
from support import BACKENDS, Case, Const, assert_close, check, interpreter, noise, one_op, run
from support.invocation import replies_of
from support.oracle import litert_with_genai
from support.strategies import rngs

CAPACITY = 8


def cache_model():
    """Signatures for 3 positions and for 1, which share two layers."""
    model = ModelBuilder()
    for key, graph, count in (("prefill", model, 3), ("decode", model.subgraph(), 1)):
        positions = graph.input((count,), "int64")
        keys, values = (graph.input((1, count, 2, 3)) for _ in range(2))
        for layer, entries in enumerate([(keys, values), (values, keys)]):
            options = {"kv_cache_max": CAPACITY, "num_layers": 2, "layer_index": layer}
            caches = [graph.tensor((1, CAPACITY, 2, 3)) for _ in range(2)]
            graph.op("odml.update_kv_cache", [positions, *entries], caches, custom_options=options)
            graph.outputs.append(graph.op("SUB", caches, graph.tensor((1, CAPACITY, 2, 3))))
        graph.signature(key, {"at": positions, "k": keys, "v": values}, dict(zip("ab", graph.outputs, strict=True)))
    return model.build()


def calls(rng, *starts):
    """A prefill at the first position, and then decoding."""
    counts = [3] + [1] * (len(starts) - 1)
    return [
        (
            "prefill" if count == 3 else "decode",
            {
                "at": np.arange(start, start + count, dtype="int64"),
                "k": noise(rng, (1, count, 2, 3)),
                "v": noise(rng, (1, count, 2, 3)),
            },
        )
        for start, count in zip(starts, counts, strict=True)
    ]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("starts", [(0, *range(3, 14)), (2, 1, 7, 10, 5, 11)])
def test_the_cache_fills_and_then_slides(backend, starts):
    content, sequence = cache_model(), calls(np.random.default_rng(0), *starts)
    assert_close(replies_of(interpreter(content, backend), sequence), litert_with_genai(content, sequence))


def test_the_cache_is_state():
    loaded, sequence = interpreter(cache_model()), calls(np.random.default_rng(0), 0, 9, 10)
    first = replies_of(loaded, sequence[:2])
    copy = pickle.loads(pickle.dumps(loaded))
    with pytest.raises(RuntimeError, match="position 0 has left the cache, which starts at 2"):
        replies_of(loaded, sequence[:1])
    assert_close(replies_of(copy, sequence[2:]), replies_of(loaded, sequence[2:]))
    loaded.reset_state()
    assert_close(replies_of(loaded, sequence[:2]), first)


def external_cache(positions):
    rng, model = np.random.default_rng(0), ModelBuilder()
    caches, entries = ([noise(rng, (1, size, 2, 3)) for _ in range(2)] for size in (CAPACITY, len(positions)))
    feeds = dict(zip("kvpxy", [*caches, np.int32(positions), *entries], strict=True))
    inputs = {name: model.input(value.shape, value.dtype) for name, value in feeds.items()}
    outputs = [model.tensor(cache.shape) for cache in caches]
    model.op("odml.update_external_kv_cache", list(inputs.values()), outputs)
    model.signature("step", inputs, dict(zip("ab", outputs, strict=True)))
    return model.build(*outputs), [("step", feeds)] * 2


@pytest.mark.parametrize("positions", [[0], [7], [1, 2, 6], [3, 4, 0, 0], [2, 2, 5], [4, 3, 99]])
def test_an_external_cache(positions):
    content, sequence = external_cache(positions)
    for backend in BACKENDS:
        assert_close(replies_of(interpreter(content, backend), sequence), litert_with_genai(content, sequence))


@pytest.mark.parametrize("position", [-1, CAPACITY])
def test_a_position_outside_an_external_cache(position):
    content, sequence = external_cache([position])
    with pytest.raises(RuntimeError, match=f"position {position} is outside a cache of 8"):
        replies_of(interpreter(content), sequence)


def mixture(rng, storage="fp32", tokens=3, blocks=1, **changes):
    experts, active, width, hidden = 4, 2, 24, 10
    x, routing = noise(rng, (1, tokens, width)), noise(rng, (1, tokens, active))
    operands = [x, routing, noise(rng, routing.shape, "int32", -experts, experts - 1)]
    for outputs, depth in ((hidden, width), (hidden, width), (width, hidden)):
        shape = (outputs, experts, 1, depth)
        operands += {
            "fp32": [Const(noise(rng, shape))],
            "int8": [Const(noise(rng, shape, "int8"))],
            "int4": [Const(noise(rng, shape, "int8", -8, 7), dtype="int4")],
            "int4 in bytes": [Const(noise(rng, (*shape[:3], depth // 2), "int8"))],
        }[storage]
        if storage != "fp32":
            operands.append(Const(noise(rng, (*shape[:3], blocks), "float32", 0.005, 0.03)))
    options = {
        "num_experts": experts,
        "num_active_experts": active,
        "model_dim": width,
        "hidden_dim": hidden,
        "weight_type": storage[:4],
    }
    return one_op("moe", [*operands, Const(noise(rng, experts))], custom_options=options | changes)


@pytest.mark.parametrize("storage", ["fp32", "int8", "int4", "int4 in bytes"])
@given(rngs, st.sampled_from([1, 2, 5, 16, 700]), st.integers(1, 4), st.sampled_from(["gelu", "gelu_tanh"]))
def test_experts(storage, rng, tokens, blocks, activation):
    check(mixture(rng, storage, tokens, blocks, activation=activation), resolvers=["AUTO"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"activation": "silu"}, 'the activation "silu"'),
        ({"weight_type": "fp8"}, 'the weight_type "fp8"'),
        ({"hidden_dim": 11}, r"are not \[11, 4, 24\] of float32"),
        ({"num_active_experts": 3}, "the list of experts"),
    ],
)
def test_experts_that_do_not_fit_their_options(changes, cause):
    with pytest.raises(RuntimeError, match=cause):
        run(mixture(np.random.default_rng(0), **changes))


def test_an_expert_that_does_not_exist():
    model, inputs, _ = mixture(np.random.default_rng(0))
    with pytest.raises(RuntimeError, match="expert 4 does not exist"):
        run(Case(model, [*inputs[:2], np.full_like(inputs[2], 4)]))
