"""Finds the layers of a float model that suffer most when their weights have few bits.

    python examples/weight_sensitivity.py model.tflite samples.npy --bits 4

samples.npy holds samples for the model's one input, along an extra leading axis. A Python delegate runs one convolution
or fully connected layer at a time on rounded weights, while the rest of the model runs as usual. The table gives the
error that this causes in the first output, worst layer first: those at the top are the ones to keep at more bits.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastlite
from fastlite.graph import Lowered, Node, Partition

Array = NDArray[Any]


def round_weights(weights: Array, bits: int) -> Array:
    """Symmetric, with a scale for each output channel."""
    largest = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
    scales = np.where(largest > 0, largest, 1) / (2 ** (bits - 1) - 1)
    return np.asarray(np.round(weights / scales) * scales, np.float32)


def patches(image: Array, conv: Lowered) -> Array:
    """The inputs of each output pixel, in the weights' order: [batch, y, x, height, width, channel]."""
    size, stride, dilation, before, after = map(
        conv.attributes.__getitem__, ("size", "stride", "dilation", "before", "after")
    )
    padded = np.pad(image, [(0, 0), *zip(before, after, strict=True), (0, 0)])
    extent = tuple((count - 1) * step + 1 for count, step in zip(size, dilation, strict=True))
    windows = np.lib.stride_tricks.sliding_window_view(padded, extent, axis=(1, 2))  # type: ignore[call-overload]
    return np.moveaxis(windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]], 3, -1)


class RoundedWeights(fastlite.PythonDelegate):
    def __init__(self, bits: int) -> None:
        self.bits = bits

    def claims(self, node: Node) -> bool | str:
        op = node.lowered
        if op is None or op.name not in ("Conv", "FullyConnected") or op.attributes.get("groups", 1) != 1:
            return "it is not a dense product"
        source, *parameters = (tensor for tensor in op.inputs if tensor is not None)
        if any(tensor.type != "float32" for tensor in (source, *parameters)):
            return "it is not float32"
        return not source.is_constant and all(tensor.is_constant for tensor in parameters)

    def compile(self, partition: Partition) -> Callable[..., list[Array]]:
        layers = [self.layer(node.lowered) for node in partition.nodes if node.lowered]

        def run(*inputs: Array) -> list[Array]:
            values = {tensor.index: value for tensor, value in zip(partition.inputs, inputs, strict=True)}
            for layer in layers:
                layer(values)
            return [values[tensor.index] for tensor in partition.outputs]

        return run

    def layer(self, op: Lowered) -> Callable[[dict[int, Array]], None]:
        source, weights, *bias = (tensor for tensor in op.inputs if tensor is not None)
        matrix = round_weights(weights.values(), self.bits).reshape(weights.shape[0], -1).T
        offsets = bias[0].values() if bias else np.float32(0)

        def run(values: dict[int, Array]) -> None:
            rows = patches(values[source.index], op) if op.name == "Conv" else values[source.index]
            sums = rows.reshape(-1, len(matrix)) @ matrix + offsets
            values[op.outputs[0].index] = sums.clip(*op.attributes["clamp"]).reshape(op.outputs[0].shape)

        return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--bits", type=int, default=4, choices=range(2, 25), metavar="2..24")
    arguments = parser.parse_args()
    samples, delegate = np.load(arguments.samples), RoundedWeights(arguments.bits)
    exact = fastlite.Interpreter(arguments.model).run_batch(samples)[0]

    def error_with(rounding: fastlite.BaseDelegate) -> float:
        found = fastlite.Interpreter(arguments.model, experimental_delegates=[rounding]).run_batch(samples)[0]
        return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))

    claimed = fastlite.debug.delegation_metadata(fastlite.Interpreter(arguments.model, None, [delegate]))
    nodes = np.flatnonzero(claimed.is_node_delegated)
    for error, node in sorted(((error_with(delegate.only([node])), node) for node in nodes), reverse=True):
        print(f"node {node:<4} {error:.4%}")
    print(f"together  {error_with(delegate):.4%}")


if __name__ == "__main__":
    main()
