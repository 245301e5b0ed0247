"""`models --suggest`."""

from dataclasses import replace
from pathlib import Path

import pytest

from benchtest.config import Config
from benchtest.machine import probes
from benchtest.machine.facts import Memory
from benchtest.models.suggestions import downloads
from benchtest.orchestrator.planning.suggest import suggestions
from tests.support.standard import standard_run, write_dataset
from tests.support.weights import hub_snapshot

GiB = 2**30


def suggested(ram_gib, ctx_tokens=None, models=()):
    metal_bytes = ram_gib * GiB * (2 if ram_gib <= 32 else 3) // (3 if ram_gib <= 32 else 4)
    return suggestions(Config(), models, Memory(ram_gib * GiB, ram_gib * GiB, metal_bytes), ctx_tokens)


def test_every_size_has_a_source_and_the_largest_is_first():
    assert all(d.source.startswith("https://") and d.kv_source.startswith("https://") for d in downloads())
    sizes = [download.size_bytes for download in downloads()]
    assert len(sizes) >= 15 and sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize("ram_gib", [8, 16, 24, 32, 36, 48, 64, 96, 128])
def test_every_mac_gets_some_that_fit_with_servers_for_them(ram_gib):
    found = suggested(ram_gib)
    assert any(s.model == "mlx-community/Qwen3.8-27B-8bit" for s in found) == (ram_gib >= 48)
    assert {"mlxlm", "llamacpp"} <= {server for s in found for server in s.frameworks}
    assert all(s.size_bytes < 0.75 * ram_gib * GiB and s.frameworks for s in found)
    assert not any({"mlxlm", "llamacpp"} <= set(s.frameworks) for s in found)


def test_a_longer_context_leaves_fewer():
    short, long = ({s.command for s in suggested(16, tokens)} for tokens in (4096, 200_000))
    assert long < short


def test_one_that_is_downloaded_under_another_name_is_left_out():
    [wanted] = (d for d in downloads() if d.model == "unsloth/Qwen3.5-4B-GGUF")
    own = replace(wanted.as_model(), id="qwen3.5:4b", path=Path("blobs/sha256-0"))
    for model, is_listed in (
        (own, False),
        (replace(own, problem="cut"), True),
        (replace(own, quantisation="Q2_K"), True),
    ):
        assert (wanted.command in [s.command for s in suggested(64, models=[model])]) == is_listed


def test_a_file_is_known_by_its_name_when_its_header_gives_another_quantisation():
    [wanted] = (d for d in downloads() if d.quantisation == "UD-Q3_K_XL")
    own = replace(wanted.as_model(), quantisation="Q3_K_M")
    listed = [wanted.command in [s.command for s in suggested(64, models=found)] for found in ([], [own])]
    assert listed == [True, False]


def test_the_command_leaves_out_downloads_and_quotes_others_speeds(cli, home, tmp_path, monkeypatch):
    smallest, second = [d for d in reversed(downloads()) if d.format == "mlx"][:2]
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    hub_snapshot(tmp_path, second.model)
    here = probes.describe()
    for name, time_s, machine in (("a", 40, here), ("b", 9, replace(here, chip="Another"))):
        run = standard_run(
            {"mlxlm": [time_s]}, name, smallest.model, machine, quantisation=smallest.quantisation
        )
        write_dataset(home.root / "community-results", name, [run])
    found = {row["model"]: row for row in cli.json("models", "--suggest", "--ctx", 1024)}
    assert second.model not in found
    assert found[smallest.model]["speed"] == "40.0 s for the agent session on mlxlm (1 run)"
    assert f"  hf download {smallest.model}\n" in cli("models", "--suggest", "--ctx", 1024).stdout
    assert cli("models", "--suggest", "--ctx", 1).returncode == 2
