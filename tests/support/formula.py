"""Small float graphs for the tests of rewrites."""

from fastlite import _core
from fastlite.builder import ModelBuilder
from support.backends import interpreter
from support.cases import Case
from support.invocation import outputs_of


class Formula:
    """A float32 model, written as nested calls. Operands that are not tensors become constants."""

    def __init__(self):
        self.model, self.feeds = ModelBuilder(), []

    def input(self, values):
        self.feeds.append(values)
        return self.model.input(values.shape, values.dtype)

    def __call__(self, name, *operands, dtype="float32", **options):
        inputs = [operand if isinstance(operand, int) else self.model.constant(operand) for operand in operands]
        return self.model.op(name, inputs, self.model.tensor(dtype=dtype), **options)

    def case(self, *outputs):
        return Case(self.model.build(*outputs), self.feeds)


def step_names(case):
    loaded = interpreter(case.model, "fused")
    outputs_of(loaded, case.inputs)
    return [event[0] for event in _core.profile(loaded, loaded.invoke) if event[0] != "DELEGATE"]


def step_count(case):
    return len(step_names(case))
