"""`run --standard`: its fixed work, its headline, and what may claim its name."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchtest.analysis.standard import results
from benchtest.analysis.standing import standings_of
from benchtest.codec import encode
from benchtest.records.details import BuildDetail, ReplayDetail
from benchtest.records.figures import flags_of_calls, with_figures
from benchtest.records.standards import FREE_SETTINGS, STANDARDS, TASKS, TIERS, tier_for
from benchtest.sharing.audit import audit
from benchtest.store.run_files import save_run
from benchtest.tasks.base import TaskSource, fingerprint
from benchtest.tasks.registry import load_task
from benchtest.tasks.session.task import load_session
from tests.support.dashboard import configure, fake
from tests.support.runs import make_calls, make_cell, make_run
from tests.support.standard import standard_run, write_dataset
from tests.support.weights import LLAMA, write_model

# Never edit a line: results that carry these names are public. Add an entry to STANDARDS, and a line here.
PUBLISHED = {"standard-1-small": "f5372138e417b5cf", "standard-1-full": "0afdaea9b1c82af1"}
FIRST_SETTINGS = """repeats ctx_tokens max_tokens temperature top_p seed thinking thinking_level
prompt_cache cooldown_s depths concurrency reference"""


@pytest.mark.parametrize("standard", TIERS.values(), ids=TIERS)
def test_a_change_to_the_work_needs_a_new_version(standard, home):
    infos = (load_task(task, TaskSource(home, standard.settings)).info for task in TASKS)
    assert {info.id: info.prompt_fingerprint or info.fingerprint for info in infos} == standard.fingerprints
    lengths = [turn.output_tokens for turn in load_session().turns]
    assert (len(lengths), sum(lengths)) == (standard.session_requests, standard.session_tokens)


def test_a_published_standard_never_changes():
    def digest(standard):
        settings = encode(standard.settings)
        assert not set(FIRST_SETTINGS.split()) & set(FREE_SETTINGS)
        return fingerprint([[settings[name] for name in FIRST_SETTINGS.split()], dict(standard.fingerprints)])

    assert {name: digest(standard) for name, standard in STANDARDS.items()} == PUBLISHED


def test_the_tier_goes_by_the_memory():
    assert [tier_for(gib * 2**30).tier for gib in (8, 16, 24, 31, 128)] == ["small"] * 3 + ["full"] * 2


@pytest.fixture
def served(home, tmp_path):
    def serve(ctx_tokens=65536, **config):
        write_model(model := tmp_path / "Tiny-1B-8bit", {**LLAMA, "max_position_embeddings": ctx_tokens})
        words = " ".join(f"w{n}" for n in range(40))
        configure(home, frameworks={"one": fake("--say", words, "--gap-s", 0.0005, **config)})
        return ("--framework", f"one={model}")

    return serve


def test_only_the_session_repeats_and_the_run_can_be_shared(cli, home, served):
    (
        home.suites / "session.json"
    ).parent.mkdir()  # the user's own, which must not stand in for the bundled one
    (home.suites / "session.json").write_text("{}")
    done = cli("run", "--standard", "small", *served(), "--budget", 0.02, "--allow-unconfined")
    assert "standard-1-small takes about 1 min on a recent Mac" in done.stderr.partition("[c001]")[0]
    assert "Standard run: standard-1-small. The agent session takes" in done.stdout
    [run_id] = [summary["id"] for summary in cli.json("runs")]
    run = cli.json("resume", run_id, "--budget", 0.02)
    assert run["standard"] == "standard-1-small"
    assert [(cell["task"], cell["repeat"]) for cell in run["cells"]][:4] == [
        *((t, 1) for t in TASKS),
        ("session", 2),
    ]
    assert {cell["task"] for cell in run["cells"][3:]} == {"session"}
    assert run["cells"][0]["recipe"]["configured"][0] == "start_cmd"
    assert [verdict["rounds_left"] is None for verdict in run["verdicts"]] == [False, True, True]
    folder = cli.json("share", run_id, "--user", "someone")["folder"]
    assert cli("validate", folder).returncode == 0
    assert cli.json("site", "--output", home.root / "site")["runs"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--ctx", 4096), "ctx_tokens is 4096, not 16384"),
        (("--repeats", 1), "repeats is 1, not auto"),
        (("--task", "hello"), "its tasks are not session, speed, quick"),
        (("--harness", "hart"), "it has harnesses"),
        (("--no-prompt-cache",), "prompt_cache is False"),
        (("--standard", "smal"), 'Did you mean "small"?'),
    ],
)
def test_other_settings_are_refused(cli, served, flags, message):
    done = cli("run", "--standard", "small", *served(), *flags, "--dry-run")
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize("more", [{}, {"standard": "full"}])
def test_a_plan_file_gives_the_servers(cli, served, tmp_path, more):
    (path := tmp_path / "plan.json").write_text(json.dumps({"frameworks": [served()[1]], **more}))
    assert cli.json("run", path, "--standard", "small", "--dry-run")["plan"]["standard"] == "standard-1-small"


def test_a_model_with_a_short_context_is_refused(cli, served):
    done = cli("run", "--standard", "full", *served(ctx_tokens=32768), "--dry-run")
    assert done.returncode == 2 and "65,536 tokens, and one would have 32,768" in done.stderr


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda run: run["plan"]["settings"].update(temperature=0), "temperature is 0, not 0.7"),
        (lambda run: run["plan"]["settings"].update(depths=[512]), "depths is [512]"),
        (lambda run: run["cells"][0]["recipe"].update(ctx_tokens=8192), "in cell c001 ctx_tokens is 8192"),
        (lambda run: run["cells"][1]["recipe"].update(fingerprint="other"), "the task speed is other work"),
        (lambda run: run["cells"][2]["recipe"].update(thinking=True), "thinking is True"),
        (lambda run: run.update(standard="standard-1-full"), "but its plan says standard-1-small"),
        (lambda run: [part.update(standard="standard-1-full") for part in (run, run["plan"])], "not 65536"),
        (
            lambda run: [part.update(standard="mine") for part in (run, run["plan"])],
            '"mine" is no standard run',
        ),
    ],
)
def test_validate_refuses_a_false_claim(cli, tmp_path, edit, message):
    folder = write_dataset(tmp_path, "someone", [run := standard_run({"omlx": [70, 71]})])
    data = encode(run)
    edit(data)
    (folder / f"{run.id}.json").write_text(json.dumps(data))
    done = cli("validate", folder)
    assert done.returncode == 1 and message in done.stdout + done.stderr


@pytest.mark.parametrize(("requests", "tokens"), [(8, 1900), (16, 960)])
def test_a_part_of_the_session_cannot_pass_for_the_whole(requests, tokens):
    run, calls = standard_run({"omlx": [70]}), make_calls(requests, output_tokens=tokens)
    prefill_s, decode_s = sum(c.ttft_s for c in calls), sum(c.decode_s for c in calls)
    detail = ReplayDetail(same_work_s=prefill_s + decode_s, prefill_s=prefill_s, decode_s=decode_s)
    short = with_figures(replace(run.cells[0], calls=calls, detail=detail))
    [problem] = audit(replace(run, cells=(short, *run.cells[1:])), with_verdicts=False)
    assert f"the time is for {requests} requests" in problem


def test_only_a_replay_gives_the_headline():
    run = standard_run({"omlx": [70]})
    run = replace(run, cells=(replace(run.cells[0], detail=BuildDetail(), wall_s=1), *run.cells[1:]))
    assert results(run, standings_of(run))[0].time_s is None


def test_sustained_speed_counts_the_throttled_sessions_that_the_headline_leaves_out():
    run = standard_run({"omlx": [60, 62, 80, 80]}, flags=[(), (), ("throttled",), ("throttled",)])
    [result] = results(run, standings_of(run))
    assert (result.time_s, result.sustained) == (61, 0.75)
    for other in (standard_run({"omlx": [60]}), standard_run({"omlx": [60, 900]}, flags=[(), ("slept",)])):
        assert results(other, standings_of(other))[0].sustained is None


@pytest.mark.parametrize(("speculation", "is_flagged"), [(False, False), (True, True), (None, True)])
def test_a_loop_voids_a_session_only_where_speculation_could_gain_from_it(speculation, is_flagged):
    session, sweep, _ = standard_run({"omlx": [60]}, speculation=speculation).cells
    looped = [
        replace(c, calls=tuple(replace(call, flags=("looping",)) for call in c.calls))
        for c in (session, sweep)
    ]
    assert ["looping" in flags_of_calls(cell) for cell in looped] == [is_flagged, True]


def test_the_card_and_the_lines_keep_names_as_text(cli, home, tmp_path):
    run = standard_run({"omlx": [70, 71, 70, 70.5], "mlxlm": [90, 91, 90, 90]}, model="x/<b>&\x01[a](b)")
    save_run(home, run)
    assert cli("report", run.id, "--output", tmp_path / "card.svg").returncode == 0
    texts = [node.text for node in ElementTree.parse(tmp_path / "card.svg").iter() if node.text]
    assert {"70.2 s", "90.0 s", "<b>& [a](b) on Example Chip, 64 GiB"} <= set(texts)
    lines = cli("report", run.id, "--format", "post").stdout
    assert "- omlx 1.2.3 8-bit: **70.2 s** (" in lines and "&lt;b&gt;&amp;\\[a\\](b)" in lines
    assert "standard-1-small, with 95% intervals; confirmed." in lines
    save_run(home, replace(make_run([make_cell()]), id="plain"))
    assert "no standard result" in cli("report", "plain", "--format", "svg").stderr
    save_run(home, standard_run({"omlx": [70]}, "short", ctx_tokens=12000))
    assert "ctx_tokens is 12000, not 16384" in cli("report", "short", "--format", "post").stderr


def test_what_is_posted_says_which_model_and_settings_each_server_had(cli, home):
    run = standard_run({"omlx": [20] * 4, "mlxlm": [90] * 4}, options={"kv": "q4"}, lossy=("kv",))
    cells = (replace(c, model="x/Tiny-1B-8bit") if c.framework == "omlx" else c for c in run.cells)
    save_run(home, replace(run, cells=tuple(cells)))
    for file_format in ("svg", "post"):
        text = cli("report", run.id, "--format", file_format).stdout
        assert (
            "kv=q4 (lossy), Tiny-1B-8bit" in text and "different models" in text and "confirmed" not in text
        )
    assert "| omlx | Tiny-1B-8bit | 20.0 s" in cli("report", run.id, "--format", "md").stdout
