"""Shows how an interpreter runs its model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from fastlite import _core
from fastlite._text import escape, shorten
from fastlite.interpreter import Interpreter

__all__ = ["DelegationMetadata", "delegation_metadata", "fallback_reasons", "print_interpreter_state"]


@dataclass(frozen=True)
class DelegationMetadata:
    """The lists have an entry for each node, DELEGATE nodes included. A node folded to a constant is not delegated."""

    is_node_delegated: list[bool]
    replaced_by_node: list[int]
    """The DELEGATE node that runs each node, or -1."""
    has_delegate_applied: bool


def delegation_metadata(interpreter: Interpreter, subgraph_index: int = 0) -> DelegationMetadata:
    """Which nodes the delegates took. The default delegates apply at the first allocation."""
    replaced_by = [node["replaced_by"] for node in _core.plan_details(interpreter, subgraph_index)["nodes"]]
    delegated = [node != -1 for node in replaced_by]
    return DelegationMetadata(delegated, replaced_by, any(delegated))


def fallback_reasons(interpreter: Interpreter, subgraph_index: int = 0) -> dict[int, str]:
    """Why no delegate took it, for each node that runs on a builtin kernel, by the node's index."""
    plan = _core.plan_details(interpreter, subgraph_index)
    unasked = "no delegate was offered it" if plan["allocated"] else "the subgraph is not allocated yet"
    return {
        node["index"]: "; ".join(": ".join(filter(None, refusal)) for refusal in node["refusals"]) or unasked
        for node in plan["nodes"]
        if node["replaced_by"] == -1 and not node["folded"] and not node["delegate"]
    }


def print_interpreter_state(
    interpreter: Interpreter,
    tensor_name_display_length: int = 25,
    tensor_type_display_length: int = 15,
    alloc_type_display_length: int = 18,
    *,
    file: TextIO | None = None,
) -> None:
    """Prints each subgraph's tensors, nodes, execution plan and memory. The lengths are the columns' widths."""
    widths = (tensor_name_display_length, tensor_type_display_length, alloc_type_display_length)
    if min(widths) < 1:
        raise ValueError(f"Column widths must be at least 1, but are {widths}")
    for index in range(interpreter.num_subgraphs()):
        plan = _core.plan_details(interpreter, index)
        lines = [
            f"Subgraph {index} {plan['name']!r}: {len(plan['tensors'])} tensors, {len(plan['nodes'])} nodes, "
            + ("allocated" if plan["allocated"] else "not allocated"),
            f"Inputs: {plan['inputs'].tolist()}",
            f"Outputs: {plan['outputs'].tolist()}",
            "",
            *_tensor_lines(plan["tensors"], widths),
            "",
            *map(_node_line, plan["nodes"]),
            "",
            f"Execution plan: {plan['order'].tolist()}",
            _memory_line(plan),
            "",
        ]
        print(*lines, sep="\n", file=file)


def _columns(cells: tuple[str, ...], widths: tuple[int, ...]) -> str:
    return " ".join(shorten(escape(cell), width).ljust(width) for cell, width in zip(cells, widths, strict=True))


def _tensor_lines(tensors: list[dict[str, Any]], widths: tuple[int, ...]) -> Iterator[str]:
    names = _columns(("Name", "Type", "Allocation"), widths)
    yield f"Tensor {'ID':>5} {names} {'Bytes':>10}  {'Shape':<20} Arena range"
    for index, tensor in enumerate(tensors):
        names = _columns((tensor["name"], tensor["type"], tensor["storage"]), widths)
        start, size = tensor["offset"], tensor["bytes"]
        arena = f"[{start}, {start + size})" if start >= 0 else "-"
        yield f"Tensor {index:>5} {names} {size:>10}  {tensor['shape'].tolist()!s:<20} {arena}"


def _node_line(node: dict[str, Any]) -> str:
    if node["delegate"]:
        fate = f" ({node['delegate']})"
    elif node["replaced_by"] != -1:
        fate = f" (delegated, replaced by node {node['replaced_by']})"
    else:
        fate = " (folded to a constant)" if node["folded"] else ""
    return escape(
        f"Node {node['index']:>5} {node['op_name']}{fate}: {node['inputs'].tolist()} -> {node['outputs'].tolist()}"
    )


def _memory_line(plan: dict[str, Any]) -> str:
    totals: Counter[str] = Counter()
    for tensor in plan["tensors"]:
        totals[tensor["storage"]] += tensor["bytes"]
    kinds = ", ".join(f"{kind} {totals[kind]}" for kind in ("persistent", "dynamic", "constant", "folded"))
    return f"Memory in bytes: arena {plan['arena_bytes']}, {kinds}"
