"""Runs in which the verdict, the table and the charts could tell different stories."""

from dataclasses import replace

import pytest

from benchtest.analysis.standing import decide
from benchtest.records.figures import with_figures
from benchtest.records.run import Handicap, Qa
from benchtest.sharing.privacy import without_private_text
from tests.support.runs import (
    NOTHING,
    RECIPE,
    TIMEOUT,
    make_calls,
    make_cell,
    make_run,
    make_works,
    replay_cell,
    rounds,
    speed_cell,
    store_run,
    suite_cell,
)
from tests.support.shown import section_of, table_rows


def leaders(cells):
    return [leader.framework for leader in section_of(cells).verdict.leaders]


def chart(cells, title):
    return next(chart for chart in section_of(cells).charts if title in chart.title)


def sweep(number, framework, rates, **fields):
    """`rates` gives the decode speed at each depth."""
    cell = speed_cell(number, framework, depths=tuple(rates), **fields)
    depths = tuple(replace(point, tgs=rates[point.depth_tokens]) for point in cell.detail.depths)
    return replace(cell, detail=replace(cell.detail, depths=depths))


def test_one_slow_round_gives_one_figure():
    fast = [{"rates": {512: tgs}} for tgs in (200, 190, 140, 205, 200)]
    cells = rounds(build=sweep, fast=fast, mid={"rates": {512: 100}})
    rows = table_rows(cells)
    assert "fast decodes 2.0× faster than mid" in section_of(cells).verdict.reason
    assert (rows["fast"]["TGS"], rows["mid"]["TGS"], rows["mid"]["Speed gap"]) == (
        "200.0 ±16%",
        "100.0",
        "2.0× slower",
    )
    assert "has a decode speed of 200.0 tok/s" in section_of(rounds(build=sweep, fast=fast)).verdict.reason


@pytest.mark.parametrize("miss", [{"works": make_works(0), "wall_s": 5}, NOTHING, TIMEOUT])
def test_three_working_pages_in_five_are_60_per_cent_everywhere(miss):
    cells = rounds(fast=[{"wall_s": 5}] * 3 + [miss] * 2, mid={"wall_s": 20})
    assert list(table_rows(cells)) == ["mid", "fast"] and table_rows(cells)["fast"]["Works"].startswith(
        "60% "
    )
    assert [series.marks[0].y for series in chart(cells, "against speed").series] == [1, 0.6]
    assert "fast" not in leaders(cells)[:1]


def test_the_table_holds_the_rate_that_was_ranked():
    cells = rounds(build=sweep, fast={"rates": {512: 400, 8192: 100}}, mid={"rates": {512: 180, 8192: 180}})
    assert [row["TGS"] for row in table_rows(cells).values()] == ["200.0", "180.0"]
    assert "fast decodes 1.11× faster" in section_of(cells).verdict.reason


def test_a_server_that_skips_depths_is_set_beside_the_same_depths(home, cli):
    cells = rounds(
        build=speed_cell, deep={"tgs": 55, "depths": (512, 2048, 8192, 24576)}, short={"depths": (512, 2048)}
    )
    deep, short = table_rows(cells).values()
    assert (deep["TGS"], short["TGS"], short["Speed gap"], short["Depths"]) == (
        "52.8",
        "48.0",
        "1.10× slower",
        "2",
    )
    assert (
        "deep decodes 1.10× faster than short"
        in cli("report", store_run(home, make_run(cells)).id, "--format", "md").stdout
    )


@pytest.mark.parametrize("right", [20, 19])
def test_a_small_context_does_not_make_a_bad_model_the_leader(right):
    two = {
        "good": {"answers": [n < right for n in range(20)]},
        "bad": {"answers": [n < 8 for n in range(20)], "wall_s": 5},
    }
    cells = rounds(build=suite_cell, **two, small={"answers": [True] * 8 + [None] * 12, "wall_s": 1})
    assert leaders(cells) == ["good"] and list(table_rows(cells)) == ["good", "bad", "small"]
    assert table_rows(cells)["small"]["Works"] == "8/8 (100%)"


@pytest.mark.parametrize("shallow_tgs", [10, 110, 500])
def test_a_shallow_server_does_not_reorder_two_deep_ones(shallow_tgs):
    two = {
        "flat": {"rates": {512: 100, 2048: 100, 8192: 100}},
        "falls": {"rates": {512: 120, 2048: 80, 8192: 40}},
    }
    cells = rounds(build=sweep, **two, shallow={"rates": {512: shallow_tgs}})
    assert leaders(cells) == ["flat"] and [row["TGS"] for row in table_rows(cells).values()] == [
        "100.0",
        "72.7",
        "–",
    ]


def test_a_suite_has_one_answer_on_speed_and_one_on_memory(home, cli):
    def model(tgs, *gib):
        calls = [make_calls(tgs=tgs + n / 20) for n in range(5)]
        return [
            {"answers": [True] * 9, "calls": own, "peak_memory_bytes": n * 2**30}
            for own, n in zip(calls, gib, strict=True)
        ]

    run = make_run(rounds(build=suite_cell, a=model(52, 9, 9, 14, 9, 9), b=model(50, 8, 8, 8, 8, 8)))
    report = cli("report", store_run(home, run).id, "--format", "md").stdout.partition("## Recipes")[0]
    assert (
        run.verdicts[0].confirmed
        and "| Best overall | a |" in report
        and "| Fastest decoding | a |" in report
    )
    assert report.count("| 9.0 GiB") == 1 and "| 14.0 GiB" not in report


@pytest.mark.parametrize("walls_s", [(30, 30), (30, 30.2), (30, 31), (0.11, 0.14)])
def test_two_identical_servers_and_one_repeat_give_no_winner(walls_s):
    cells = [
        make_cell(n, name, wall_s=wall_s) for n, (name, wall_s) in enumerate(zip("ab", walls_s, strict=True))
    ]
    section = section_of(cells)
    assert section.outcome == "too close to call" and "of the gap" not in section.verdict.reason
    assert {row["Verdict"] for row in table_rows(cells).values()} == {"close"}


def test_a_refusal_does_not_win_a_prompt_with_no_checks():
    custom = {"task": "custom", "works": None}
    refusal = {**custom, "wall_s": 1, "artifact": "outputs/r/c/answer.md"}
    cells = rounds(
        refuses=refusal, builds={**custom, "wall_s": 60, "qa": Qa(85), "artifact": "outputs/r/c/index.html"}
    )
    shared = without_private_text(
        make_run(cells, plan=replace(make_run(cells).plan, prompts={"custom": "x"}))
    )
    for (verdict,) in (decide(cells), decide(shared.cells)):
        assert [leader.framework for leader in verdict.leaders] == ["builds"] and verdict.ratio is None
        assert "Nothing was checked" in verdict.reason
    assert leaders(rounds(brief=refusal, wordy=refusal | {"wall_s": 9})) == ["brief"]


def run_again(cells):
    failed = (cell for cell in cells if cell.status == "error")
    return [
        *cells,
        *(make_cell(1, c.framework, id=f"{c.id}-2", attempt=2, repeat=c.repeat, wall_s=5) for c in failed),
    ]


@pytest.mark.parametrize("failure", ["no-artifact", "thinking", "tools", "timeout", "agent"])
def test_running_failed_cells_again_keeps_the_models_own_failures(failure):
    cells = run_again(
        rounds(flaky=[{"wall_s": 5}] + [NOTHING | {"failure": failure}] * 4, steady={"wall_s": 20})
    )
    assert leaders(cells) == ["steady"] and table_rows(cells)["flaky"]["Delivered"] == "1/5 (20%)"
    assert any("failed in an earlier attempt" in note for note in section_of(cells).verdict.notes)


@pytest.mark.parametrize(
    "fault",
    [{"failure": name} for name in ("start", "server", "setup", "benchtest")] + [{"flags": ("slept",)}],
)
def test_but_replaces_the_machines_and_the_set_ups(fault):
    cells = run_again(rounds(unlucky=[{"wall_s": 5}] + [NOTHING | fault] * 4, steady={"wall_s": 20}))
    assert leaders(cells) == ["unlucky"] and table_rows(cells)["unlucky"]["Delivered"] == "5/5"


def test_our_own_failure_hands_nobody_a_win():
    cells = rounds(first={}, keyless=NOTHING | {"failure": "setup"})
    assert leaders(cells) == [] and "lost to a fault in the set-up" in section_of(cells).verdict.reason


def test_replies_in_one_chunk_get_the_true_reason():
    def whole(number, framework, **fields):
        cell = sweep(number, framework, {512: None}, **fields)
        calls = tuple(
            replace(call, ttft_s=None, decode_s=None, flags=("not-streamed",)) for call in cell.calls
        )
        return with_figures(replace(cell, calls=calls))

    assert section_of(rounds(build=whole, a={}, b={})).verdict.reason == (
        "No winner: the decode speed of a and b could not be measured (the replies were not streamed)."
    )


def test_a_replay_shows_the_time_that_was_ranked():
    cells = rounds(1, build=replay_cell, on={"wall_s": 900}, off={"caches": False})
    on, off = table_rows(cells).values()
    assert "on did the same work 3.9× faster" in section_of(cells).verdict.reason and "Wall" not in on
    assert (on["Same work"], off["Same work"], off["Speed gap"]) == ("33.5 s", "2.2 min", "3.9× slower")
    assert [bar.text for bar in chart(cells, "time went").bars] == [on["Same work"], off["Same work"]]


def test_a_slow_build_stands_in_the_verdicts_own_sentence():
    handicap = Handicap("was built for SSE3, on a processor that has AVX2", "Build it here.")
    slow = replace(RECIPE, reported={"instruction_set": "SSE3", "threads": "1"}, handicaps=(handicap,))
    fast = replace(RECIPE, reported={"instruction_set": "AVX2", "threads": "2"})
    reason = section_of(
        rounds(a={"wall_s": 10, "recipe": fast}, b={"wall_s": 20, "recipe": slow})
    ).verdict.reason
    assert reason.endswith(
        f"But b {handicap.cause}. Build it here. They differ in threads: 2 for a, and 1 for b."
    )


def test_a_rate_on_few_of_the_tokens_says_so_and_decides_nothing(home, cli):
    def thin(number, framework, coverage=1.0, tgs=50, **fields):
        return replace(suite_cell(number, framework, [True], **fields), tgs=tgs, tgs_coverage=coverage)

    cells = rounds(build=thin, a={"coverage": 0.05, "tgs": 500}, b={})
    assert table_rows(cells)["a"]["TGS"] == chart(cells, "TGS").bars[0].text == "500.0 (on 5% of tokens)"
    assert (
        "| Fastest decoding | b |"
        in cli("report", store_run(home, make_run(cells)).id, "--format", "md").stdout
    )
