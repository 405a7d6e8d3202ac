"""Operands for the operators with weights, in each of their number formats."""

import math

import numpy as np

from support.cases import Const, Input, Output, noise
from support.strategies import quantization

FORMATS = {
    # The input's type, the weights' and the bias's.
    "float32": ("float32", "float32", "float32"),
    "int8": ("int8", "int8", "int32"),
    "uint8": ("uint8", "uint8", "int32"),
    "int16": ("int16", "int8", "int64"),
    "int16 with int32 bias": ("int16", "int8", "int32"),
    "int16 weights": ("int16", "int16", "int64"),
    "int4": ("int8", "int4", "int32"),
    "int2": ("int8", "int2", "int32"),
    "hybrid": ("float32", "int8", "float32"),
    "hybrid int4": ("float32", "int4", "float32"),
    "hybrid int2": ("float32", "int2", "float32"),
}
_LARGEST = {"int2": 1, "int4": 7, "int8": 127, "int16": 32767}


def operands(rng, number_format, input_shape, weight_shape, *, per_channel=True, constant=True, axis=0, depth=None):
    """The input, weights, bias and output. Real values are about 1 in size, so that few results saturate."""
    input_type, weight_type, bias_type = FORMATS[number_format]
    channels = weight_shape[axis]
    size = 2 / math.sqrt(max(depth or math.prod(weight_shape) // max(channels, 1), 1))
    operand = Const if constant or weight_type in ("int4", "int2") else Input
    input_details = quantization(rng, input_type)
    values = Input(noise(rng, input_shape, input_type), **input_details)
    output = Output(input_type, **quantization(rng, input_type, span=8))

    if weight_type == "float32":
        weights = operand(noise(rng, weight_shape) * np.float32(size))
    elif weight_type == "uint8":
        weights = operand(noise(rng, weight_shape, "uint8"), **quantization(rng, "uint8", span=size))
    else:
        largest = _LARGEST[weight_type]
        stored = noise(rng, weight_shape, "int16" if largest > 127 else "int8", -largest, largest)
        scale = rng.uniform(0.5, 1.5, channels if per_channel else 1) * size / largest
        weights = operand(stored, dtype=weight_type, scale=scale, axis=axis)

    if bias_type == "float32":
        return values, weights, operand(noise(rng, channels)), output
    scale = np.float32(input_details["scale"]) * np.float32(weights.details["scale"])
    return values, weights, operand((noise(rng, channels) / scale).astype(bias_type), scale=scale), output


def bias_options(number_format):
    """LiteRT reads the bias of int16 inputs by this option."""
    input_type, _, bias_type = FORMATS[number_format]
    return {"quantized_bias_type": bias_type.upper()} if input_type == "int16" else {}
