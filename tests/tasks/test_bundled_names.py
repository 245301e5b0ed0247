"""A task that is bundled later takes no name from one that a user has."""

import json

import pytest

from benchtest.records.plan import Settings
from benchtest.tasks.base import TaskSource
from benchtest.tasks.registry import bundled_ref, load_task


@pytest.mark.parametrize(
    ("name", "kind"), [("session", "replay"), ("fidelity", "fidelity"), ("bugfix", "repository")]
)
@pytest.mark.parametrize("own", ["build", "suite"])
def test_the_users_keeps_its_name_and_the_bundled_one_can_be_reached(home, name, kind, own, monkeypatch):
    def kind_of(ref):
        return load_task(ref, TaskSource(home, Settings(), {})).info.kind

    monkeypatch.chdir(home.root)
    (home.root / name).mkdir()  # a folder that is no task hides nothing
    assert bundled_ref(home, name) == name and kind_of(name) == kind
    path = home.tasks / name / "prompt.md" if own == "build" else home.suites / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    question = {"id": "a", "prompt": "Say hi", "grader": {"type": "exact", "expected": "hi"}}
    path.write_text(json.dumps({"format": 1, "questions": [question]}))
    assert kind_of(name) == own
    assert bundled_ref(home, name) == f"bundled:{name}" and kind_of(f"bundled:{name}") == kind
