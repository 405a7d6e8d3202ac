"""`delegate.only`, and the partitioner under random claims."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings

import fastlite
from fastlite.builder import ModelBuilder
from fastlite.debug import delegation_metadata, fallback_reasons
from support import assert_close, interpreter, run
from support.graphs import RandomGraph
from support.invocation import outputs_of
from support.plugins import X, loop, sandwich
from support.strategies import rngs

FUSED = fastlite.FusedDelegate()


def load(content, *delegates, **arguments):
    loaded = interpreter(content, "builtin", **arguments)
    for delegate in delegates:
        loaded.modify_graph_with_delegate(delegate)
    return loaded


def taken(loaded, subgraph=0):
    return np.flatnonzero(delegation_metadata(loaded, subgraph).is_node_delegated).tolist()


@pytest.mark.parametrize(
    ("delegate", "expected"),
    [
        (FUSED.only(), [0, 1, 2]),
        (FUSED.only(nodes=[]), []),
        (FUSED.only(nodes=np.array([0, 2, 9])), [0, 2]),
        (FUSED.only(operators={"SQUARE", "NEG"}), [1, 2]),
        (FUSED.only(nodes=range(2), operators=["SQUARE", "NEG"]), [1]),
        (FUSED.only(nodes=[0, 1]).only(nodes=iter([1, 2])), [1]),
        (FUSED, [0, 1, 2]),
    ],
)
def test_it_limits_what_is_claimed(delegate, expected):
    loaded = pickle.loads(pickle.dumps(load(sandwich("SQUARE"), delegate)))
    np.testing.assert_array_equal(loaded.run(X)[0], -X * X)
    assert taken(loaded) == expected
    assert fallback_reasons(loaded) == dict.fromkeys({0, 1, 2} - {*expected}, "fused: only() leaves it out")
    assert delegate.name == FUSED.name


@pytest.mark.parametrize(
    ("filters", "expected"), [({"nodes": [0]}, []), ({"nodes": [0], "subgraph": 2}, [0]), ({"operators": ["EXP"]}, [0])]
)
def test_nodes_are_of_one_subgraph_and_operators_of_any(filters, expected):
    loaded = load(loop("EXP"), FUSED.only(**filters))
    loaded.allocate_tensors()
    assert (taken(loaded, 1), taken(loaded, 2)) == ([], expected)


@pytest.mark.parametrize(
    ("filters", "error"),
    [
        ({"operators": "ADD"}, TypeError),
        ({"operators": [0]}, TypeError),
        ({"nodes": ["ADD"]}, TypeError),
        ({"nodes": [-1]}, ValueError),
        ({"nodes": [0], "subgraph": 2**40}, ValueError),
    ],
)
def test_bad_filters(filters, error):
    with pytest.raises(error):
        FUSED.only(**filters)


class Rebuilt(fastlite.PythonDelegate):
    """Writes each partition out as a model, from what a Python delegate is shown, and runs that with no delegate."""

    def claims(self, node):
        return True

    def compile(self, partition):
        model, made = ModelBuilder(), {}

        def add(tensor):
            if tensor.index not in made:
                q = tensor.quantization
                encoding = {} if q is None else {"scale": q.scales, "zero_point": q.zero_points, "axis": q.axis}
                if tensor.is_constant:
                    made[tensor.index] = model.constant(tensor.values(), **encoding)
                else:
                    made[tensor.index] = model.tensor(tensor.shape, tensor.type, **encoding)
            return made[tensor.index]

        model.inputs = [*map(add, partition.inputs)]
        for node in partition.nodes:
            model.op(node.name, [*map(add, node.inputs)], [*map(add, node.outputs)], **node.options)
        return interpreter(model.build(*map(add, partition.outputs)), "builtin").run


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@settings(max_examples=settings().max_examples * 2)
@given(rngs)
def test_random_partitions_change_no_answer(dtype, rng):
    graph = RandomGraph(rng, dtype, (int(rng.integers(1, 3)), *map(int, rng.integers(1, 12, 3))))
    case = graph.case(layers=int(rng.integers(2, 10)), taps=int(rng.integers(0, 4)))
    # The compiled delegates round integers in their own way, which would leave nothing exact to compare with.
    kinds = [Rebuilt, fastlite.FusedDelegate, fastlite.XNNPackDelegate] if dtype == "float32" else [Rebuilt]
    chosen = [graph.pick(kinds) for _ in range(rng.integers(2, 5))]
    shares = [np.flatnonzero(rng.random(len(graph.model.operators)) < rng.random()) for _ in chosen]
    loaded = load(
        case.model,
        *(kind().only(nodes) for kind, nodes in zip(chosen, shares, strict=True)),
        experimental_disable_delegate_clustering=rng.random() < 0.25,
        num_threads=int(rng.integers(1, 3)),
    )
    expected = run(case, "builtin", experimental_preserve_all_tensors=True)
    assert_close(outputs_of(loaded, case.inputs, case.calls), expected)
    offered = {node for nodes in shares for node in nodes}
    certain = {node for kind, nodes in zip(chosen, shares, strict=True) if kind is Rebuilt for node in nodes}
    assert certain <= set(taken(loaded)) <= offered
