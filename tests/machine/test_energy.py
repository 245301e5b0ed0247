"""Energy, from stand-in counters of known power."""

import contextlib
import csv
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from benchtest.analysis.standing import standings
from benchtest.cancel import Cancel
from benchtest.machine.energy.gauge import Gauge
from benchtest.machine.facts import Energy
from benchtest.records.metrics import METRICS
from tests.support.counters import build_counters
from tests.support.dashboard import configure, fake
from tests.support.runs import make_cell, make_works, suite_cell

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="a Mac has counters of its own")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return str(build_counters(tmp_path_factory.mktemp("counters")))


def measured(*counters, during=lambda: None):
    """The energy, or the reason. Its `idle_watts` are the mean over three seconds."""
    with contextlib.closing(Gauge(counters)) as gauge:
        since = [r if isinstance(r, str) else replace(r, at_s=r.at_s - 60) for r in gauge.read()]
        gauge.measure_idle(Cancel())
        during()
        return gauge.used(since)


def test_the_smc_is_integrated_and_comes_first(library):
    energy = measured(["smc", library], ["ioreport", library, library])
    assert (energy.method, energy.idle_watts) == ("SMC whole machine", pytest.approx(40, rel=0.02))


@pytest.mark.parametrize("fault", ["crash", "no key"])
def test_without_the_smc_ioreport_sums_whole_names_in_their_own_units(library, monkeypatch, fault):
    monkeypatch.setenv("FAULT", fault)
    energy = measured(["smc", library], ["ioreport", library, library])
    assert (energy.method, energy.idle_watts) == ("IOReport CPU+GPU+DRAM", pytest.approx(44, rel=0.02))


def test_frozen_rails_give_no_figure_though_the_gpu_goes_on(library, monkeypatch):
    monkeypatch.setenv("FAULT", "frozen")
    assert "stood still under load" in measured(["ioreport", library, library])


def test_a_short_cell_and_a_missing_library_give_reasons(library):
    with contextlib.closing(Gauge([["smc", library], ["ioreport", "/no/such.dylib"]])) as gauge:
        reason = gauge.used(gauge.read())
    assert "took under 20 s" in reason and "/no/such.dylib" in reason


@on_linux
def test_rapl_is_right_across_several_wraps(tmp_path):
    zones = {"0": ("package-0", 30), "0:0": ("core", 20), "0:1": ("dram", 5), "1": ("psys", 70)}
    range_uj = 10**8

    def show(seconds):
        for zone, (name, watts) in zones.items():
            (folder := tmp_path / f"intel-rapl:{zone}").mkdir(exist_ok=True)
            texts = {
                "name": name,
                "max_energy_range_uj": range_uj,
                "energy_uj": (99 + watts * seconds) * 10**6 % range_uj,
            }
            for file, text in texts.items():
                (folder / "new").write_text(f"{text}\n")
                (folder / "new").replace(folder / file)

    def run_for_ten_seconds():
        for seconds in range(1, 11):
            show(seconds)
            time.sleep(0.3)

    show(0)
    assert measured(["linux", str(tmp_path)], during=run_for_ten_seconds) == Energy(350, "RAPL CPU+DRAM")


@on_linux
def test_the_wait_after_an_agent_has_finished_is_not_counted(library, monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(library).parent))
    with contextlib.closing(Gauge([["linux", str(tmp_path)]])) as gauge:
        gauge.measure_idle(Cancel())
        [now] = gauge.read()
        minute_ago = replace(
            now, at_s=now.at_s - 60, joules={**now.joules, "GPU 0": now.joules["GPU 0"] - 9000}
        )
        time.sleep(0.01)
        energy = gauge.used([minute_ago], idle_s=20)
    assert (energy.joules, energy.idle_watts) == pytest.approx((6000, 150), rel=0.02)


@on_linux
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("", None), ("frozen", "stood still"), ("crash", "crashed"), ("old card", "gave error 3")],
)
def test_a_run_records_energy_or_the_reason(cli, home, library, monkeypatch, fault, reason):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(library).parent))
    monkeypatch.setenv("FAULT", fault)
    is_slow = fault in ("", "frozen")
    configure(
        home,
        frameworks={"one": fake("--say", "a b c d e f g h i j k l", "--gap-s", 1.0 * is_slow, model="m")},
    )
    run = cli.json("run", "--framework", "one", "--prompt", "Say something")
    [cell] = run["cells"]
    assert cell["status"] == "done"
    if "RAPL" in (cell["energy"] or {}).get("method", ""):
        pytest.skip("this machine has a counter of its own")
    if reason:
        assert cell["energy"] is None and reason in cell["unmeasured"]["energy"]
        return
    energy = cell["energy"]
    assert (energy["method"], energy["idle_watts"]) == ("NVML GPU", pytest.approx(150, rel=0.02))
    assert energy["joules"] / 150 == pytest.approx(cell["wall_s"] + 0.5, abs=0.51)  # read around the clock
    [row] = csv.DictReader(cli("report", run["id"], "--format", "csv").stdout.splitlines())
    assert float(row["joules_per_token"]) == cell["energy"]["joules"] / cell["output_tokens"]
    assert "J (NVML GPU)" in cli("report", run["id"], "--format", "md").stdout


def figure(cells, name):
    [standing] = standings(cells)
    return standing.ranking.entries[0].figure(METRICS[name])


def test_a_pass_costs_the_failed_repeats_too():
    marks = [(8, 100), (7, 300), (8, 200)]
    cells = [
        make_cell(n, repeat=n, works=make_works(passed), energy=Energy(j, "m"))
        for n, (passed, j) in enumerate(marks, 1)
    ]
    assert (figure(cells, "joules_per_pass").median, figure(cells, "joules").median) == (300, 200)
    assert figure(cells[1:2], "joules_per_pass") is None
    assert (
        figure([suite_cell(1, "a", [True, True, False], energy=Energy(90, "m"))], "joules_per_pass").median
        == 45
    )


def test_methods_share_no_figure():
    methods = [
        Energy(100, "SMC whole machine"),
        Energy(10, "IOReport CPU+GPU"),
        Energy(110, "SMC whole machine"),
    ]
    found = figure([make_cell(n, repeat=n, energy=energy) for n, energy in enumerate(methods, 1)], "joules")
    assert (found.median, found.n, found.method) == (105, 2, "SMC whole machine")
