import json
import os
import pty
from dataclasses import replace

import pytest

from benchtest.codec import encode
from benchtest.errors import BusyError, NotFoundError
from benchtest.store import history, run_files
from benchtest.store.history import list_runs
from benchtest.store.run_files import open_run
from tests.support.runs import big_run, make_cell, make_run, store_run

ROWS = [
    {"framework": "alpha", "model": "m", "harness": "Raw (api)", "task": "Café", "status": "done",
     "latency": 12.5, "tokens": 500, "tps": 40.0, "tgs": 41.5, "pp": 300.0, "ttft": 0.4, "qa_score": 90},
    {"framework": "beta", "model": "m", "harness": "Aider", "task": "Café", "status": "done",
     "latency": 61.0, "server_tgs": 2222.0, "server_tgs_flagged": True, "calls": 3, "truncated": True},
    {"framework": "beta", "model": "m", "harness": "raw+", "task": "Café", "status": "error",
     "latency": 3, "tokens": 0, "tps": 0.0, "error": "no reply"},
]  # fmt: skip


def save(home, run_id, day=1, framework="omlx", **fields):
    run = make_run([make_cell(1, framework)], run_id, started=f"2026-01-{day:02}T00:00:00+00:00", **fields)
    run_files.save_run(home, run)
    return run


def write(home, name, content):
    home.runs.mkdir(exist_ok=True)
    (home.runs / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def reads(monkeypatch):
    """The ids of the runs that are read in full."""
    seen = []
    monkeypatch.setattr(
        history, "open_run", lambda home, run_id: seen.append(run_id) or open_run(home, run_id)
    )
    return seen


def test_a_run_comes_back_as_it_was_saved(home):
    run = big_run()
    run_files.save_run(home, run)
    assert open_run(home, run.id) == run
    (summary,) = list_runs(home)
    assert (summary.cells, summary.failed_cells, summary.tasks) == (72, 3, ("tetris",))
    assert summary.verdicts == (run.verdicts[0].reason,)


def test_newest_first_and_searchable(home, cli):
    assert cli.json("runs") == [] and "No runs yet" in cli("runs").stdout
    save(home, "b", day=1, label="Größe test")
    save(home, "a", day=2, framework="ollama")
    assert [run["id"] for run in cli.json("runs")] == ["a", "b"]
    for words, found in (("OLLAMA", "a"), ("GRÖSSE synthetic raw tetris", "b"), ("ollama größe", "")):
        assert "".join(run["id"] for run in cli.json("runs", *words.split())) == found


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("cut.json", b'{"format": 1, "id": "cut", "ce', "line 1"),
        ("empty.json", b"", "is empty"),
        ("binary.json", b"\xff\xfe\xfd\x00\x01", "UTF-8"),
        ("list.json", b"[]", "expected an object"),
        ("deep.json", b"[" * 100_000, "nested deeper"),
        ("newer.json", b'{"format": 2}', "newer benchtest"),
        ("rows.jsonl", b'{"framework": 1}', "row 1"),
        ("good copy.json", b"{}", "damaged"),
    ],
)
def test_a_damaged_file_is_reported_and_hides_no_other(home, name, content, why):
    save(home, "good")
    write(home, name, content)
    damaged, good = sorted(list_runs(home), key=lambda summary: summary.error is None)
    assert (good.id, damaged.status) == ("good", "damaged")
    assert name in damaged.error and why in damaged.error


def test_only_changed_runs_are_read_again_also_by_a_new_process(home, reads):
    for name in "abc":
        save(home, name)
    first = list_runs(home)
    reads.clear()
    assert list_runs(home) == first and reads == []
    before = run_files.run_path(home, "b").stat()
    save(home, "b", framework="vllm")
    os.utime(run_files.run_path(home, "b"), ns=(before.st_atime_ns, before.st_mtime_ns))
    run_files.run_path(home, "c").unlink()
    assert [(s.id, s.frameworks) for s in list_runs(home)] == [("b", ("vllm",)), ("a", ("omlx",))]
    assert reads == ["b"]


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-9], lambda d: d.replace(b"omlx", b"fake")]
)
def test_the_index_is_safe_to_lose(home, spoil):
    save(home, "a")
    first = list_runs(home)
    index = home.runs / history.INDEX_NAME
    index.write_bytes(spoil(index.read_bytes()))
    assert list_runs(home) == first


def test_runs_are_listed_when_the_index_cannot_be_written(home):
    save(home, "a")
    (home.runs / history.INDEX_NAME).mkdir()  # unwritable for root too
    assert [summary.id for summary in list_runs(home)] == ["a"]


def test_a_run_under_way_grows_and_is_interrupted_when_its_owner_goes(home):
    save(home, "a", status="running")
    with run_files.exclusive(home, "a"):
        assert [(s.status, s.cells) for s in list_runs(home)] == [("running", 1)]
        with run_files.journal_path(home, "a").open("ab") as journal:
            journal.write(b'{"id": "c009", "fram')
        run_files.append_cell(home, "a", make_cell(2, "vllm", wall_s=1))
        assert [(s.status, s.cells) for s in list_runs(home)] == [("running", 2)]
        for change in (lambda: run_files.relabel(home, "a", "x"), lambda: run_files.delete_run(home, "a")):
            with pytest.raises(BusyError):
                change()
    assert [(s.status, s.cells) for s in list_runs(home)] == [("interrupted", 2)]
    assert open_run(home, "a").verdicts[0].leaders[0].framework == "vllm"


@pytest.mark.parametrize("run_id", ["../config", "a/b", "", ".lock", "a\n", "x" * 300])
def test_an_id_is_never_a_path(home, run_id):
    home.config.write_text(json.dumps(encode(save(home, "a"))))
    with pytest.raises(NotFoundError):
        open_run(home, run_id)


def test_labelling(home, cli):
    run = save(home, "a")
    assert cli("runs", "--label", "a", "before \x1b[31mthe upgrade").returncode == 0
    assert open_run(home, "a") == replace(run, label="before \x1b[31mthe upgrade")
    assert "before [31mthe upgrade" in cli("runs").stdout
    assert "quotes" in cli.json("runs", "--label", "a", "two", "words", status=2)["error"]


def test_deleting_needs_confirmation_and_takes_only_that_runs_files(home, cli):
    for run_id in "ab":
        store_run(home, make_run([make_cell(artifact=f"outputs/{run_id}/c001/index.html")], run_id))
    with open(os.devnull) as nothing:  # noqa: PTH123
        assert "--yes" in cli("runs", "--delete", "a", stdin=nothing).stderr
    assert cli("runs", "--delete", "a", "typo", "--yes").returncode == 2
    for answer, left in ((b"\n", ["a", "b"]), (b"y\n", ["b"])):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        assert cli("runs", "--delete", "a", stdin=terminal).returncode == 0
        os.close(keyboard), os.close(terminal)
        assert sorted(path.name for path in home.outputs.iterdir()) == left
    write(home, "broken.json", "{")
    assert cli.json("runs", "--delete", "b", "broken", "--yes")["deleted"] == ["b", "broken"]
    assert list_runs(home) == ()


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
@pytest.mark.parametrize("name", ["old.jsonl", "old.json"])
def test_unversioned_runs_open_read_only_and_unranked(home, cli, name, saved):
    document = {"ts": 1767225600.5, "task_id": "t", "settings": {"cell_timeout_s": 60}, "results": ROWS}
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS) + "\n"
    content = saved(lines if name.endswith("l") else json.dumps(document, indent=1))
    write(home, name, content)

    run = open_run(home, "old")
    raw, agent, failed = run.cells
    assert "another method" in run.method and list_runs(home)[0].method == run.method
    assert [(verdict.task, verdict.leaders) for verdict in run.verdicts] == [("Café", ())]
    assert (raw.harness, raw.wall_s, raw.tgs, raw.output_tokens, raw.qa.score) == ("raw", 12.5, 41.5, 500, 90)
    assert agent.tgs is None and "2222 tok/s, which that tool flagged" in agent.unmeasured["tgs"]
    assert (failed.harness, failed.status, failed.error, failed.tps) == ("rawplus", "error", "no reply", None)
    if name == "old.json":
        assert run.started == "2026-01-01T00:00:00+00:00" and "time cap" in agent.recipe.notes[-1]
    for command in ("runs --label old mine", "resume old", "check --run old", "share old"):
        assert "read-only" in cli.json(*command.split(), status=2)["error"]
    assert (home.runs / name).read_bytes() == content


def test_copied_rows_keep_the_date_in_their_name(home):
    for name in ("20250314-091500-abc123-cells", "99999999-999999-cells"):
        write(home, f"{name}.jsonl", json.dumps(ROWS[0]))
    undated, dated = list_runs(home)
    assert dated.started == "2025-03-14T09:15:00+00:00" and undated.error is None


def test_rows_beside_a_run_of_the_same_name_are_listed_too(home):
    save(home, "a")
    write(home, "a.jsonl", json.dumps(ROWS[0]))
    assert {s.id: s.method is None for s in list_runs(home)} == {"a": True, "a.jsonl": False}
