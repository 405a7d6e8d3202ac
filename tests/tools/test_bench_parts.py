"""The benchmark's arithmetic, on a made-up clock and a made-up device."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from fastlite.tools.bench import timing
from fastlite.tools.bench.device import Cores, device_warnings, read_device
from fastlite.tools.bench.profile import Call, Event, summarize
from fastlite.tools.bench.timing import Limits, instability, speedup, time_calls
from fastlite.tools.console import ranges
from fastlite.tools.placement import Placement

TICK = 2**-10


@pytest.fixture
def clock(monkeypatch):
    fake = SimpleNamespace(now=0.0, perf_counter=lambda: fake.now, sleep=lambda s: setattr(fake, "now", fake.now + s))
    monkeypatch.setattr(timing, "time", fake)
    return fake


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        (Limits(runs=7, seconds=0), 7),
        (Limits(runs=7, seconds=1), 1024),
        (Limits(runs=10**6, seconds=0, max_seconds=2), 2048),
        (Limits(runs=0, seconds=1, delay_seconds=TICK), 512),
        (Limits(runs=0, seconds=0), 1),
    ],
)
def test_the_limits_decide_the_count(clock, limits, count):
    (latency,) = time_calls([lambda: clock.sleep(TICK)], limits)
    assert (latency.count, sum(latency.histogram_counts)) == (count, count)
    assert latency.min == latency.p50 == latency.max == TICK * 1e3


def test_calls_alternate(clock):
    order = []
    calls = [lambda ticks=ticks: (order.append(ticks), clock.sleep(ticks * TICK)) for ticks in (1, 3)]
    fast, slow = time_calls(calls, Limits(runs=10, seconds=0))
    assert order == [1, 1, 3, 3] * 10
    assert speedup(fast, slow) == pytest.approx(3)


@pytest.mark.parametrize(
    ("rounds", "words"),
    [([1] * 9 + [5], None), ([1] * 5 + [1.3] * 5, "throttling"), ([1, 2, 1, 2, 2, 1, 2, 1, 1, 1], "unstable")],
)
def test_unsteady_rounds_are_named(clock, rounds, words):
    durations = iter(rounds)
    (latency,) = time_calls([lambda: clock.sleep(next(durations))], Limits(runs=10, seconds=0))
    assert words in instability(latency) if words else instability(latency) is None


def test_a_loop_keeps_its_own_time_and_a_partition_does_not():
    body = [Event("DELEGATE", "fused", 1, (0,), 1, 0, 2_500_000), Event("CONV", "fused", 1, (0,), 2, 0, 2_000_000)]
    events = [Event("WHILE", "builtin", 0, (0,), 0, 0, 6_000_000), *body, *body]
    nodes = {i: [Placement(0, name, "", None, 1000 * i, "", 0)] for i, name in enumerate(["WHILE", "CONV_2D"])}
    layers = summarize([Call(events, 0)], nodes).layers
    assert [(x.name, x.runs, x.ms, x.macs) for x in layers] == [("WHILE", 1, 1, 0), ("CONV", 2, 4, 2000)]


def test_ranges():
    assert ranges([7, 1, 3, 2, 9, 10]) == "1-3,7,9-10"


def test_a_board_with_big_and_little_cores(tmp_path):
    files = {
        "proc/cpuinfo": "".join(
            f"processor\t: {i}\nFeatures\t: fp asimd asimddp\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n"
            for i, part in enumerate(["0xd05", "0xd05", "0xd0b"])
        ),
        "sys/devices/system/cpu/cpu2/cpufreq/cpuinfo_max_freq": "2400000\n",
        "sys/devices/system/cpu/cpu2/cpufreq/scaling_governor": "ondemand\n",
        "sys/firmware/devicetree/base/model": "Example Board\0",
        "sys/class/thermal/thermal_zone0/temp": "83500\n",
        "sys/devices/platform/soc/soc:firmware/get_throttled": "50005\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    device = read_device(tmp_path)
    assert (device.cpu, device.governors, device.celsius) == ("Example Board", ["ondemand"], 83.5)
    assert device.instruction_sets == ["asimd", "asimddp"]
    assert device.cores == [Cores(2, "Cortex-A55", None), Cores(1, "Cortex-A76", 2400)]
    assert "was throttled" in device_warnings(device, device, 1)[0]
    assert "84 °C" in device_warnings(device, replace(device, throttled=False), 1)[0]


def test_a_system_that_tells_nothing(tmp_path):
    device = read_device(tmp_path)
    assert (device.cores, device.celsius, device_warnings(device, device, 1)) == ([], None, [])
    assert "threads share" in device_warnings(device, device, device.usable_cores + 1)[0]
