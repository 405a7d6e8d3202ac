"""The fused delegate on channels-first graphs, which transpose around every convolution."""

import numpy as np
import pytest
from hypothesis import given, settings

from fastlite import _core
from support import assert_close, interpreter, noise, run
from support.graphs import RandomGraph
from support.strategies import quantization, rngs


class ChannelsFirstGraph(RandomGraph):
    def transpose(self, x, order):
        return self.add("TRANSPOSE", [x, self.model.constant(order)], [x.shape[axis] for axis in order], x.encoding)

    def convolve(self, x, channels=None):
        return self.transpose(self.conv(self.transpose(x, [0, 2, 3, 1]), channels, stride=1), [0, 3, 1, 2])

    def shift(self, x):
        shape = [self.pick([1, size]) for size in x.shape][self.rng.integers(4) :]
        operand = self.model.constant(noise(self.rng, shape, self.dtype), **quantization(self.rng, self.dtype))
        return self.add("SUB", [x, operand][:: self.pick([1, -1])], x.shape)

    def gate(self, x):
        axes, keep = self.pick([[2, 3], [1], [0, 1], [1, 2]]), self.pick([True, False])
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        shape = kept if keep else np.delete(x.shape, axes).tolist()
        y = self.add("REDUCE_MAX", [x, self.model.constant(axes)], shape, x.encoding, keep_dims=keep)
        if not keep and axes != [0, 1]:
            y = self.add("RESHAPE", [y, self.model.constant(kept)], kept, x.encoding)
        return self.add("MUL", [x, y], x.shape)

    def margins(self, x):
        return self.pad(x, [[0, 0], *self.rng.integers(3, size=(3, 2)).tolist()])

    def crop(self, x):
        begin = self.rng.integers(np.minimum(x.shape, 2))
        shape = (x.shape - begin).tolist()
        return self.add(
            "SLICE", [x, self.model.constant(begin.tolist()), self.model.constant(shape)], shape, x.encoding
        )

    def join(self, x):
        axis = self.pick([1, 2, 3])
        shape = [size * (2 if each == axis else 1) for each, size in enumerate(x.shape)]
        return self.add("CONCATENATION", [x, self.add("RELU", [x], x.shape, x.encoding)], shape, x.encoding, axis=axis)

    def skip(self, x):
        return self.add("ADD", [x, self.convolve(x, x.shape[1])], x.shape)

    def swap(self, x):
        return self.transpose(x, [0, *(1 + self.rng.permutation(3)).tolist()])

    def regroup(self, x):
        """Reshapes to the same prime factors in other groups, usually in the same order, and transposes at random."""
        factors = [
            prime for size in x.shape for prime in (2, 3, 5) for power in range(1, 12) if size % prime**power == 0
        ]
        factors = self.rng.permutation(factors) if self.rng.random() < 0.2 else factors
        groups = np.split(np.int32(factors), np.sort(self.rng.integers(len(factors) + 1, size=self.rng.integers(1, 5))))
        shape = [int(group.prod()) for group in groups]
        x = self.add("RESHAPE", [x, self.model.constant(shape)], shape, x.encoding)
        return self.transpose(x, self.rng.permutation(len(shape)).tolist())

    def grow(self, kinds):
        ends = [self.images[0]]
        for kind in kinds:
            ends.append(kind(ends[-1] if len(kinds) > 8 or self.rng.random() < 0.8 else self.pick(ends)))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@settings(max_examples=settings().max_examples * 3)
@given(rngs)
def test_reordering_changes_no_answer(dtype, rng):
    graph = ChannelsFirstGraph(rng, dtype, (int(rng.integers(1, 3)), *map(int, rng.integers(1, 7, 3))), widest=6)
    kinds = [graph.shift, graph.gate, graph.margins, graph.crop, graph.join, graph.skip, graph.swap, graph.silu]
    graph.grow([graph.pick(kinds + [graph.convolve] * 4) for _ in range(8)])
    case = graph.case(layers=0, taps=int(rng.integers(3)))
    assert_close(run(case, "fused"), run(case, "fused", experimental_preserve_all_tensors=True))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@settings(max_examples=settings().max_examples * 3)
@given(rngs)
def test_transposes_with_reshapes_between_them(dtype, rng):
    graph = ChannelsFirstGraph(rng, dtype, tuple(rng.integers(1, 7, 4).tolist()))
    graph.grow([graph.regroup] * 4)
    case = graph.case(layers=0, taps=int(rng.integers(3)))
    np.testing.assert_equal(run(case, "fused"), run(case, "builtin"))


def test_an_image_becomes_tokens_without_a_transpose():
    graph = ChannelsFirstGraph(np.random.default_rng(0), "float32", (1, 4, 6, 5))
    planes = graph.transpose(graph.silu(graph.images[0]), [0, 3, 1, 2])
    graph.silu(graph.transpose(graph.add("RESHAPE", [planes, graph.model.constant([1, 5, 24])], (1, 5, 24)), [0, 2, 1]))
    loaded = interpreter(graph.case(layers=0, taps=0).model, "fused")
    loaded.allocate_tensors()
    assert not [name for name, *_ in _core.profile(loaded, loaded.invoke) if "TRANSPOSE" in name]


def test_only_the_outer_transposes_remain():
    graph = ChannelsFirstGraph(np.random.default_rng(0), "float32", (1, 5, 9, 11))
    between = [graph.shift, graph.margins, graph.skip, graph.silu, graph.join, graph.skip, graph.crop]
    graph.grow([lambda x: graph.convolve(x, 8), *between, lambda x: graph.convolve(x, 4)])
    loaded = interpreter(graph.case(layers=0, taps=0).model, "fused")
    loaded.allocate_tensors()
    steps = [name for name, *_ in _core.profile(loaded, loaded.invoke)]
    assert steps.count("TRANSPOSE") == 2, steps


@pytest.mark.parametrize("stride", [1, 2, -1])
def test_slices_of_a_large_image_run_in_bands(stride):
    graph = RandomGraph(np.random.default_rng(0), "float32", (1, 161, 150, 8))
    x = graph.conv(graph.images[0], 32, stride=1)
    bounds = [[0, 3, 1, 4], [1, 150, 149, 28], [1, 1, 1, 1]]
    bounds[0][1], bounds[1][1], bounds[2][1] = *(3, 150)[:: np.sign(stride)], stride
    shape = (1, -(-147 // abs(stride)), 148, 24)
    graph.conv(graph.add("STRIDED_SLICE", [x, *map(graph.model.constant, bounds)], shape), 8, stride=1)
    case = graph.case(layers=0, taps=0)
    assert_close(run(case, "fused", num_threads=2), run(case, "builtin"))
