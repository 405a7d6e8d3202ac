"""fastlite-bench, from the command line to its files."""

import csv
import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from emulation.plugin import needs_oracles
from fastlite import FusedDelegate
from fastlite.builder import ModelBuilder
from fastlite.tools import bench
from fastlite.tools.bench.case import Case, ColdStart
from fastlite.tools.bench.tables import step_kind
from fastlite.tools.inputs import Input, InputSpec
from support import decoder

QUICK = ["--runs", "10", "--seconds", "0", "--warmup-seconds", "0"]
MARKUP = "<script>[red]\x1b[2J"


@pytest.fixture
def model(tmp_path):
    """A convolution and a RELU, which delegates take, then REVERSE_SEQUENCE, which none does."""
    net = ModelBuilder()
    x = net.input((1, 8, 8, 3), name="image:0")
    operands = [x, net.constant(np.ones((4, 1, 1, 3), "float32")), net.constant(np.zeros(4, "float32"))]
    y = net.op("CONV_2D", operands, net.tensor((1, 8, 8, 4)), padding="SAME", stride_h=1, stride_w=1)
    y = net.op("RELU", [y], net.tensor((1, 8, 8, 4)))
    z = net.op("REVERSE_SEQUENCE", [y, net.constant([1])], net.tensor((1, 8, 8, 4), name=MARKUP), seq_dim=1)
    net.signature("serve", {"pixels": x}, {"result": z})
    path = tmp_path / "model.tflite"
    path.write_bytes(net.build(z))
    return path


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs the command in this process, and without the new process that measures a cold start."""
    monkeypatch.setattr(Case, "cold_start", lambda _: ColdStart(1234.5, 2000.0, 3 << 20))
    monkeypatch.setattr("fastlite.tools.bench.timing._SETTLE_SECONDS", 0)

    def run(*arguments, status=0):
        assert bench.main([*QUICK, *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def results(output):
    return json.loads(output.out)["results"]


def test_with_no_model_it_times_a_generated_mobilenet():
    arguments = ["--json", "--profile", "--runs", "2", "--seconds", "0", "--warmup-seconds", "0"]
    done = subprocess.run([sys.executable, "-m", "fastlite.tools.bench", *arguments], capture_output=True, check=True)
    assert b"generated MobileNetV2" in done.stderr
    report = json.loads(done.stdout)
    (result,) = report["results"]
    assert report["format_version"] == 1
    assert result["latency_ms"]["count"] == 2
    assert sum(result["nodes"].values()) == 65
    assert sum(layer["macs"] for layer in result["profile"]["layers"]) == 300_774_272
    assert result["peak_memory_bytes"] > 0.9 * result["model_bytes"]
    assert min(result["load_ms"], result["first_call_ms"]) > 0


def test_an_error_in_the_cold_start_reaches_the_caller(model):
    with pytest.raises(RuntimeError, match="CONV_2D"):
        bench.benchmark([model], bench.Settings(inputs=InputSpec([Input("image:0", shape=(1, 8, 8, 5))])))


def test_the_text_report(command, model):
    text = command(model, "--backend", "xnnpack").out
    for line in ("CPU ", "Nodes +2 xnnpack, 1 builtin", "Load +1,234 ms", "Latency.* p99 ", "Peak memory +3.0 MiB"):
        assert re.search(f"^{line}", text, re.MULTILINE), line


def test_a_sweep_has_every_combination(command, model):
    other = model.with_name("other.tflite")
    other.write_bytes(model.read_bytes())
    found = results(command(model, "--threads", "1,2", other, "--backend", "fused,builtin", "--json"))
    assert [(r["model"], r["threads"], r["backend"], r["latency_ms"]["count"]) for r in found] == [
        (name, threads, backend, 10)
        for name in (model.name, other.name)
        for threads in (1, 2)
        for backend in ("fused", "builtin")
    ]


@needs_oracles
def test_comparing_with_litert(command, model):
    ours, theirs = results(command(model, "--compare", "litert", "--signature", "serve", "--json"))
    assert re.search(r"^default +1 .* [\d.]+x +\S+\nlitert ", command(model, "--compare", "litert").out, re.MULTILINE)
    assert ours["versus_litert"]["error"] < 1e-6
    assert ours["versus_litert"]["speedup"] > 0
    assert (theirs["backend"], theirs["versus_litert"], theirs["inputs"][0]["name"]) == ("litert", None, "pixels")


@pytest.mark.parametrize("backend", ["fused", "xnnpack"])
def test_the_profile_looks_inside_delegates(command, model, tmp_path, backend):
    trace = tmp_path / "trace.json"
    (result,) = results(command(model, "--backend", backend, "--shape", "1,16,8,3", "--trace", trace, "--json"))
    first, last = result["profile"]["layers"]
    assert (first["backend"], first["nodes"], first["operators"]) == (backend, [0, 1], ["CONV_2D", "RELU"])
    assert (first["macs"], first["output_bytes"]) == (16 * 8 * 4 * 3, 16 * 8 * 4 * 4)
    assert (last["backend"], last["nodes"]) == ("builtin", [2])
    assert first["share"] + last["share"] == pytest.approx(1)

    outer, inner, after = (event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X")
    assert outer["ts"] <= inner["ts"] <= inner["ts"] + inner["dur"] <= after["ts"]
    assert inner["args"]["nodes"] == [0, 1]


@pytest.mark.skipif(os.name == "nt", reason="no file can have that name")
def test_names_stay_text(command, model, tmp_path):
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            seen.update([tag, *dict(attributes)])

    seen, page = set(), tmp_path / "page.html"
    text = command(model.rename(tmp_path / MARKUP), "--html", page, "--profile").out
    assert "<script>[red]\\x1b[2J" in text
    assert "\x1b" not in text
    Tags().feed(html := page.read_text(encoding="utf-8"))
    assert not seen & {"script", "link", "src", "href"}
    assert all(words in html for words in ("&lt;script&gt;", "Latency", "Time by layer", "Memory"))


def test_a_baseline_fails_only_a_regression(command, model, tmp_path):
    report, baseline = json.loads(command(model, "--json").out), tmp_path / "old.json"

    def against(median, *arguments, status):
        report["results"][0]["latency_ms"]["p50"] = median
        baseline.write_text(json.dumps(report))
        return command(model, "--baseline", baseline, *arguments, status=status).err

    assert "baseline" not in against(1e9, status=0)
    assert "slower than the baseline" in against(1e-9, status=1)
    assert "no such result" in against(1e9, "--threads", "2", status=1)
    report["format_version"] = 99
    assert "format version 99" in against(1e9, status=1)


def test_files_of_one_name_are_held_against_their_own_baselines(command, model, tmp_path):
    (tmp_path / "other").mkdir()
    (other := tmp_path / "other" / model.name).write_bytes(model.read_bytes())
    report = json.loads(command(model, other, "--json").out)
    for result, median in zip(report["results"], (1e-9, 1e9), strict=True):
        result["latency_ms"]["p50"] = median
    (baseline := tmp_path / "old.json").write_text(json.dumps(report))
    printed = command(model, other, "--baseline", baseline, status=1).err
    assert re.findall(r": (\S+), .*slower than the baseline", printed) == [str(model)]


def fields(value, prefix=""):
    """The path of each field in a report. The keys under `nodes` are data."""
    if isinstance(value, list):
        return {path for item in value for path in fields(item, prefix)}
    if isinstance(value, dict) and not prefix.endswith(".nodes"):
        return {path for key, item in value.items() for path in fields(item, f"{prefix}.{key}")}
    return {prefix}


@needs_oracles
def test_a_report_of_the_first_release_is_a_baseline_and_its_fields_remain(command, model):
    """Release 0.1.0 wrote the sample, which is never written again."""
    frozen = Path(__file__).parent / "frozen" / "bench_1.json"
    stored = json.loads(frozen.read_text())
    options = ["--signature", "serve", "--compare", "litert", "--profile", "--json", "--baseline", frozen]
    # At this tolerance every result fails, and so quotes the baseline's median.
    printed = command(model, *options, "--tolerance=-100", status=1)
    quoted = re.findall(r"slower than the baseline, .* against (\S+) ms", printed.err)
    assert quoted == [f"{result['latency_ms']['p50']:.4g}" for result in stored["results"]]
    today = json.loads(printed.out)
    assert fields(stored["results"]) <= fields(today["results"])
    assert stored.keys() <= today.keys()
    assert stored["device"].keys() <= today["device"].keys()


@pytest.mark.parametrize("option", ["--html", "--trace", "--output_filepath"])
def test_an_output_never_overwrites_a_model(command, model, option):
    content = model.read_bytes()
    assert "would overwrite a model" in command(option, model, status=1).err
    model = model.rename(model.with_suffix(".bin"))
    assert "would overwrite a model" in command(model, option, model, status=1).err
    assert model.read_bytes() == content


def test_the_lines_that_scripts_parse(command, model):
    text = command(f"--graph={model}", "--num_runs=7", "--warmup_runs=3", "--report_peak_memory_footprint=true").out
    statistics = r"count={} first=\d+ curr=\d+ min=\d+ max=\d+ avg=[\d.]+ std=\d+ p5=\d+ median=\d+ p95=\d+\n"
    assert re.search(
        rf"^Initialized session in 1234.500ms.\n{statistics.format(3)}{statistics.format(7)}"
        r"Inference timings in us: Init: 1234500, First inference: 2000000, "
        r"Warmup \(avg\): [\d.]+, Inference \(avg\): [\d.]+\nOverall peak memory footprint \(MB\).*: 3.000$",
        text,
        re.MULTILINE,
    )


def test_the_input_and_output_flags_of_benchmark_model(command, model, tmp_path):
    raw, written = tmp_path / "in.bin", tmp_path / "out.bin"
    np.arange(6, dtype="float32").tofile(raw)
    flags = [f"--graph={model}", "--input_layer_shape=1,1,2,3", f"--output_filepath={written}", "--json"]
    (result,) = results(command(*flags, f"--input_layer_value_files=image::0:{raw}", "--use_xnnpack=false"))
    assert result["nodes"] == {"builtin": 3}
    assert np.fromfile(written, "float32").tolist() == [3] * 4 + [12] * 4
    command(*flags, "--input_layer=other", "--input_layer_value_range=2,2", "--num_threads=-1")
    assert np.fromfile(written, "float32").tolist() == [6] * 8


def test_a_range_may_name_its_input(command, model, tmp_path):
    flags = ["--input_layer=image:0", "--input_layer_value_range=image::0,2,2", f"--output_filepath={tmp_path}/out"]
    command(f"--graph={model}", *flags)
    assert set(np.fromfile(tmp_path / "out", "float32")) == {6}


@pytest.mark.parametrize(("flag", "precisions"), [("--allow_fp16", ["fp16"]), ("--allow_fp16=false", [])])
def test_half_precision_is_used_only_if_allowed(command, model, monkeypatch, flag, precisions):
    made = []
    monkeypatch.setattr(
        bench.case, "FusedDelegate", lambda precision: made.append(precision) or FusedDelegate(precision)
    )
    command(model, flag)
    assert made == precisions


def test_the_other_flags_of_benchmark_model_only_warn(command, model):
    quiet = ["--use_gpu=false", "--use_nnapi=false", "--allow_fp16=false", "--verbose=false", "--num_threads=0"]
    assert not command(f"--graph={model}", *quiet, "--num_runs=1").err
    printed = command(f"--graph={model}", "--use_gpu=true", "--gpu_backend=cl", "--verbose=true")
    assert "Inference timings" in printed.out
    for words in ("--use_gpu has no effect", "ignoring --gpu_backend=cl", "runs: 10"):
        assert words in printed.err


def test_a_dry_run_only_loads(command, model):
    assert re.fullmatch(r"Initialized session in [\d.]+ms.\n", command(f"--graph={model}", "--dry_run=true").out)


@pytest.mark.parametrize("flag", ["--dry_run", "--list_signatures"])
def test_flags_that_need_a_model(command, flag):
    assert command(flag, status=1).err == f"fastlite-bench: {flag} needs a model\n"


def test_the_profile_as_csv(command, model, tmp_path):
    flags = ["--enable_op_profiling=true", "--op_profiling_output_mode=csv"]
    command(f"--graph={model}", *flags, f"--op_profiling_output_file={tmp_path}/profile.csv")
    steps = [row["Step"] for row in csv.DictReader((tmp_path / "profile.csv").read_text().splitlines())]
    assert steps[-1] == "REVERSE_SEQUENCE"


def test_the_kinds_of_step_add_up_to_a_call(command, model):
    kinds = command(model, "--profile").out.partition("Kinds of step")[2].partition("Steps of")[0]
    assert "copying in and out" in kinds
    assert sum(map(float, re.findall(r"([\d.]+)%", kinds))) == pytest.approx(100, abs=0.2)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("PAD+CONV_2D", "PAD+CONV_2D"),
        ("PAD+CONV_2D | LOGISTIC+MUL | RESIZE_BILINEAR+CONV_2D+ADD", "band: 2 CONV_2D, 1 LOGISTIC"),
        ("ADD | MUL | MUL+ADD | SOFTMAX | MAX_POOL_2D", "band: 2 MUL, 1 ADD, 1 SOFTMAX, ..."),
    ],
)
def test_a_band_is_named_by_its_steps(name, kind):
    assert step_kind(SimpleNamespace(name=name)) == kind


def test_the_flags_that_show_the_model(command, model):
    assert "serve: pixels -> result" in command(f"--graph={model}", "--list_signatures=true").out
    text = command(model, "--print_preinvoke_state=true", "--print_postinvoke_state=true").out
    assert text.count("Execution plan") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tflite"], "missing.tflite"),
        (["--backend", "gpu"], "no back end 'gpu'"),
        (["--signature", "train"], "no signature 'train'; it has ['serve']"),
        (["--shape", "1,8,8,5"], "CONV_2D"),
        (["--shape", "big"], "not a shape"),
        (["--input", "missing.npy"], "missing.npy"),
        (["--html", "missing/page.html"], "no folder missing"),
        (["--html", "."], "it is a folder"),
        (["--seed", "-1"], "--seed"),
        (["--range=-1e308,1e308"], "range"),
        (["--baseline", __file__], "not a report"),
        (["--require_full_delegation=true"], "node 2 (REVERSE_SEQUENCE)"),
        (["--input_layer=a,b", "--input_layer_shape=1"], "2 names"),
        (["--external_delegate_path=x.so", "--external_delegate_options=fast"], "KEY:VALUE"),
    ],
)
def test_a_mistake_is_one_line(command, model, arguments, message):
    (line,) = command(model, *arguments, status=1).err.splitlines()
    assert line.startswith("fastlite-bench: ")
    assert message in line


@pytest.mark.parametrize("argument", ["--threads=1,0", "--use_xnnpack=maybe", "--seconds=nan", "--use_gpus=true"])
def test_a_bad_option_is_one_line(capsys, argument):
    with pytest.raises(SystemExit, match="2"):
        bench.main([argument])
    (line,) = capsys.readouterr().err.splitlines()
    assert argument.partition("=")[0] in line


@pytest.fixture
def language_model(tmp_path):
    path = tmp_path / "decoder.tflite"
    path.write_bytes(decoder.language_model())
    return path


@needs_oracles
def test_a_language_model_is_timed_in_tokens(command, language_model, tmp_path):
    printed = command(language_model, "--compare", "litert", "--profile", "--json")
    ours = [result for result in results(printed) if result["backend"] == "default"]
    assert [(result["signature"], result["position"]) for result in ours] == [
        ("prefill_8", 0),
        ("decode", 10),
        ("decode", 19),
    ]
    for result, tokens in zip(ours, (8, 1, 1), strict=True):
        assert result["tokens_per_second"] == pytest.approx(1e3 * tokens / result["latency_ms"]["p50"])
        assert result["versus_litert"]["error"] < 1e-5
    attention = [layer["macs"] for layer in ours[1]["profile"]["layers"] if layer["name"] == "ATTENTION"]
    assert attention == [2 * decoder.CAPACITY * decoder.WIDTH]

    (tmp_path / "old.json").write_text(printed.out)
    failures = command(language_model, "--baseline", tmp_path / "old.json", "--tolerance=-100", status=1)
    assert re.findall(r"against (\S+) ms", failures.err) == [f"{result['latency_ms']['p50']:.4g}" for result in ours]
    assert re.search(r"Tokens/s\nprefill_8 at 0 +default", failures.out)


@pytest.mark.parametrize("option", [["--signature", "decode"], ["--range", "0,1"]])
def test_a_language_model_is_an_ordinary_one_when_inputs_are_chosen(command, language_model, option):
    (result,) = results(command(language_model, "--json", *option))
    assert result["tokens_per_second"] is None
