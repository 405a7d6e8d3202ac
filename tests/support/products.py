"""Single convolutions and matrix products."""

import numpy as np

from support.cases import one_op
from support.weighted import bias_options, operands


def _sliding_options(stride, dilation, choices):
    return {
        "padding": choices.pop("padding", "SAME"),
        "fused_activation_function": choices.pop("activation", "NONE"),
        "stride_h": stride[0],
        "stride_w": stride[1],
        "dilation_h_factor": dilation[0],
        "dilation_w_factor": dilation[1],
    }


def conv(rng, number_format, image, filters, size, *, stride=(1, 1), dilation=(1, 1), groups=1, **choices):
    options = _sliding_options(stride, dilation, choices)
    *inputs, output = operands(rng, number_format, image, (filters, *size, image[3] // groups), **choices)
    if number_format.startswith("hybrid"):
        # LiteRT gives XNNPACK, which quantizes inputs differently, only a convolution whose output has its rank.
        output.details["shape"] = (1, 1, 1, filters)
    return one_op("CONV_2D", inputs, output, **options, **bias_options(number_format))


def depthwise(rng, number_format, image, size, *, stride=(1, 1), dilation=(1, 1), multiplier=1, **choices):
    options = _sliding_options(stride, dilation, choices)
    shape = (1, *size, image[3] * multiplier)
    *inputs, output = operands(rng, number_format, image, shape, axis=3, **choices)
    return one_op("DEPTHWISE_CONV_2D", inputs, output, depth_multiplier=multiplier, **options)


def transpose_conv(rng, number_format, image, filters, size, *, stride, padding="SAME", shortfall=(0, 0), **choices):
    """`shortfall` picks among the output sizes that a convolution would take back to the image's."""
    activation, has_bias = choices.pop("activation", "NONE"), choices.pop("has_bias", True)
    values, weights, bias, output = operands(rng, number_format, image, (filters, *size, image[3]), **choices)
    largest = np.multiply(image[1:3], stride) + (0 if padding == "SAME" else np.subtract(size, 1))
    shape = [image[0], *(largest - np.mod(shortfall, stride)).tolist(), filters]
    options = {
        "padding": padding,
        "stride_h": stride[0],
        "stride_w": stride[1],
        "fused_activation_function": activation,
    }
    if number_format.startswith("hybrid"):
        output.details["shape"] = shape  # as in conv
    inputs = [shape, weights, values] + [bias] * has_bias
    return one_op("TRANSPOSE_CONV", inputs, output, **options, **(bias_options(number_format) if has_bias else {}))


def fully_connected(rng, number_format, shape, units, *, has_bias=True, per_channel=True, constant=True, **options):
    values, weights, bias, output = operands(
        rng, number_format, shape, (units, shape[-1]), per_channel=per_channel, constant=constant
    )
    inputs = [values, weights, bias if has_bias else None]
    return one_op("FULLY_CONNECTED", inputs, output, **options, **bias_options(number_format))
