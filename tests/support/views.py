"""A data folder with something for every view to show. Its numbers are no model's results."""

from dataclasses import replace

from benchtest.records.details import RepositoryDetail
from benchtest.records.findings import Excerpt, Finding, Loss
from benchtest.records.tuning import Trial, Tuning
from benchtest.sharing.share import share
from benchtest.store.tunings import save_tuning
from tests.support import runs
from tests.support.dashboard import configure, fake
from tests.support.repositories import BUGFIX_DIFF
from tests.support.standard import standard_run
from tests.support.tunable import framework
from tests.support.weights import write_model

SET_UP = ("/new", "/live", "/record", "/tune", "/system", "/system/models", "/system/server", "/system/tools")
STORED = (
    *(
        "/runs",
        "/runs/a",
        "/runs/a/details",
        "/runs/a/cells/c003",
        "/runs/a/artifacts",
        "/runs/a/artifacts/c001/c002",
    ),
    *(
        "/runs/mixed",
        "/runs/mixed/details",
        "/runs/mixed/questions",
        "/runs/mixed/cells/c003",
        "/runs/mixed/cells/c004",
    ),
    *("/runs/standard", "/runs/standard/details", "/compare/a/b", "/datasets", "/runs/absent"),
)


def store_runs(home):
    for run_id, seed in (("a", 1), ("b", 2)):
        runs.store_run(home, runs.big_run(run_id, seed, harnesses=("opencode",), repeats=2))
    excerpt = Excerpt("It is ", "12:00:00", "12:00:01", " now. " + "long" * 40, is_edit=True)
    text = "Turn 2: the agent changed its system prompt (a time stamp)."
    finding = Finding("prefix-changed", "agent", 3.0, text, (Loss(1, 3.0),), excerpt=excerpt)
    diff = "outputs/mixed/c004/changes.diff"
    mixed = [
        runs.speed_cell(1, "omlx"),
        runs.suite_cell(2, "omlx", [True, False]),
        replace(runs.replay_cell(3, "omlx"), findings=(finding,)),
        runs.make_cell(4, task="bugfix", qa=None, artifact=diff, detail=RepositoryDetail(fixed=8)),
    ]
    runs.store_run(home, runs.make_run(mixed, "mixed"))
    (home.root / diff).write_text(BUGFIX_DIFF.read_text())
    runs.store_run(home, standard_run({"omlx": [80, 81, 80], "mlxlm": [95, 94, 96]}, "standard"))
    (home.runs / "torn.json").write_text("{")
    share(home, ["a"], "example")


def install_servers(home, *options):
    """Two frameworks, a model and a tuning. `options` are those of the framework "one"."""
    write_model(home.root / "models/tiny", size=2**21)
    frameworks = {"one": fake(*options), "tunable": framework("kernel")}
    configure(home, frameworks=frameworks, model_dirs=[str(home.root / "models")])
    trials = (Trial({}, 2, 20.0), Trial({"kernel": "broken"}, 0, error="illegal instruction"))
    tuning = Tuning(
        framework="tunable",
        model="tiny",
        task="session",
        ctx_tokens=1200,
        reason="Keep the defaults: nothing was faster.",
        trials=trials,
        finished="2026-01-01T12:00:00+00:00",
        holds_for={"version": "1.2.3"},
    )
    save_tuning(home, "example", tuning)
