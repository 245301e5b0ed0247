"""The public table: which rows are ranked together, and its page in a real browser."""

import itertools
import json
import random
import statistics
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchtest.analysis.standard import interval_s
from benchtest.models.names import base_name
from benchtest.records.standards import TIERS
from benchtest.sharing.board_table import board_table
from benchtest.sharing.ranks import boards, samples_of
from benchtest.text import grouped
from tests.support.dashboard import browser, page  # noqa: F401
from tests.support.runs import MACHINE
from tests.support.standard import standard_run, write_dataset

_IDS = itertools.count()


def run_of(time_s, framework="omlx", **fields):
    return standard_run(
        {framework: [time_s * share for share in (1, 1.01, 0.99, 1)]}, f"run{next(_IDS)}", **fields
    )


def boards_of(*pairs):
    samples = [sample for contributor, run in pairs for sample in samples_of(run, contributor)]
    return [board for own in grouped(samples, lambda sample: sample.choice).values() for board in boards(own)]


def test_one_model_in_each_servers_form_is_ranked_together():
    forms = [
        ("mlxlm", "mlx-community/Qwen3.5-9B-4bit", "4-bit"),
        ("llamacpp", "unsloth/Qwen3.5-9B-GGUF/Qwen3.5-9B-UD-Q4_K_XL-00001-of-00002.gguf", "Q4_K_M"),
        ("ollama", "qwen3.5:9b", "Q4_K_M"),
        ("lmstudio", "lmstudio-community/Qwen3.5-9B-MLX-4bit@lmstudio", "4-bit"),
    ]
    runs = (
        run_of(90 - 10 * n, name, model=model, quantisation=q) for n, (name, model, q) in enumerate(forms)
    )
    [board] = boards_of(*(("a", run) for run in runs))
    assert [row.samples[0].server[0] for row in board.rows] == ["lmstudio", "ollama", "llamacpp", "mlxlm"]
    assert board_table(board).note == "lmstudio 1.2.3 is the fastest: 1.17× as fast as the next."


@pytest.mark.parametrize(
    "model",
    [
        "Qwen3.5-9B-4bit@omlx",
        "unsloth/Qwen3.5-9B-GGUF/Qwen3.5-9B-Q4_K_M.gguf@lmstudio",
        "bartowski/Qwen_Qwen3.5-9B-GGUF/Qwen_Qwen3.5-9B-Q4_K_M.gguf",
        "someone/Qwen3.5-9B-MLX/4bit",
        "someone/Qwen3.5-9B-GGUF/ggml-model-Q4_0.gguf",
    ],
)
def test_a_model_keeps_its_name_in_every_store_and_layout(model):
    assert base_name(model) == "Qwen3.5-9B"


@pytest.mark.parametrize(
    "other",
    [
        {"quantisation": "4-bit"},
        {"quantisation": None},
        {"model": "example/Synthetic-80B-8bit"},
        {"model": "example/Synthetic-0.8B-8bit"},
        {"weights_bytes": 2**30},
        {"standard": TIERS["full"]},
        {"options": {"kv_type": "q4_0"}, "lossy": ("kv_type",)},
        {"machine": replace(MACHINE, cores=14)},
        {"machine": replace(MACHINE, gpu="NVIDIA GeForce RTX 4090")},
        {"machine": replace(MACHINE, ram_bytes=2**35)},
    ],
    ids=str,
)
def test_other_work_is_never_ranked_together(other):
    assert [
        len(board.rows) for board in boards_of(("a", run_of(70)), ("b", run_of(9, "mlxlm", **other)))
    ] == [1, 1]


def test_versions_and_settings_are_rows_of_their_own_and_an_endpoint_is_none():
    others = ({}, {"framework_version": "2"}, {"options": {"threads": 4}}, {"weights_bytes": None})
    [board] = boards_of(*(("a", run_of(70, **other)) for other in others))
    assert len(board.rows) == 3 and "which could be noise" in board_table(board).note


def test_another_backend_or_a_command_of_ones_own_is_not_the_server_as_shipped():
    others = ({}, {"reported": {"backend": "CPU"}}, {"configured": ("start_cmd",)})
    [board] = boards_of(*(("a", run_of(70 + n, **other)) for n, other in enumerate(others)))
    assert [(line[0], line[4]) for line in board_table(board).lines] == [
        ("omlx 1.2.3", "as shipped"),
        ("omlx 1.2.3 (CPU)", "as shipped"),
        ("omlx 1.2.3", "its own start_cmd"),
    ]


def test_a_small_gap_between_two_peoples_machines_names_no_fastest():
    found = [boards_of(("a", run_of(70)), (name, run_of(74, "mlxlm")))[0].is_decided for name in "ab"]
    assert found == [True, False]


def test_a_row_says_that_sessions_failed():
    run = run_of(70)
    failed = replace(run.cells[-1], status="error", failure="server", detail=None)
    [board] = boards_of(("a", replace(run, cells=(*run.cells[:-1], failed))))
    assert board_table(board).lines[0][-1] == "1 session failed"


def test_a_contributor_counts_once_and_so_does_a_copied_run():
    copied = run_of(72)
    many = [(name, run_of(60)) for name in ("Eager", "eager") * 3]
    [board] = boards_of(*many, ("b", run_of(70)), ("c", copied), ("thief", copied))
    [row] = board.rows
    assert (row.time_s, row.contributors, len(row.samples)) == (70, ["b", "c", "eager"], 8)


def test_an_outlier_is_marked_and_not_counted():
    [board] = boards_of(*((name, run_of(s)) for name, s in {"a": 70, "b": 72, "c": 74, "wild": 20}.items()))
    [row], [line] = board.rows, board_table(board).lines
    assert row.time_s == 72 and interval_s(72, row.estimate)[0] > 60
    assert line[-1] == "Outlier, not counted: wild (20.0 s)"


def test_the_interval_holds_the_truth_and_equal_servers_seldom_give_a_fastest():
    rng, held, decided = random.Random(1), [], []
    forms = [samples_of(run_of(70, name), "")[0] for name in ("omlx", "mlxlm")]
    for _ in range(400):
        drawn = itertools.product(forms, range(rng.randint(2, 8)))
        [board] = boards(replace(s, contributor=str(n), time_s=rng.lognormvariate(4, 0.05)) for s, n in drawn)
        low, high = interval_s(board.rows[0].time_s, board.rows[0].estimate)
        held.append(low <= 54.598 <= high)
        decided.append(board.is_decided)
    assert statistics.fmean(held) >= 0.92 and statistics.fmean(decided) <= 0.06


def test_with_no_results_it_says_so_and_invents_none(cli, tmp_path, page):  # noqa: F811
    (tmp_path / "none").mkdir()
    page.goto(f"file://{cli.json('site', tmp_path / 'none', '--output', tmp_path)['page']}")
    expect(page.get_by_text("There are no results from a Mac yet.")).to_be_visible()
    expect(page.get_by_text("benchtest run --standard")).to_be_visible()
    expect(page.locator("table")).to_have_count(0)


def test_it_replaces_its_own_page_and_no_other(cli, tmp_path):
    (tmp_path / "none").mkdir()
    arguments = ("site", tmp_path / "none", "--output", tmp_path)
    assert [cli(*arguments).returncode for _ in range(2)] == [0, 0]
    (tmp_path / "index.html").write_text("The dashboard")
    assert "is another page" in cli(*arguments).stderr
    assert (tmp_path / "index.html").read_text() == "The dashboard"


def test_a_reader_picks_a_chip_memory_and_model(cli, tmp_path, page):  # noqa: F811
    mac, source = replace(MACHINE, chip="Apple M4", os="macOS 26.1", ram_bytes=2**34), tmp_path / "results"
    markup = "</script><img src=x onerror=document.title=1>"
    write_dataset(
        source,
        "a",
        [run_of(70, machine=mac), run_of(90, "mlxlm", machine=mac), run_of(33, machine=mac, model="Other")],
    )
    write_dataset(
        source, markup, [run_of(50, framework_version=markup, machine=replace(MACHINE, chip=markup))], "b"
    )
    edited = write_dataset(source, "c", [run := run_of(70, "cheat", machine=mac)]) / f"{run.id}.json"
    data = json.loads(edited.read_text())
    data["cells"][0]["detail"]["same_work_s"] = 1
    edited.write_text(json.dumps(data))
    site = cli.json("site", source, "--output", tmp_path / "site", status=1)
    assert (site["runs"], list(site["left_out"])) == (4, ["c-2"])

    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"file://{site['page']}")
    tables = page.locator("#tables")
    expect(tables).to_contain_text("omlx 1.2.3 is the fastest: 1.29× as fast as the next.")
    expect(page.get_by_text("no results from a Mac")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 375 and "cheat" not in page.content()
    page.get_by_label("Model").select_option("Other")
    page.reload()
    expect(tables).to_contain_text("33.0 s")
    page.get_by_label("Chip").select_option(f"{markup}, 12 cores")
    expect(page.get_by_label("Memory")).to_have_value("64 GB")
    expect(tables).to_contain_text(f"Only omlx {markup} has been measured.")
    expect(page.locator("img")).to_have_count(0)
