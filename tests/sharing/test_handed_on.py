"""Whatever is made to be handed on goes through one redactor, and a shared run can be seen and withdrawn."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from benchtest.sharing.scrub import Scrubber
from benchtest.sharing.validate import check_dataset
from tests.support.runs import RECIPE, make_cell, make_run, store_run

LEAKS = ("marmot", "acme", "ann@", "192.0.2.7", "2001:db8", "abcdefghij0123456789", "opensesame42")


@pytest.fixture
def private_text(monkeypatch):
    monkeypatch.setenv("LOGNAME", "marmot")
    monkeypatch.setenv("SHOP_TOKEN", "opensesame42")
    return (
        f"marmot (ann@example.test) at 192.0.2.7 and [2001:db8::7]: {Path.home()}/clients/acme/a.gguf "
        "/Volumes/acme/b.gguf sk-abcdefghij0123456789 opensesame42"
    )


def leaks_in(text):
    return [leak for leak in (*LEAKS, str(Path.home())) if leak in text.lower() or leak in text]


def private_run(home, text):
    model = "/Volumes/My acme Disk/models/m.gguf"
    recipe = replace(RECIPE, notes=(text,), arguments=("-m", model))
    cells = [
        make_cell(1, model=model, recipe=recipe),
        make_cell(2, "other", status="error", failure="start", error=f"{text}; cannot read {model} at all"),
    ]
    return store_run(home, make_run(cells, "r", label=text, warnings=(text,), fingerprints={text: "1"}))


@pytest.mark.parametrize("file_format", ["html", "md", "csv", "json"])
def test_an_export_holds_nothing_private(file_format, home, cli, private_text):
    private_run(home, private_text)
    report = cli("report", "r", "--format", file_format).stdout
    assert leaks_in(report) == [] and "m.gguf" in report and "50.0" in report


def test_a_script_still_gets_the_run_itself(home, cli, private_text):
    private_run(home, private_text)
    assert cli.json("report", "r")["label"] == private_text


def test_a_shared_folder_and_its_description_hold_nothing_private(home, cli, private_text):
    private_run(home, private_text)
    folder = Path(cli.json("share", "r", "--description", private_text)["folder"])
    assert leaks_in("".join(path.read_text() for path in folder.iterdir())) == []


def test_the_doctors_bug_report_holds_nothing_private(home, cli, private_text):
    agent = {"cmd": [f"{Path.home()}/clients/acme/agent"]}
    home.config.write_text(json.dumps({"model_dirs": ["~/clients/acme/marmot"], "harnesses": {"a": agent}}))
    shown = cli("doctor").stdout
    assert "~/clients/acme/user" in shown and leaks_in(shown) == ["acme"]
    assert leaks_in(cli("doctor", "--json").stdout) == []


@pytest.mark.parametrize(
    "text",
    [
        "POST /v1/chat/completions to http://127.0.0.1:8080/v1/models and [::1]:80",
        "mlx-community/Qwen3.5-9B-4bit, and/or outputs/r/c001/index.html, at 12:30:45 on 1/2/2026",
        "/usr/local/bin/node /opt/homebrew/bin/llama-server ~/.cache/huggingface/hub/models--a--b/x",
        "xs[1::2], Base::add, </div></body>, text.replace(/a/g, '')",
    ],
)
def test_what_is_not_private_stays(text, home):
    assert Scrubber(home).text(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot reach fe80::1c2b:7: refused", "cannot reach [address]: refused"),
        ("http://[fd12:3456::9]:8080/v1", "http://[[address]]:8080/v1"),
        ("2a02:810d:1:2:3:4:5:6:8080 is down", "[address]:8080 is down"),
        ("from ::ffff:c0a8:107 and ::ffff:192.168.1.7.", "from [address] and ::ffff:[address]."),
    ],
)
def test_an_ipv6_address_goes_however_it_is_written(text, shown, home):
    assert Scrubber(home).text(text) == shown


def test_models_of_one_name_in_two_private_folders_stay_two(home, cli):
    cells = [make_cell(n, model=f"{Path.home()}/{folder}/m") for n, folder in enumerate(("a", "b c"), 1)]
    store_run(home, make_run(cells, "r"))
    exported = json.loads(cli("report", "r", "--format", "json").stdout)
    assert [cell["model"] for cell in exported["cells"]] == ["folder-1/m", "folder-2/m"]


def test_a_dry_run_shows_the_very_files_and_writes_none(home, cli):
    store_run(home, make_run([make_cell()], "r"))
    seen = cli.json("share", "r", "--dry-run")
    assert "README.md" in cli("share", "r", "--dry-run").stdout and not Path(seen["folder"]).parent.exists()
    cli("share", "r")
    assert {path.name: path.read_text() for path in Path(seen["folder"]).iterdir()} == seen["files"]


def test_a_withdrawn_run_leaves_no_trace_and_the_rest_validates(home, cli):
    for run_id in ("kept", "regretted"):
        store_run(home, make_run([make_cell(model=f"{run_id}-model")], run_id))
    folder = Path(cli.json("share", "kept", "regretted", "--description", "Words")["folder"])
    assert "typo" in cli.json("share", "--withdraw", "regretted", "typo", status=2)["error"]
    assert len(check_dataset(folder).runs) == 2

    cli.json("share", "--withdraw", "regretted")
    left = check_dataset(folder)
    assert (left.problems, left.manifest.runs, left.manifest.description) == ((), ("kept",), "Words")
    assert not any("regretted" in path.name + path.read_text() for path in folder.iterdir())
    cli.json("share", "--withdraw", "kept")
    assert not folder.exists() and len(cli.json("runs")) == 2
