"""Keeps the table in docs/operators.md current. With FASTLITE_UPDATE_DOCS=1, it rewrites the table."""

import os
import platform
from collections import defaultdict
from pathlib import Path

import pytest
from samples import RECIPES, sample

from fastlite import _core
from fastlite.debug import delegation_metadata
from support import interpreter

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
HEADING = "## The operators\n"
FLEX_INTRODUCTION = """\
In a model these names start with `Flex`. A builtin twin has the types and the delegates of its builtin operator.
[Select TensorFlow operators](select-ops.md) has the rest."""
COMMON_TYPES = ["float32", "hybrid", "int8", "uint8", "int16", "int32", "bool"]


def is_claimed(name, dtype, backend):
    loaded = interpreter(sample(name, dtype).model.build(), backend)
    try:
        loaded.allocate_tensors()
    except RuntimeError:  # the integer recurrent layers take other operands than their samples have
        return False
    return delegation_metadata(loaded).is_node_delegated[0]


def claimed_types(name, types, backend):
    tried = [dtype for dtype in COMMON_TYPES if dtype in types.split() or ("any" in types and dtype != "hybrid")]
    claimed = [dtype for dtype in tried if name in RECIPES and is_claimed(name, dtype, backend)]
    return "all" if claimed and claimed == tried else ", ".join(claimed)


def table(custom):
    lines = ["| Operator | Types | Fused | XNNPACK |", "|---|---|---|---|"]
    for name, (types, is_custom) in _core.registered_operators().items():
        if is_custom == custom and not name.startswith("Flex"):
            listed = types if types.startswith("any of") else ", ".join(types.split())
            delegates = (claimed_types(name, types, backend) for backend in ("fused", "xnnpack"))
            lines.append(f"| `{name}` | {listed} | {' | '.join(delegates)} |")
    return "\n".join(lines)


def flex_table():
    families = defaultdict(list)
    for name, family in _core.flex_operators().items():
        families[family].append(f"`{name}`")
    rows = (f"| {family} | {', '.join(names)} |" for family, names in sorted(families.items()))
    return "\n".join([FLEX_INTRODUCTION, "", "| Family | Operators |", "|---|---|", *rows])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the table is that of x86-64")
def test_the_table_is_current():
    introduction = PAGE.read_text().partition(HEADING)[0]
    page = f"{introduction}{HEADING}\n### Builtin\n\n{table(False)}\n\n### Custom\n\n{table(True)}\n"
    page += f"\n### Select TensorFlow\n\n{flex_table()}\n"
    if os.environ.get("FASTLITE_UPDATE_DOCS"):
        PAGE.write_text(page)
    assert PAGE.read_text() == page, "run this test with FASTLITE_UPDATE_DOCS=1"
