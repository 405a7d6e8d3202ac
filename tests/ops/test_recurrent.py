"""LSTM, RNN and SVDF."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from emulation.plugin import needs_posix_oracle
from support import Const, Input, Output, assert_close, check, noise, one_op, run
from support.strategies import rngs

BACKENDS = ("reference", "default")
sizes = st.sampled_from([1, 2, 3, 8, 17, 33])
few = st.integers(1, 3)
activations = st.sampled_from(["TANH", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
weight_types = st.sampled_from(["float32", "int8"])


def check_calls(case, **arguments):
    return check(case._replace(calls=3), backends=BACKENDS, **arguments)


def weights(rng, shape, dtype="float32", operand=Const):
    reach = rng.uniform(0.5, 1.5) / np.sqrt(shape[-1] if len(shape) == 2 else 1)
    if dtype == "float32":
        return operand(noise(rng, shape, low=-reach, high=reach))
    largest = np.iinfo(dtype).max
    return operand(noise(rng, shape, dtype, -largest, largest), scale=reach / largest)


def state(*shape, dtype="float32", **quantization):
    return Output(dtype, shape, is_variable=True, **quantization)


@dataclass
class Lstm:
    depth: int
    units: int
    projected: int | None
    coupled: bool
    peepholes: bool
    normalizes: bool

    @property
    def outputs(self):
        return self.projected or self.units

    def per_gate(self, make, wanted=True, gates=4):
        return [make() if wanted and (gate or not self.coupled) else None for gate in range(gates)]

    def operands(self, rng, dtype, *, peephole_type=None, bias=None, operand=Const):
        """The 17 weights and biases."""
        bias = bias or (lambda count: weights(rng, (count,)))
        return [
            *self.per_gate(lambda: weights(rng, (self.units, self.depth), dtype, operand)),
            *self.per_gate(lambda: weights(rng, (self.units, self.outputs), dtype, operand)),
            *self.per_gate(lambda: weights(rng, (self.units,), peephole_type or dtype), self.peepholes, gates=3),
            *self.per_gate(lambda: bias(self.units)),
            weights(rng, (self.outputs, self.units), dtype) if self.projected else None,
            bias(self.outputs) if self.projected else None,
        ]

    def float_states(self, batch):
        return [state(batch, self.outputs), state(batch, self.units)]


# LiteRT overruns its memory where a projection widens.
lstms = st.builds(Lstm, sizes, sizes, st.none() | sizes, st.booleans(), st.booleans(), st.booleans()).filter(
    lambda lstm: lstm.outputs <= lstm.units
)
clips = st.fixed_dictionaries({"cell_clip": st.sampled_from([0, 0.6, 10]), "proj_clip": st.sampled_from([0, 0.3])})
layouts = st.sampled_from(["step", "time_major", "batch_major"])


def sequence_shape(layout, steps, batch, depth):
    return {"step": (batch, depth), "time_major": (steps, batch, depth), "batch_major": (batch, steps, depth)}[layout]


def layer(family, layout, inputs, output="float32", **options):
    if layout == "step":
        return one_op(family, inputs, output, **options)
    return one_op(f"UNIDIRECTIONAL_SEQUENCE_{family}", inputs, output, time_major=layout == "time_major", **options)


@given(rngs, lstms, layouts, few, few, weight_types, st.booleans(), activations, clips)
def test_float_and_hybrid_lstm(rng, lstm, layout, steps, batch, dtype, asymmetric, activation, clips):
    # Normalizing a few values magnifies rounding without bound.
    assume(not lstm.normalizes or lstm.units >= 8)
    # Without an activation LiteRT emits the candidate in place of the cell state.
    assume(activation != "NONE")
    inputs = [
        noise(rng, sequence_shape(layout, steps, batch, lstm.depth)),
        *lstm.operands(rng, dtype),
        *lstm.float_states(batch),
        *lstm.per_gate(lambda: weights(rng, (lstm.units,)), lstm.normalizes),
    ]
    options = {"fused_activation_function": activation, "asymmetric_quantize_inputs": asymmetric}
    check_calls(layer("LSTM", layout, inputs, **options, **clips))


def test_lstm_without_an_activation_emits_its_cell_state():
    rng, lstm = np.random.default_rng(0), Lstm(3, 4, None, False, False, False)
    x, operands = noise(rng, (1, 3)), lstm.operands(rng, "float32")
    admit, _, candidate, emit = (x @ operands[gate].values.T + operands[11 + gate].values for gate in range(4))
    expected = candidate / (1 + np.exp(-admit)) / (1 + np.exp(-emit))
    assert_close(run(layer("LSTM", "step", [x, *operands, *lstm.float_states(1)])), [expected])


def test_lstm_with_computed_weights():
    rng, lstm = np.random.default_rng(0), Lstm(5, 6, None, False, False, False)
    inputs = [noise(rng, (4, 2, 5)), *lstm.operands(rng, "float32", operand=Input), *lstm.float_states(2)]
    check_calls(layer("LSTM", "time_major", inputs, fused_activation_function="TANH"))


@pytest.mark.parametrize("diagonal", [(5, 6, 7, 8), (6, 7)])
def test_lstm_with_diagonal_recurrent_weights(diagonal):
    rng, lstm = np.random.default_rng(1), Lstm(5, 19, None, False, False, False)
    inputs = [noise(rng, (2, 4, 5)), *lstm.operands(rng, "float32"), *lstm.float_states(2)]
    for position in diagonal:
        inputs[position] = weights(rng, (19,))
    check_calls(layer("LSTM", "batch_major", inputs, fused_activation_function="TANH"))


@given(rngs, lstms, few, few, weight_types, st.booleans(), st.sampled_from([None, "added", "backward"]))
def test_bidirectional_lstm(rng, lstm, steps, batch, dtype, time_major, auxiliary):
    shape = (steps, batch, lstm.depth) if time_major else (batch, steps, lstm.depth)
    auxiliary_weights = [
        lstm.per_gate(lambda: weights(rng, (lstm.units, lstm.depth), dtype), auxiliary == "added") for _ in range(2)
    ]
    inputs = [
        noise(rng, shape),
        *lstm.operands(rng, dtype),
        *lstm.operands(rng, dtype),
        *lstm.float_states(batch) * 2,
        noise(rng, shape) if auxiliary else None,
        *auxiliary_weights[0],
        *auxiliary_weights[1],
    ]
    name, options = "BIDIRECTIONAL_SEQUENCE_LSTM", {"time_major": time_major, "fused_activation_function": "TANH"}
    apart = check_calls(one_op(name, inputs, ["float32"] * 2, **options))
    # LiteRT overruns its states where it merges batch-major outputs.
    merged = one_op(name, inputs, merge_outputs=True, **options)
    assert_close(check(merged, backends=BACKENDS) if time_major else run(merged), [np.concatenate(apart[:2], -1)])


def integer_lstm(rng, lstm, layout, steps, batch, cell_scale, intermediates, **options):
    hidden = {"scale": 1 / 128, "zero_point": int(rng.integers(-20, 20))}
    inputs = [
        Input(noise(rng, sequence_shape(layout, steps, batch, lstm.depth), "int8"), scale=0.02, zero_point=-7),
        *lstm.operands(
            rng, "int8", peephole_type="int16", bias=lambda n: Const(noise(rng, (n,), "int32", -9000, 9000), scale=1e-4)
        ),
        state(batch, lstm.outputs, dtype="int8", **hidden),
        state(batch, lstm.units, dtype="int16", scale=cell_scale),
        *lstm.per_gate(lambda: weights(rng, (lstm.units,), "int16"), lstm.normalizes),
    ]
    if len(intermediates) == 12:
        # With these LiteRT loses the output gate's recurrent product.
        inputs[8].values[:] = 0
    output = Output("int8", **hidden)
    return layer(
        "LSTM", layout, inputs, output, intermediates=intermediates, fused_activation_function="TANH", **options
    )


@given(rngs, lstms, layouts, few, few, st.integers(-15, -9), clips)
def test_integer_lstm(rng, lstm, layout, steps, batch, cell_exponent, clips):
    # LiteRT takes the number of outputs for the length of the peepholes.
    assume(not lstm.peepholes or lstm.outputs == lstm.units)
    gates = [Output("int16", (0,), scale=rng.uniform(1e-4, 4e-4)) for _ in range(4)]
    hidden = Output("int8", (0,), scale=rng.uniform(0.004, 0.01), zero_point=int(rng.integers(-20, 20)))
    check_calls(integer_lstm(rng, lstm, layout, steps, batch, 2.0**cell_exponent, [*gates, hidden], **clips))


@given(rngs, sizes, st.sampled_from([8, 17, 33]), sizes, st.booleans(), few, clips)
def test_integer_lstm_with_8_bit_products(rng, depth, units, outputs, coupled, batch, clips):
    lstm = Lstm(depth, units, outputs, coupled, peepholes=False, normalizes=True)
    intermediates = [
        Output("int8", (0,), scale=rng.uniform(0.01, 0.03), zero_point=int(rng.integers(-9, 9))) for _ in range(12)
    ]
    check_calls(integer_lstm(rng, lstm, "step", 1, batch, 2.0**-15, intermediates, **clips))


def test_16_bit_lstm_follows_the_float_one():
    """LiteRT has no kernel for it."""
    rng, lstm, scale = np.random.default_rng(2), Lstm(9, 20, None, False, False, False), 2.0**-15
    x = noise(rng, (2, 5, 9), "int16")
    operands = lstm.operands(rng, "int8")
    real = [each and Const(np.float32(each.values * each.details.get("scale", 1))) for each in operands]
    for gate in range(4):
        step = scale * operands[gate].details["scale"]
        operands[11 + gate] = Const(np.int64(real[11 + gate].values / step), scale=step)
    states = [state(2, 20, dtype="int16", scale=scale), state(2, 20, dtype="int16", scale=2.0**-12)]
    intermediates = [Output("int16", (0,), scale=scale)] * 5
    inputs, output = [Input(x, scale=scale), *operands, *states], Output("int16", scale=scale)
    (ours,) = run(layer("LSTM", "batch_major", inputs, output, intermediates=intermediates))
    inputs = [np.float32(x * scale), *real, *lstm.float_states(2)]
    (expected,) = check(layer("LSTM", "batch_major", inputs, fused_activation_function="TANH"))
    # The gates have 12 fractional bits.
    np.testing.assert_allclose(ours * scale, expected, atol=4 * 2.0**-12)


@pytest.mark.parametrize("quantized", [False, pytest.param(True, marks=needs_posix_oracle)])
@given(rngs, few, sizes, sizes)
def test_basic_lstm(quantized, rng, batch, depth, units):
    byte, cell = ({"scale": 1 / 128, "zero_point": 128}, {"scale": 2.0**-11}) if quantized else ({}, {})
    narrow, wide = ("uint8", "int16") if quantized else ("float32", "float32")
    shape = (4 * units, depth + units)
    inputs = [
        Input(noise(rng, (batch, depth), narrow), **byte),
        state(batch, units, dtype=narrow, **byte),
        Const(noise(rng, shape, narrow), scale=0.005, zero_point=120) if quantized else weights(rng, shape),
        Const(noise(rng, shape[:1], "int32", -9000, 9000), scale=0.005 / 128) if quantized else weights(rng, shape[:1]),
        state(batch, units, dtype=wide, **cell),
    ]
    outputs = [Output(narrow, **byte), Output(wide, **cell), Output(narrow, **byte), Output(wide, **cell)]
    check_calls(one_op("LSTM", inputs, outputs, kernel_type="BASIC", fused_activation_function="TANH"))


def rnn_operands(rng, depth, units, batch, dtype):
    matrices = [weights(rng, (units, columns), dtype) for columns in (depth, units)]
    return [*matrices, weights(rng, (units,)), state(batch, units)]


@given(rngs, layouts, few, few, sizes, sizes, weight_types, st.booleans(), activations)
def test_rnn(rng, layout, steps, batch, depth, units, dtype, asymmetric, activation):
    inputs = [noise(rng, sequence_shape(layout, steps, batch, depth)), *rnn_operands(rng, depth, units, batch, dtype)]
    options = {"fused_activation_function": activation, "asymmetric_quantize_inputs": asymmetric}
    check_calls(layer("RNN", layout, inputs, **options))


@given(rngs, few, few, sizes, st.tuples(sizes, sizes), weight_types, st.booleans(), st.booleans(), st.integers(0, 2))
def test_bidirectional_rnn(rng, steps, batch, depth, units, dtype, time_major, merges, auxiliary):
    # LiteRT runs a hybrid time-major sequence once for each step, and ignores a batch-major backward input.
    assume(dtype == "float32" if time_major else auxiliary != 1)
    shape = (steps, batch, depth) if time_major else (batch, steps, depth)
    inputs = [
        noise(rng, shape),
        *(operand for count in units for operand in rnn_operands(rng, depth, count, batch, dtype)),
        noise(rng, shape) if auxiliary else None,
        *(weights(rng, (count, depth), dtype) if auxiliary == 2 else None for count in units),
    ]
    options = {"time_major": time_major, "merge_outputs": merges, "fused_activation_function": "TANH"}
    check_calls(one_op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, ["float32"] * (1 if merges else 2), **options))


@given(rngs, few, sizes, sizes, few, sizes, weight_types, st.booleans(), st.booleans(), activations)
def test_float_and_hybrid_svdf(rng, batch, depth, units, rank, memory, dtype, biased, asymmetric, activation):
    inputs = [
        noise(rng, (batch, depth)),
        weights(rng, (units * rank, depth), dtype),
        weights(rng, (units * rank, memory), dtype),
        weights(rng, (units,)) if biased else None,
        state(batch, units * rank * memory),
    ]
    options = {"fused_activation_function": activation, "asymmetric_quantize_inputs": asymmetric}
    check_calls(one_op("SVDF", inputs, rank=rank, **options))


def integer_svdf(x, features, times, bias, state_scale, rank, state_zero_point=0):
    memory = state(len(x), times.values.size, dtype=times.values.dtype, scale=state_scale, zero_point=state_zero_point)
    inputs = [Input(x, scale=0.01, zero_point=5), features, times, Const(bias, scale=1e-6), memory]
    output = Output("int8", scale=0.01, zero_point=-3)
    return one_op("SVDF", inputs, output, rank=rank, fused_activation_function="RELU")


@given(rngs, few, sizes, sizes, few, sizes)
def test_integer_svdf(rng, batch, depth, units, rank, memory):
    features, times = weights(rng, (units * rank, depth), "int8"), weights(rng, (units * rank, memory), "int16")
    bias = noise(rng, (units,), "int32", -(10**6), 10**6)
    check_calls(integer_svdf(noise(rng, (batch, depth), "int8"), features, times, bias, 0.003, rank))


def test_svdf_with_an_8_bit_state_equals_its_16_bit_form():
    """LiteRT aborts on the first."""
    rng = np.random.default_rng(3)
    x, bias = noise(rng, (2, 12), "int8"), noise(rng, (5,), "int32")
    features, times = weights(rng, (10, 12), "int8"), weights(rng, (10, 4), "int8")
    narrow = integer_svdf(x, features, times, bias, 0.04, 2, state_zero_point=9)
    wide = integer_svdf(x, features, Const(np.int16(times.values), **times.details), bias, 0.04, 2)
    assert_close(run(narrow._replace(calls=3)), check_calls(wide))


def test_a_state_of_another_batch_is_refused():
    rng = np.random.default_rng(4)
    case = layer("RNN", "step", [noise(rng, (3, 4)), *rnn_operands(rng, 4, 5, 2, "float32")])
    with pytest.raises(RuntimeError, match=r"RNN.*hidden state has shape \[2, 5\].*batch of 3"):
        run(case)
