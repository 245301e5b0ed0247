from benchtest.analysis.solved import solved
from benchtest.analysis.standing import standings_of
from benchtest.machine.probes import describe
from benchtest.records.details import RepositoryDetail
from benchtest.records.plan import Plan
from benchtest.records.run import Cell, Run, Works

FAILED, UNCHECKED = {"status": "error", "failure": "no-artifact"}, {}


def rows_of(**by_harness):
    cells = []
    for harness, results in by_harness.items():
        for task, result in enumerate(results):
            fields = result if isinstance(result, dict) else {"works": Works(result, 4)}
            names = (f"c{len(cells) + 1:03}", "server", "model", harness, f"task-{task}")
            cells.append(Cell(*names, wall_s=1, detail=RepositoryDetail(), **fields))
    run = Run(1, "run", "done", "2026-01-01T00:00:00Z", "1", describe(), Plan(), cells=tuple(cells))
    return [(row.name, row.score.passed, row.score.total, row.works) for row in solved(standings_of(run))]


def test_a_failure_counts_as_nothing_and_an_unchecked_task_counts_for_nobody():
    assert rows_of(pi=[FAILED, 2, FAILED], raw=[4, 2, UNCHECKED]) == [("raw", 1, 2, 0.75), ("pi", 0, 2, 0.25)]


def test_one_task_needs_no_total():
    assert rows_of(pi=[4], raw=[2]) == []
