"""Single pools and resizes."""

import numpy as np

from support.cases import Const, Input, Output, noise, one_op
from support.strategies import quantization


def pool(name, rng, shape, dtype, size, stride, **options):
    details = quantization(rng, dtype)
    window = {"filter_height": size[0], "filter_width": size[1], "stride_h": stride[0], "stride_w": stride[1]}
    return one_op(name, [Input(noise(rng, shape, dtype), **details)], Output(dtype, **details), **window, **options)


def resize(name, rng, shape, dtype, size, operand=Const, **options):
    details = quantization(rng, dtype)
    operands = [Input(noise(rng, shape, dtype), **details), operand(np.int32(size))]
    # LiteRT delegates a resize only if the file has the output's shape.
    return one_op(name, operands, Output(dtype, (shape[0], *size[:2], shape[3]), **details), **options)
