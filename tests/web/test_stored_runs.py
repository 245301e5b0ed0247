"""Sharing, deleting, finding and comparing stored runs, through the API and the command line."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest

from benchtest.sharing.validate import check_dataset
from tests.support.runs import make_calls, make_cell, make_run, replay_cell, store_run


@pytest.fixture
def stored(home):
    for run_id in "abc":
        store_run(home, make_run([make_cell()], run_id, label=f"Label {run_id}"))


def share(dashboard, *run_ids, route="/api/share", **rest):
    return dashboard.post(route, {"run_ids": run_ids, "user": "octo", **rest})


def published(shared):
    checked = check_dataset(Path(shared["folder"]))
    assert checked.problems == ()
    return checked.manifest.runs, checked.manifest.description


def test_a_share_says_all_that_goes_out_and_can_go_alone(dashboard, cli, stored):
    seen = share(dashboard, "a", description="Ask ann@example.test", route="/api/share/preview")
    assert (seen["summary"], seen["description"]) == ('1 run goes out: "Label a".', "Ask [e-mail]")
    share(dashboard, "a", description="Old words")
    both = share(dashboard, "b")
    assert both["summary"] == (
        '2 runs go out: "Label b", and from an earlier share "Label a". '
        'The earlier description stays: "Old words"'
    )
    assert published(both) == (("a", "b"), "Old words")
    assert both["summary"] in cli("share", "b", "--user", "octo").stdout
    assert published(cli.json("share", "c", "--user", "octo", "--alone")) == (("c",), "")


def test_a_deleted_run_and_its_description_are_in_no_later_share(dashboard, cli, stored):
    for run_id, delete in (
        ("a", lambda: dashboard.ask("DELETE", "/api/runs/a")),
        ("b", lambda: cli("runs", "--delete", "b", "--yes")),
    ):
        share(dashboard, run_id, description="Old words")
        delete()
        assert not any(each["is_in_data_folder"] for each in dashboard.get("/api/datasets")["datasets"])
    assert published(share(dashboard, "c")) == (("c",), "")


@pytest.mark.parametrize(
    ("removed", "left"),
    [
        ("a.json", (("b", "c"), "Words")),
        ("[ab].json", (("c",), "")),
        ("README.md", (("a", "b", "c"), "Words")),
        ("manifest.json", (("a", "b", "c"), "")),
    ],
)
def test_a_file_removed_by_hand_blocks_no_share(cli, stored, removed, left):
    for path in Path(cli.json("share", "a", "b", "--description", "Words")["folder"]).glob(removed):
        path.unlink()
    assert published(cli.json("share", "c")) == left


def test_a_run_whose_file_was_removed_or_spoilt_can_still_be_withdrawn(cli, stored):
    shared = cli.json("share", "a", "b", "c")
    Path(shared["folder"], "a.json").unlink()
    Path(shared["folder"], "b.json").write_text("{")
    assert "b.json does not validate" in cli.json("share", "c", status=2)["error"]
    cli.json("share", "--withdraw", "a", "b")
    assert published(shared) == (("c",), "")


def test_copies_open_and_one_bad_entry_stops_no_other_deletion(dashboard, home, stored):
    shutil.copy(home.runs / "a.json", home.runs / "a copy.json")
    (home.runs / "benchtest-a (1).json").write_bytes(dashboard.ask("GET", "/api/runs/a/export/json").body)
    (home.outputs / "a/c001").mkdir(parents=True)
    copies = ["a copy", "benchtest-a (1)"]
    assert {run["status"] for run in dashboard.get("/api/runs")} == {"done"}
    for name in map(quote, copies):
        assert dashboard.get(f"/api/runs/{name}/view")["run"]["label"] == "Label a"
        assert dashboard.post(f"/api/runs/{name}/label", {"label": " \t "}) == {"label": ""}
        assert "rename" in dashboard.ask("POST", f"/api/runs/{name}/resume", {}).error

    done = dashboard.post("/api/runs/delete", {"run_ids": [copies[0], "gone", "../config", copies[1], "b"]})
    assert (done["deleted"], len(done["problems"])) == ([*copies, "b"], 2)
    assert 'no run "gone"' in done["problems"][0] and home.config.exists()
    assert {run["id"] for run in dashboard.get("/api/runs")} == {"a", "c"}
    assert any((home.outputs / "a").iterdir())


def test_a_search_finds_failed_cells_and_a_date(cli, home, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    failed = make_cell(status="error", failure="server", error="it died")
    store_run(home, make_run([failed], "x", started="2026-03-07T12:00:00+00:00", label="  "))
    store_run(home, make_run([make_cell()], "y", started="2025-11-21T12:00:00+00:00"))
    for words, found in (("failed", "x"), ("7 March", "x"), ("Nov 21", "y"), ("21.11.2025", "y")):
        assert [run["id"] for run in cli.json("runs", *words.split())] == [found]
    assert cli.json("runs", "failed")[0]["label"] == ""


def test_a_comparison_says_in_words_what_changed(dashboard, cli, home):
    def store(run_id, tgs, repeats, **fields):
        calls = (make_calls(tgs=tgs + repeat / 10) for repeat in range(repeats))
        cells = [make_cell(n, calls=own, repeat=n) for n, own in enumerate(calls, 1)]
        store_run(home, make_run(cells, run_id, **fields))

    store("old-id", 50, 3, label="Before")
    store("new-id", 25, 3, label="After")
    store("once-id", 25, 1)
    worse = dashboard.get("/api/compare/old-id/new-id/view")["comparison"]
    assert worse["summary"].startswith('It got worse from "Before" to "After": ')
    assert "omlx's decode speed fell 50%" in worse["summary"]
    assert worse["summary"] in cli("compare", "old-id", "new-id").stdout
    assert "decode speed rose 100%" in dashboard.get("/api/compare/new-id/old-id")["summary"]

    unsure = dashboard.get("/api/compare/old-id/once-id")
    assert unsure["summary"].startswith('No change is certain from "Before" to the run of ')
    assert "3 repeats" in unsure["advice"] and "--" not in json.dumps(unsure)


def test_a_replay_says_and_links_what_it_replayed(dashboard, home, stored):
    store_run(home, make_run([replace(replay_cell(1, "ollama"), task="replay:a/c001")], "again"))
    (found,) = dashboard.get("/api/runs/again/view")["replayed"]
    assert (found["run_id"], found["cell_id"]) == ("a", "c001")
    assert "sent to omlx" in found["text"] and '"Label a"' in found["text"]
    dashboard.ask("DELETE", "/api/runs/a")
    (lost,) = dashboard.get("/api/runs/again/cells/c001/view")["replayed"]
    assert lost["run_id"] is None and "not in this data folder" in lost["text"]
    assert dashboard.get("/api/runs/b/view")["replayed"] == []
