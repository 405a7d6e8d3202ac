"""Sums after a matrix product, in the order in which recurrent cells have them."""

import numpy as np
import pytest
from hypothesis import given

from fastlite.builder import ModelBuilder
from support import Case, check, noise
from support.formula import Formula, step_count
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


@pytest.mark.parametrize("rows", [1, 30])
def test_a_sum_that_brings_back_the_batch_axis(rows):
    f, rng = Formula(), np.random.default_rng(0)
    product = f("FULLY_CONNECTED", f.input(noise(rng, (1, rows, 10))), noise(rng, (21, 10)), noise(rng, 21))
    case = f.case(f("RELU", f("ADD", f.input(noise(rng, (1, rows, 21))), product)))
    assert step_count(case) == 1
    check(case)
