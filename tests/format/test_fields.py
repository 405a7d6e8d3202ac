"""No field of the schema is ignored, unless it cannot change an answer."""

from pathlib import Path

import numpy as np
import pytest

from fastlite import _core
from fastlite._schema import OPERATORS, TABLES
from support import Output, one_op, run

SOURCES = Path(__file__).parents[2] / "csrc"
HARMLESS = {
    "the tensors say the same": "quantized_bias_type depth_multiplier diagonal_recurrent_tensors in_data_type "
    "out_data_type key_dtype value_dtype mutating_variable_inputs variant_tensors",
    "indices are checked, and may come in any order": "validate_indices indices_are_sorted unique_indices",
    "a composite's decomposition is its meaning": "version composite_attributes name",
    "notes for tools": "min max description metadata_buffer debug_metadata_index",
    "refused with what refers to them": "custom quantized_dimensions id group length packing external_buffer_groups "
    "external_buffers",
}
# Code that reads fields for the kernels of several files.
SHARED = {
    "fused_clamp(": ["fused_activation_function"],
    "slide_filter(": ["padding", "stride_w", "stride_h", "dilation_w_factor", "dilation_h_factor"],
}
READ_BY_THE_READER = ["composite_attributes_format"]
SPELLED_BY_AXIS = {"Conv3DOptions": ("stride_", "dilation_")}


def text_of(paths):
    return "".join(path.read_text() for path in paths if path.name != "schema.cc")


def unread(table, text):
    known = {*" ".join(HARMLESS.values()).split(), *READ_BY_THE_READER}
    known.update(field for call, fields in SHARED.items() if call in text for field in fields)
    return [
        field
        for field in TABLES[table]
        if field not in known and f'"{field}"' not in text and not field.startswith(SPELLED_BY_AXIS.get(table, ()))
    ]


def test_each_kernel_reads_its_options():
    kernels = {path: path.read_text() for path in (SOURCES / "kernels").rglob("*.cc")}
    for name, (_, table) in OPERATORS.items():
        if table and name in _core.registered_operators():
            files = [path for path, text in kernels.items() if f'"{name}"' in text]
            # These families share their readers of options.
            files += [
                other
                for path in files
                if path.parent.name in ("recurrent", "control")
                for other in path.parent.iterdir()
            ]
            assert not unread(table, text_of(files)), name


def test_the_reader_reads_the_other_tables():
    text = text_of((SOURCES / "model").glob("*.cc"))
    for table in set(TABLES) - {table for _, table in OPERATORS.values()}:
        assert not unread(table, text), table


@pytest.mark.parametrize(
    ("name", "operands", "outputs", "field"),
    [
        ("ARG_MAX", [0], "int32", "output_type"),
        ("ARG_MIN", [0], "int32", "output_type"),
        ("SHAPE", [], "int32", "out_type"),
        ("UNIQUE", [], [Output(), Output("int32")], "idx_out_type"),
    ],
)
def test_a_stated_type_must_be_the_output_s(name, operands, outputs, field):
    with pytest.raises(RuntimeError, match=f"its {field} is INT64, but tensor . has type int32"):
        run(one_op(name, [np.ones(3, np.float32), *operands], outputs, **{field: "INT64"}))
