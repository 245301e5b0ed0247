from dataclasses import replace

import pytest

from benchtest.analysis.compare import compare
from benchtest.store.run_files import save_run
from tests.support.runs import (
    MACHINE,
    RECIPE,
    make_calls,
    make_cell,
    make_run,
    make_works,
    speed_cell,
    suite_cell,
)

JITTER = (1, 1.01, 0.99, 1.004, 0.996)


def run(run_id, speed=1.0, anchor=None, repeats=3, anchor_fields=None, framework="omlx", **fields):
    def cell(number, name, factor, **own):
        calls = make_calls(tgs=50 * factor * JITTER[number % 5], pp=500 * factor * JITTER[number % 5])
        return make_cell(number, name, calls=calls, **own)

    anchored = {"anchor": True, "task": "hello", **(anchor_fields or {})}
    cells = [cell(n, "llamacpp", anchor, repeat=n, **anchored) for n in (1, 2, 3) if anchor]
    cells += [cell(3 + n, framework, speed, repeat=n, **fields) for n in range(1, repeats + 1)]
    return make_run(cells, run_id)


def outcomes(a, b):
    return {change.metric: change.outcome for change in compare(a, b).changes}


def speeds(a, b):
    return {change.outcome for change in compare(a, b).changes if change.area == "speed"}


def test_the_same_figures_are_unchanged_and_drift_is_said_to_be_uncontrolled():
    comparison = compare(run("a"), run("b", speed=1.02))
    assert {change.outcome for change in comparison.changes} == {"unchanged"}
    assert (comparison.tally, comparison.drift) == ("Of 8 figures: 8 unchanged.", None)
    assert comparison.notes[0].startswith("Drift is not controlled")


@pytest.mark.parametrize(("speed", "outcome"), [(0.8, "regressed"), (1.25, "improved")])
def test_rates_and_times_move_in_opposite_directions(speed, outcome):
    comparison = compare(run("a"), run("b", speed=speed))
    changes = {change.metric: change for change in comparison.changes}
    assert speeds(run("a"), run("b", speed=speed)) == {outcome}
    assert changes["tgs"].change_low < changes["tgs"].change == pytest.approx(speed - 1)
    assert changes["wall_s"].change == pytest.approx(1 / speed - 1, abs=0.001)
    assert comparison.regressed == (outcome == "regressed")


def test_memory_and_scores_regress_too():
    found = outcomes(run("a"), run("b", peak_memory_bytes=12 * 2**30, works=make_works(4)))
    assert (found["peak_memory_bytes"], found["works"], found["qa"]) == (
        "regressed",
        "regressed",
        "unchanged",
    )


def test_one_repeat_or_a_wide_spread_is_unreliable():
    assert speeds(run("a", repeats=1), run("b", speed=0.5, repeats=1)) == {"unreliable"}
    wild = make_run(
        [make_cell(n, repeat=n, calls=make_calls(tgs=tgs)) for n, tgs in enumerate((25, 50, 100))]
    )
    assert outcomes(run("a"), wild)["tgs"] == "unreliable"


@pytest.mark.parametrize(
    ("failure", "repeats", "outcome"),
    [("start", 1, "regressed"), ("no-artifact", 1, "unreliable"), ("no-artifact", 3, "regressed")],
)
def test_no_longer_delivering(failure, repeats, outcome):
    broken = run("b", repeats=repeats, status="error", failure=failure)
    found = outcomes(run("a", repeats=repeats), broken)
    assert (found["delivered"], found["wall_s"]) == (outcome, "not-comparable")


def test_an_anchor_takes_out_a_slower_machine():
    comparison = compare(run("a", anchor=1), run("b", speed=0.8, anchor=0.8))
    assert (comparison.regressed, comparison.drift) == (False, pytest.approx(-0.2))
    assert {change.outcome for change in comparison.changes} == {"unchanged"}
    assert {change.framework for change in comparison.changes} == {"omlx"}


def test_an_anchor_reveals_a_regression_that_a_faster_machine_hid():
    assert speeds(run("a", anchor=1), run("b", anchor=1.3)) == {"regressed"}


def test_an_anchor_need_not_deliver_to_have_a_speed():
    nothing = {"status": "error", "failure": "no-artifact"}
    later = run("b", speed=0.8, anchor=0.8, anchor_fields=nothing)
    assert speeds(run("a", anchor=1, anchor_fields=nothing), later) == {"unchanged"}


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"recipe": replace(RECIPE, framework_version="2.0")}, "framework version changed"),
        ({"model": "other"}, "different anchors"),
        ({"flags": ("estimated",)}, "fewer than two decode rates"),
    ],
)
def test_an_anchor_that_changed_is_not_used(fields, why):
    comparison = compare(run("a", anchor=1), run("b", speed=0.8, anchor=0.8, anchor_fields=fields))
    assert comparison.regressed and comparison.drift is None and why in comparison.notes[0]


@pytest.mark.parametrize("change", [{"fingerprint": "edited"}, {"max_tokens": 64}, {"thinking": True}])
def test_other_terms_are_not_comparable(change):
    later = run("b", speed=0.5, recipe=replace(RECIPE, **change))
    assert set(outcomes(run("a"), later).values()) == {"not-comparable"}


def test_other_methods_and_machines_are_not_comparable():
    assert outcomes(run("a"), run("b", memory_method="rss"))["peak_memory_bytes"] == "not-comparable"
    assert outcomes(run("a"), run("b", flags=("estimated",)))["tgs"] == "not-comparable"
    elsewhere = replace(run("b", speed=0.5), machine=replace(MACHINE, chip="Another"))
    assert speeds(run("a"), elsewhere) == {"not-comparable"}
    assert outcomes(run("a"), elsewhere)["works"] == "unchanged"
    assert compare(run("a"), replace(run("b"), method="another")).changes == ()


def test_an_upgrade_is_named():
    later = run("b", recipe=replace(RECIPE, framework_version="2.0"))
    assert "omlx: the version changed from 1.2.3 to 2.0." in compare(run("a"), later).notes


@pytest.mark.parametrize(("right", "outcome"), [(25, "unchanged"), (21, "unreliable"), (12, "regressed")])
def test_suites_are_compared_question_by_question(right, outcome):
    a, b = (make_run([suite_cell(1, "omlx", [i < n for i in range(30)])]) for n in (25, right))
    assert outcomes(a, b)["works"] == outcome


def test_sweeps_are_compared_on_the_depths_that_both_reached():
    a, b = (
        make_run([speed_cell(n, "omlx", repeat=n, depths=depths) for n in (1, 2, 3)])
        for depths in ((512,), (512, 24576))
    )
    assert speeds(a, b) == {"unchanged"}


def test_the_exit_status(home, cli):
    for made in (run("old"), run("slow", speed=0.7), run("other", framework="ollama")):
        save_run(home, made)
    assert cli.json("compare", "slow", home.runs / "old.json")["regressed"] is False
    done = cli("compare", "old", "slow")
    assert done.returncode == 1 and "-30.0%" in done.stdout and "4 regressed" in done.stdout
    nothing = cli.json("compare", "old", "other", status=2)
    assert nothing["changes"] == [] and "ollama" in nothing["only_candidate"][0]
    assert "no run" in cli.json("compare", "old", "typo", status=2)["error"]
