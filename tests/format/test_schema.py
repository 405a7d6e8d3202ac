"""The table of facts against the code that FlatBuffers generated for LiteRT."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as generated

from fastlite import _core
from fastlite._schema import OPERATORS, TABLES, serialize

ENUMS = {
    name: [key for key in vars(kind) if not key.startswith("_")]
    for name, kind in vars(generated).items()
    if isinstance(kind, type)
    and kind.__module__ == generated.__name__
    and not hasattr(kind, "Init")
    and not hasattr(kind, "InitFromObj")
}


def camel(name):
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def attributes(table):
    """The generated object's names for a table's fields, with a tag for each union."""
    names = {camel(field.name) for field in TABLES[table].values()}
    return names | {camel(field.name) + "Type" for field in TABLES[table].values() if field.kind == "union"}


def sample(field, member):
    """A value that is not the default, and that a narrower type could not hold."""
    if field.kind == "union":
        chosen = field.choices[member % len(field.choices)]
        return chosen, filled(chosen, member)
    if field.kind == "table":
        value = filled(field.choices[0], member)
    elif field.kind == "string":
        value = field.name
    elif field.kind == "bool":
        value = field.is_list or not field.default
    elif field.kind == "float32":
        value = field.number + 0.5
    elif field.choices:
        value = field.choices[-1]
    else:
        limits = np.iinfo(field.kind)
        value = (limits.min or min(limits.max, 2**62)) + (field.number if limits.min else -field.number)
    if field.is_list:
        return bytes([value, 1]) if field.kind == "uint8" else [value]
    return value


def filled(table, member):
    return {name: sample(field, member) for name, field in TABLES[table].items()}


def assert_same(table, ours, theirs):
    assert type(theirs).__name__ == f"{table}T"
    for name, field in TABLES[table].items():
        value, found = ours[name], getattr(theirs, camel(name))
        for one, other in zip(value, found, strict=True) if field.is_list else [(value, found)]:
            if field.kind == "union":
                assert_same(*one, other)
            elif field.kind == "table":
                assert_same(field.choices[0], one, other)
            elif field.kind == "string":
                assert one.encode() == other
            else:
                assert (field.choices.index(one) if field.choices else one) == other, f"{table}.{name}"


def test_it_has_every_table():
    assert set(TABLES) == {name for name, kind in vars(generated).items() if hasattr(kind, "Init")}


def test_names_and_defaults():
    for table, fields in TABLES.items():
        defaults = vars(getattr(generated, f"{table}T")())
        assert set(defaults) == attributes(table)
        for field in fields.values():
            scalar = not field.is_list and field.kind not in ("string", "table", "union")
            assert defaults[camel(field.name)] == (field.default if scalar else None), f"{table}.{field.name}"


def test_enums_and_unions():
    assert list(OPERATORS) == ENUMS["BuiltinOperator"]
    ours = [
        ["NONE", *field.choices] if field.kind == "union" else field.choices
        for fields in TABLES.values()
        for field in fields.values()
        if field.choices and field.kind != "table"
    ]
    assert {*map(tuple, ours), tuple(OPERATORS)} == set(map(tuple, ENUMS.values()))


def test_every_options_table_belongs_to_an_operator():
    members = {*ENUMS["BuiltinOptions"], *ENUMS["BuiltinOptions2"]} - {"NONE"}
    assert {options for _, options in OPERATORS.values()} - {None} == members


@pytest.mark.parametrize("first", range(0, len(ENUMS["BuiltinOptions"]), 32))
def test_every_field_survives_a_trip_through_the_generated_code(first):
    for member in range(first, first + 32):
        model = filled("Model", member)
        theirs = generated.ModelT.InitFromPackedBuf(serialize(model), 0)
        assert_same("Model", model, theirs)
        builder = flatbuffers.Builder()
        builder.Finish(theirs.Pack(builder), b"TFL3")
        assert _core.read_tables(bytes(builder.Output())) == model
