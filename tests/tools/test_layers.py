"""Includes follow the table in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
ROWS = re.findall(r"^\| `([\w/]+)` \|(.*?)\|", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.MULTILINE)
USES = {layer: re.findall(r"`(.*?)`", used) for layer, used in ROWS}
LIBRARIES = {"compute": {"hwy"}, "model": {"flatbuffers"}}


def visible_from(layer):
    return {layer}.union(*map(visible_from, USES[layer]))


def test_each_file_includes_only_the_layers_below_it():
    sources = [path.relative_to(ROOT / "csrc") for suffix in ("cc", "h") for path in ROOT.glob(f"csrc/**/*.{suffix}")]
    assert sources
    for source in sources:
        (layer,) = (each for each in USES if source.is_relative_to(each))
        allowed = visible_from(layer) | LIBRARIES.get(layer, set())
        for header in re.findall(r'^#include "(.+/.+)"', (ROOT / "csrc" / source).read_text("utf-8"), re.MULTILINE):
            assert any(Path(header).is_relative_to(each) for each in allowed), f"{source} includes {header}"
