"""Where each node of a model runs, and how much work it is."""

from __future__ import annotations

from dataclasses import dataclass

from fastlite import Interpreter, _core
from fastlite.debug import fallback_reasons

BUILTIN = "builtin"
FOLDED = "folded"
COMPOSITE = "STABLEHLO_COMPOSITE"


@dataclass(frozen=True)
class Placement:
    node: int
    operator: str
    backend: str
    """A delegate's name, BUILTIN or FOLDED."""
    reason: str | None
    """Why no delegate took a BUILTIN node."""
    macs: int
    """Multiply-adds, counted for convolutions and matrix products."""
    output_name: str
    output_bytes: int
    composite: str | None = None
    """What a STABLEHLO_COMPOSITE is, such as "odml.rms_norm"."""


def placements(interpreter: Interpreter, subgraph: int = 0) -> list[Placement]:
    """One for each of the file's nodes, under the present plan."""
    plan = _core.plan_details(interpreter, subgraph)
    reasons = fallback_reasons(interpreter, subgraph)
    composites = {}
    if any(node["op_name"] == COMPOSITE for node in plan["nodes"]):
        nodes = _core.graph(interpreter, subgraph).nodes
        composites = {node.index: node.options["name"] for node in nodes if node.name == COMPOSITE}
    found = []
    for node, macs in zip(plan["nodes"], _core.multiply_adds(interpreter, subgraph), strict=False):
        if node["replaced_by"] != -1:
            backend = plan["nodes"][node["replaced_by"]]["delegate"]
        else:
            backend = FOLDED if node["folded"] else BUILTIN
        outputs = [plan["tensors"][index] for index in node["outputs"] if index >= 0]
        name, size = outputs[0]["name"] if outputs else "", sum(tensor["bytes"] for tensor in outputs)
        at = node["index"]
        found.append(Placement(at, node["op_name"], backend, reasons.get(at), macs, name, size, composites.get(at)))
    return found


def allocated_placements(interpreter: Interpreter) -> dict[int, list[Placement]]:
    """Those of each subgraph that is allocated, by its index."""
    allocated = (i for i in range(interpreter.num_subgraphs()) if _core.plan_details(interpreter, i)["allocated"])
    return {subgraph: placements(interpreter, subgraph) for subgraph in allocated}
