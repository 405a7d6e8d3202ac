"""The report as one HTML page, with no scripts and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from fastlite.tools.bench import tables
from fastlite.tools.bench.profile import Layer
from fastlite.tools.bench.results import Report, Result
from fastlite.tools.bench.timing import Latency
from fastlite.tools.console import Table, escape, ranges, size

_BACKEND_STYLES = ("fused", "xnnpack", "builtin", "litert")


def _tag(name: str, content: str | Iterable[Element] = (), **attributes: str) -> Element:
    """Names from a model only ever become text or attribute values, which the serializer escapes."""
    element = Element(name, {key.rstrip("_"): escape(value) for key, value in attributes.items()})
    if isinstance(content, str):
        element.text = content if name == "style" else escape(content)
    else:
        element.extend(content)
    return element


def _style(backend: str) -> str:
    return backend if backend in _BACKEND_STYLES else "other"


def _table(table: Table) -> Element:
    def row(cell: str, texts: Sequence[str]) -> Element:
        kinds = ("number" if column in table.numeric else "text" for column in table.columns)
        return _tag("tr", [_tag(cell, text, class_=kind) for text, kind in zip(texts, kinds, strict=True)])

    rows = [row("th", table.columns), *(row("td", texts) for texts in table.rows)]
    return _tag("div", [_tag("table", rows)], class_="scroll")


def _columns(title: str, top: str, bars: Sequence[tuple[float, str, str]], axis: Sequence[str]) -> Element:
    """A column chart of (value, style, tooltip)."""
    highest = max((value for value, _, _ in bars), default=0) or 1
    drawn = [_tag("i", class_=style, title=tip, style=f"height:{value / highest:.1%}") for value, style, tip in bars]
    return _tag(
        "figure",
        [
            _tag("figcaption", [_tag("b", title), _tag("span", f"tallest: {top}")]),
            _tag("div", drawn, class_="columns", role="img", **{"aria-label": title}),
            _tag("div", [_tag("span", label) for label in axis], class_="axis"),
        ],
    )


def _histogram(latency: Latency, backend: str) -> Element:
    edges = [f"{tables.figure(edge)} ms" for edge in latency.histogram_edges]
    bars = [
        (count, _style(backend), f"{edges[i]} to {edges[i + 1]}: {count} calls")
        for i, count in enumerate(latency.histogram_counts)
    ]
    axis = [edges[0], edges[len(edges) // 2], f"{edges[-1]} and over"]
    return _columns("Latency", f"{max(latency.histogram_counts)} calls", bars, axis)


def _layer_charts(layers: Sequence[Layer]) -> list[Element]:
    def tip(layer: Layer, value: str) -> str:
        return f"{tables.step_kind(layer)}, nodes {ranges(layer.nodes)}: {value}"

    times = [(layer.ms, _style(layer.backend), tip(layer, f"{tables.figure(layer.ms)} ms")) for layer in layers]
    sizes = [(layer.output_bytes, _style(layer.backend), tip(layer, size(layer.output_bytes))) for layer in layers]
    backends = dict.fromkeys(layer.backend for layer in layers)
    legend = [_tag("span", [_tag("i", class_=_style(name)), _tag("span", name)]) for name in backends]
    axis = ["first layer", "last layer"]
    return [
        _columns("Time by layer", f"{tables.figure(max(layer.ms for layer in layers))} ms", times, axis),
        _columns("Memory by layer (output)", size(max(layer.output_bytes for layer in layers)), sizes, axis),
        _tag("p", legend, class_="legend"),
    ]


def _memory(results: Sequence[Result]) -> Element:
    highest = max(max(result.peak_memory_bytes, result.model_bytes) for result in results)

    def bar(label: str, count: int, style: str) -> list[Element]:
        drawn = _tag("i", class_=style, style=f"width:{count / highest:.1%}")
        return [_tag("span", label), _tag("div", [drawn]), _tag("span", size(count), class_="number")]

    cells = bar("the model's file", results[0].model_bytes, "file")
    for result in results:
        cells += bar(f"peak: {result.setup}", result.peak_memory_bytes, _style(result.backend))
    return _tag("div", cells, class_="rows")


def _section(result: Result) -> Element:
    parts = [_tag("h3", result.setup), _histogram(result.latency_ms, result.backend)]
    if (profile := result.profile) and profile.layers:
        parts += [*_layer_charts(profile.layers), _table(tables.by_operator(profile))]
        parts.append(_tag("details", [_tag("summary", "Every layer"), _table(tables.by_layer(profile))]))
    return _tag("section", parts)


def html_page(report: Report) -> str:
    head = [
        _tag("meta", charset="utf-8"),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", "fastlite-bench"),
        _tag("style", files(__package__).joinpath("page.css").read_text()),
    ]
    facts = [("fastlite", report.fastlite_version), *tables.device_facts(report.device)]
    body = [
        _tag("h1", "fastlite-bench"),
        _tag("dl", [item for term, text in facts for item in (_tag("dt", term), _tag("dd", text))]),
        *(_tag("p", warning, class_="warning") for warning in report.warnings),
    ]
    for model, results in report.by_model().items():
        body += [_tag("h2", model), *map(_table, tables.summary(results)), _tag("h3", "Memory"), _memory(results)]
        body += map(_section, results)
    page = _tag("html", [_tag("head", head), _tag("body", body)], lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"
