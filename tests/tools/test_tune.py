"""`benchtest tune` and `--tuned`, on a server whose best options are known."""

import json
import shlex
import signal
from dataclasses import replace

import pytest

from benchmarks import tuning as simulated
from benchtest.errors import InputError
from benchtest.frameworks.registry import ADAPTERS
from benchtest.tools.tune.space import values_to_try
from tests.support.fake_server import start_cmd
from tests.support.tunable import framework

TUNE = ("tune", "--framework", "mine", "--ctx", 1200)
RUN = ("run", "--framework", "mine", "--tuned", "--task", "session", "--ctx", 1200)


@pytest.fixture
def configure(home):
    def write(*names, **config):
        frameworks = {"mine": {**framework(*names), **config}, "bare": {"start_cmd": start_cmd()}}
        home.config.write_text(json.dumps({"frameworks": frameworks}))

    return write


def test_it_finds_confirms_and_keeps_the_quick_setting_past_a_crash(configure, cli):
    configure("kernel", "cache")
    assert "has not been tuned on this machine" in cli.json(*RUN, status=2)["error"]
    found = cli.json(*TUNE)
    assert (found["options"], found["confirmed"], found["fidelity"]) == ({"kernel": "fused"}, True, "same")
    assert shlex.split(found["command"])[-2:] == ["kernel=fused", "cache=full"]
    rows = {tuple(trial["options"].values()): trial for trial in found["trials"]}
    assert rows.keys() == {(), ("fused",), ("broken",)}
    assert "illegal instruction" in rows["broken",]["error"]

    confirmation, check = (cli.json("report", run_id) for run_id in found["runs"][-2:])
    (verdict,) = confirmation["verdicts"]
    assert verdict["confirmed"] and check["plan"]["tasks"] == ["fidelity"]
    assert all(found[key] == verdict[key] > 1 for key in ("ratio", "ratio_low", "ratio_high"))

    run = cli.json(*RUN)
    kernels = {cell["framework"]: cell["recipe"]["options"]["kernel"] for cell in run["cells"]}
    assert kernels == {"mine": "plain", "mine-tuned": "fused"}
    assert run["plan"]["frameworks"][1]["options"]["kernel"] == "fused"

    assert "has not been tuned" in cli.json(*RUN, "--model", "other", status=2)["error"]
    configure("kernel", "cache", env={"THREADS": "1"})
    assert "its entry in config.json changed. Run `benchtest tune" in cli.json(*RUN, status=2)["error"]


def test_a_winner_that_changes_the_answers_needs_lossy(configure, cli):
    configure("shortcut")
    said = cli(*TUNE).stdout
    assert "Keep the defaults: shortcut=on is" in said and "but it changes the answers" in said
    assert "To start it by hand" not in said
    shipped, tuned = cli.json(*RUN)["cells"]
    assert shipped["status"] == "done" and "nothing better than the defaults" in tuned["error"]

    configure("cache")
    found = cli.json(*TUNE, "--lossy")
    assert (found["options"], found["fidelity"]) == ({"cache": "small"}, "differs")
    assert "cache=small is lossy" in cli.json(*RUN)["verdicts"][0]["reason"]


def test_ctrl_c_keeps_the_runs_and_no_result(configure, cli, home):
    configure("colour")
    with cli.start(*TUNE) as process:
        while "search 1" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert "no result is kept" in process.communicate()[1]
    assert process.returncode == 130 and not home.tuned.exists()
    assert [run["status"] for run in cli.json("runs")] == ["stopped", "done"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--task", "speed"), "speed is not a replay"),
        (("--budget", "nan"), "cannot be used"),
        (("--budget", 0.001), "the budget is too small to try an option"),
        (("--option", "mine.cache=small"), "cache=small is lossy. Add --lossy"),
        (("--option", "mine.kernel=--exec"), "It takes plain, fused, broken"),
        (("--option", "mine.kernel=plain"), "Some may be lossy"),
        (("--option", "other.kernel=fused"), "An --option is for other"),
        (("--framework", "bare"), "bare has no option to try"),
    ],
)
def test_what_cannot_be_tuned_is_refused(configure, cli, home, flags, said):
    configure("kernel", "cache")
    assert said in cli.json(*TUNE, *flags, status=2)["error"] and not home.tuned.exists()


def test_what_the_server_already_does_is_not_tried_nor_more_threads_than_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    (llamacpp,) = (adapter for adapter in ADAPTERS if adapter.id == "llamacpp")
    reported = {"speculation": "off", "flash_attention": "on", "threads": "4"}
    assert values_to_try(llamacpp.options, {"draft_tokens": [6]}, False, reported) == {
        "speculation": ["mtp", "ngram"],
        "draft_tokens": [6],
        "prefill_step": [1024, 2048],
        "flash_attention": [False],
        "threads": [2, 8],
    }
    monkeypatch.setattr("os.cpu_count", lambda: 6)
    assert values_to_try(llamacpp.options, {}, False, reported)["threads"] == [2]
    assert values_to_try(llamacpp.options, {"threads": [8]}, False, reported)["threads"] == [8]


def test_a_sample_of_the_simulation():
    world = simulated.World(simulated.SHAPES[1], crashes=True)
    outcomes = [simulated.tuned(world, seed) for seed in range(10)]
    assert sum(outcome.loss <= 0.03 for outcome in outcomes) >= 8
    assert max(outcome.cells for outcome in outcomes) <= 81
    idle = simulated.World(simulated.SHAPES[2], matters=False)
    assert sum(simulated.tuned(idle, seed).keeps_defaults for seed in range(20)) >= 19


def test_a_trial_that_another_program_disturbed_is_made_again():
    quiet = simulated.World(simulated.SHAPES[1])
    seeds = [seed for seed in range(8) if simulated.tuned(quiet, seed).loss == 0]
    losses = [simulated.tuned(replace(quiet, busy_cell=3 + seed % 5), seed).loss for seed in seeds]
    assert len(seeds) >= 3 and max(losses) < 0.05


def test_the_budget_holds():
    world = simulated.World(simulated.SHAPES[0])
    for cells in (9, 12, 20, 40):
        assert all(
            simulated.tuned(world, seed, cells * simulated.USUAL_S).cells <= cells for seed in range(3)
        )
    with pytest.raises(InputError, match="Give --budget 23 or more"):
        simulated.tuned(world, 0, 8 * simulated.USUAL_S)
