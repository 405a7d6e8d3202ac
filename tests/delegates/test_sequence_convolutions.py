"""A convolution of sequences as converters write it: an image's, between reshapes, with its bias and dilation apart."""

import numpy as np
import pytest

from fastlite import _core
from fastlite.builder import ModelBuilder
from support import Case, assert_close, interpreter, litert, noise, run
from support.formula import Formula, step_names


def convolution(dilation, before, after, keeps_middle=False):
    rng = np.random.default_rng(0)
    model = ModelBuilder()
    length = 21 + before + after
    extra = -length % dilation
    batch, steps = 2 * dilation, (length + extra) // dilation
    y = model.input((2, 21, 5))
    operands = [y, model.constant([dilation]), model.constant([[before, after + extra]])]
    y = model.op("SPACE_TO_BATCH_ND", operands, model.tensor((batch, steps, 5)))
    y = model.op("EXPAND_DIMS", [y, model.constant(1)], model.tensor((batch, 1, steps, 5)))
    window = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    y = model.op(
        "CONV_2D", [y, model.constant(noise(rng, (7, 1, 3, 5))), None], model.tensor((batch, 1, steps - 2, 7)), **window
    )
    middle = model.op("SQUEEZE", [y], model.tensor((batch, steps - 2, 7)), squeeze_dims=[1])
    shape = (2, length - 2 * dilation, 7)
    operands = [middle, model.constant([dilation]), model.constant([[0, extra]])]
    y = model.op("BATCH_TO_SPACE_ND", operands, model.tensor(shape))
    y = model.op("ADD", [y, model.constant(noise(rng, 7))], model.tensor(shape), fused_activation_function="RELU")
    return Case(model.build(y, *[middle] * keeps_middle), [noise(rng, (2, 21, 5))])


def steps_of(case):
    loaded = interpreter(case.model, "fused")
    loaded.run(*case.inputs)
    return [event[0] for event in _core.profile(loaded, loaded.invoke)]


@pytest.mark.parametrize("keeps_middle", [False, True])
@pytest.mark.parametrize("window", [(1, 1, 1), (2, 2, 2), (4, 8, 0), (3, 0, 0), (16, 16, 16), (2, 9, 0)])
def test_it_gives_the_answer_of_its_parts(window, keeps_middle):
    case = convolution(*window, keeps_middle)
    expected = interpreter(case.model, "builtin").run(*case.inputs)
    for backend in ("fused", "xnnpack"):
        assert_close(interpreter(case.model, backend).run(*case.inputs), expected)


def test_the_dilation_and_the_bias_join_the_convolution():
    assert steps_of(convolution(4, 4, 4)) == ["DELEGATE", "CONV_2D+SQUEEZE+BATCH_TO_SPACE_ND+ADD"]


def gated_layers(rng, batch, length, channels=24):
    """Two causal layers of a WaveNet, with a conditioned gate, a residual and a sum of skips."""
    f = Formula()
    x, condition = (f.input(noise(rng, (batch, length, channels))) for _ in range(2))

    def convolve(y, outputs, size=1, dilation=1):
        weights = noise(rng, (outputs, 1, size, channels)) / np.float32(8)
        if size > 1:
            y = f("PAD", y, [[0, 0], [(size - 1) * dilation, 0], [0, 0]])
        window = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "dilation_w_factor": dilation}
        y = f("CONV_2D", f("EXPAND_DIMS", y, np.int32(1)), weights, np.zeros(outputs, "float32"), **window)
        return f("SQUEEZE", y, squeeze_dims=[1])

    def halves(y):
        parts = [f.model.tensor((batch, length, channels)) for _ in range(2)]
        f.model.op("SPLIT", [f.model.constant(2), y], parts, num_splits=2)
        return parts

    skips = []
    for dilation in (1, 32):
        own, given = halves(convolve(x, 2 * channels, 3, dilation)), halves(convolve(condition, 2 * channels))
        gate = f("MUL", f("TANH", f("ADD", own[0], given[0])), f("LOGISTIC", f("ADD", given[1], own[1])))
        skips.append(f("LEAKY_RELU", convolve(gate, channels), alpha=0.2))
        x = f("MUL", f("ADD", convolve(gate, channels), x), noise(rng, channels))
    return f.case(x, f("ADD", *skips))


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 50), (2, 50), (1, 30_000), (2, 15_000)])
def test_gated_layers(batch, length):
    case = gated_layers(np.random.default_rng(0), batch, length)
    expected = litert(case)
    for threads in (1, 2):
        assert_close(run(case, "fused", num_threads=threads), expected)


def test_sums_and_activations_join_their_convolutions():
    names = step_names(gated_layers(np.random.default_rng(0), 1, 50))
    assert not {"SPLIT", "LEAKY_RELU"} & set(names)
    assert sum(name.endswith("+ADD") and name.startswith("CONV_2D") for name in names) == 4


def test_a_long_sequence_runs_in_bands():
    names = step_names(gated_layers(np.random.default_rng(0), 1, 30_000))
    assert sum("CONV_2D" in name and " | TANH" in name for name in names) == 2


def test_skips_that_the_file_lists_last_are_summed_layer_by_layer():
    rng, f = np.random.default_rng(0), Formula()

    def convolve(y):
        return f("CONV_2D", y, noise(rng, (8, 1, 1, 8)), noise(rng, 8), stride_h=1, stride_w=1)

    layers = [f.input(noise(rng, (1, 1, 20, 8)))]
    for _ in range(4):
        layers.append(f("TANH", convolve(layers[-1])))
    total = convolve(layers[1])
    for layer in layers[2:]:
        total = f("ADD", total, convolve(layer))
    case = f.case(total)
    assert_close(run(case, "fused"), litert(case))
    assert step_names(case)[-6:] == ["CONV_2D", "TANH", "CONV_2D+ADD"] * 2
