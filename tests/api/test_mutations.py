"""A short, seeded share of what `make fuzz` does."""

import random
from collections import Counter

import pytest

from api import models
from fuzz.mutations import exercise, mutate

SEEDS = [models.mlp, models.quantized, models.convnet, models.mixed, models.sparse, models.accumulator]


@pytest.mark.parametrize("model", SEEDS)
def test_a_damaged_model_runs_or_raises(model):
    rng = random.Random(model.__name__)
    stages = Counter(exercise(mutate(model(), rng), rng) for _ in range(120))
    assert min(stages["refused"], stages["loaded"], stages["invoked"]) > 0, stages


def test_a_model_cut_anywhere_runs_or_raises():
    rng = random.Random(0)
    content = models.quantized()
    stages = Counter(exercise(content[:size], rng) for size in range(len(content)))
    assert stages["refused"] > 0.95 * len(content)
