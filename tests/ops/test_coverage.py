"""Every operator that LiteRT registers runs here, in every type that LiteRT takes."""

import pytest
from samples import RECIPES, sample

from emulation.plugin import needs_posix_oracle
from fastlite import _core
from fastlite._schema import OPERATORS
from fastlite.builder import ModelBuilder
from support import Case, check, litert

OPTIMIZED = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
FLOATS = ["float32", "hybrid", "float16", "bfloat16", "float64", "complex64", "complex128"]
QUANTIZED = ["int8", "uint8", "int16"]
TYPES = [*FLOATS, *QUANTIZED, "uint16", "int32", "uint32", "int64", "uint64", "bool", "string"]

# LiteRT does not check these operators' types, and reads any other as float32.
ONLY = {
    "FAKE_QUANT": ["float32"],
    "LSTM": ["float32", "hybrid"],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": ["float32", "hybrid"],
    "MATRIX_DIAG": ["float32", "int8", "uint8", "int32", "int64"],
    "MATRIX_SET_DIAG": ["float32", "int8", "uint8", "int32", "int64"],
}
# It ignores the zero point, and shifts by more than the width.
MEANINGLESS = {("NEG", "int8"), ("STABLEHLO_SHIFT_LEFT", "int16")}


def is_in_litert(name):
    model = ModelBuilder()
    # BROADCAST_TO has no first version.
    output = model.op(name, [model.input((1,))], model.tensor((1,)), version=2 if name == "BROADCAST_TO" else 1)
    return "Didn't find op" not in str(litert(Case(model.build(output), []), OPTIMIZED))


def test_the_builtin_operators_are_litert_s():
    ours = {name for name, (_, custom) in _core.registered_operators().items() if not custom}
    theirs = set(filter(is_in_litert, set(OPERATORS) - {"CUSTOM"}))
    assert len(theirs) >= 172
    assert ours == theirs


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs_posix_oracle) if name == "SCATTER_ND" else name for name in RECIPES]
)
def test_every_type_that_litert_takes(name):
    sketches = {dtype: sample(name, dtype) for dtype in ONLY.get(name, TYPES) if (name, dtype) not in MEANINGLESS}
    cases = {dtype: Case(sketch.model.build(), sketch.inputs) for dtype, sketch in sketches.items()}
    taken = [dtype for dtype, case in cases.items() if not isinstance(litert(case, OPTIMIZED), str)]
    # LiteRT has some operators in float16 only through XNNPACK.
    if "float16" in set(cases) - set(taken) and not isinstance(litert(cases["float16"], "AUTO"), str):
        taken.append("float16")
    assert taken
    for dtype in taken:
        try:
            check(cases[dtype], backends=["reference", "default"])
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(f"{name} in {dtype}") from error
