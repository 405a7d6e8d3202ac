"""Sums after a matrix product, in the order in which recurrent cells have them."""

from hypothesis import given

from fastlite.builder import ModelBuilder
from support import Case, check, noise
from support.strategies import activations, rngs


@given(rngs, activations, activations, activations)
def test_a_bias_after_a_residual(rng, first, second, third):
    model = ModelBuilder()
    x, residual = model.input((3, 10)), model.input((3, 21))
    operands = [x, model.constant(noise(rng, (21, 10))), None]
    y = model.op("FULLY_CONNECTED", operands, model.tensor((3, 21)), fused_activation_function=first)
    y = model.op("ADD", [residual, y], model.tensor((3, 21)), fused_activation_function=second)
    y = model.op("ADD", [y, model.constant(noise(rng, 21))], model.tensor((3, 21)), fused_activation_function=third)
    check(Case(model.build(y), [noise(rng, (3, 10)), noise(rng, (3, 21))]))
