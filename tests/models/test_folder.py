import json
import os
import random
from pathlib import Path

import pytest

from benchtest.machine.facts import Memory
from benchtest.models.discover import find_model
from benchtest.models.fit import assess
from tests.support.weights import (
    LLAMA,
    QWEN_27B,
    QWEN_27B_DRAFT,
    GiB,
    MiB,
    hub_snapshot,
    write_model,
    write_safetensors,
)

SECOND = "model-00002-of-00002.safetensors"


def read(folder):
    return find_model(str(folder), ())


def two_shards(folder):
    return write_model(folder, shards=2)


def test_a_missing_shard_is_named(hub, scan):
    snapshot = hub_snapshot(hub, "org/half", two_shards)
    blob = (snapshot / SECOND).resolve()
    blob.rename(blob.with_suffix(".incomplete"))
    assert f"{SECOND} is missing" in scan()["org/half"].problem
    (snapshot / "model.safetensors.index.json").unlink(), (snapshot / SECOND).unlink()
    assert f"{SECOND} is missing" in scan()["org/half"].problem


def test_leftovers_do_not_condemn_a_whole_model_and_each_blob_counts_once(hub, scan):
    snapshot = hub_snapshot(hub, "org/whole", two_shards)
    (snapshot.parents[1] / "blobs/readme.incomplete").write_text("x")
    assert (scan()["org/whole"].problem, scan()["org/whole"].size_bytes) == (None, 2 * MiB)
    (snapshot / SECOND).unlink()
    (snapshot / SECOND).symlink_to("model-00001-of-00002.safetensors")
    assert scan()["org/whole"].size_bytes == MiB


def test_the_first_complete_snapshot_is_taken(hub, scan):
    old = hub_snapshot(hub, "org/m", commit="old", ref=None)
    hub_snapshot(hub, "org/m", lambda at: (at / "config.json").write_text(json.dumps(LLAMA)), commit="bare")
    assert scan()["org/m"].path == old
    main = hub_snapshot(hub, "org/m", commit="whole")
    os.utime(main, (0, 0))
    assert scan()["org/m"].path == main


def test_a_download_that_has_only_begun_is_listed_as_incomplete(hub, scan):
    hub_snapshot(hub, "org/config", lambda at: (at / "config.json").write_text(json.dumps(LLAMA)))
    (hub_snapshot(hub, "org/begun", lambda _: None).parents[1] / "blobs/1.incomplete").write_text("x")
    hub_snapshot(hub, "org/tokenizer", lambda at: (at / "tokenizer.json").write_text("{}"))
    assert {name: "incomplete" in model.problem for name, model in scan().items()} == {
        "org/config": True,
        "org/begun": True,
    }


@pytest.mark.parametrize(
    ("name", "damage", "expected"),
    [
        ("model.safetensors", lambda path: os.truncate(path, MiB // 2), "cut short"),
        ("model.safetensors", lambda path: os.truncate(path, 20), "cut short"),
        ("model.safetensors", lambda path: os.truncate(path, 0), "model.safetensors is missing"),
        ("model.safetensors", lambda path: path.write_text("version https://git-lfs"), "git lfs pull"),
        ("model.safetensors", lambda path: path.rename(path.with_name("pytorch_model.bin")), "PyTorch"),
        ("config.json", Path.unlink, "config.json is missing"),
        ("config.json", lambda path: path.write_text('{"a":\n'), "config.json, line 2"),
        ("config.json", lambda path: path.write_text("[]"), "not an object"),
        (".mtplx-transfer.json", Path.touch, "MTPLX has not finished"),
    ],
)
def test_damage_is_explained(tmp_path, name, damage, expected):
    damage(write_model(tmp_path) / name)
    assert expected in read(tmp_path).problem


def test_a_stale_index_and_a_second_copy_of_the_weights_are_ignored(tmp_path):
    write_model(tmp_path)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"t": SECOND}}))
    write_safetensors(tmp_path / "consolidated.safetensors")
    (tmp_path / "._model.safetensors").write_text("Finder's twin")
    assert (read(tmp_path).problem, read(tmp_path).size_bytes) == (None, MiB)


def test_a_config_with_a_bom_and_crlf_reads_the_same(tmp_path):
    clean = read(write_model(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps(LLAMA, indent=1), "utf-8-sig", newline="\r\n")
    assert read(tmp_path) == clean


@pytest.mark.parametrize(
    ("extra", "tensors", "expected"),
    [
        ({}, {}, ("safetensors", "bf16")),
        ({"torch_dtype": "bfloat16"}, {"dtype": "F32", "saved_by": "mlx"}, ("mlx", "f32")),
        ({"quantization": {"bits": 4, "lm_head": False}}, {"dtype": "U32"}, ("mlx", "4-bit")),
        ({"quantization": {"bits": 4, "mode": "mxfp4"}}, {}, ("mlx", "mxfp4")),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, {}, ("safetensors", "awq 4-bit")),
        ({"text_config": {"quantization_config": {"quant_method": "fp8"}}}, {}, ("safetensors", "fp8")),
    ],
)
def test_format_and_quantisation(tmp_path, extra, tensors, expected):
    model = read(write_model(tmp_path, LLAMA | extra, **tensors))
    assert (model.format, model.quantisation) == expected


def test_yarn_lengthens_the_context(tmp_path):
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
    config = LLAMA | {"max_position_embeddings": 40960, "rope_scaling": yarn}
    assert read(write_model(tmp_path, config)).max_ctx_tokens == 131072


@pytest.mark.parametrize(
    ("config", "files"),
    [
        ({"model_type": "bert", "architectures": ["BertModel"]}, {}),
        ({"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"]}, {}),
        ({"model_type": "marian", "is_encoder_decoder": True}, {}),
        (LLAMA | {"architectures": ["LlamaForSequenceClassification"]}, {}),
        (LLAMA, {"modules.json": "[]"}),
        (LLAMA, {"adapter_config.json": "{}"}),
        (LLAMA, {"tokenizer_config.json": '{"model_max_length": 1024}'}),
    ],
)
def test_non_chat_models_are_recognised(tmp_path, config, files):
    write_model(tmp_path, config)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert read(tmp_path).role == "non-chat" and read(tmp_path).role_reason


def test_a_chat_template_may_be_a_file_of_its_own(tmp_path):
    (write_model(tmp_path) / "tokenizer_config.json").write_text('{"model_max_length": 1024}')
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    assert read(tmp_path).role == "chat"


def test_another_programs_config_is_not_a_model(tmp_path, scan):
    (tmp_path / "config.json").write_text('{"port": 1}')
    write_safetensors(tmp_path / "loras/style.safetensors")
    assert scan() == {}


@pytest.mark.parametrize(
    ("config", "layers", "role"),
    [
        (QWEN_27B, 64, "chat"),
        (QWEN_27B_DRAFT, 1, "draft"),
        (QWEN_27B | {"model_type": "qwen3_5_mtp"}, 1, "draft"),
        (QWEN_27B | {"model_type": "qwen3_5_mtp"}, 64, "chat"),
        (LLAMA | {"num_nextn_predict_layers": 1}, 30, "chat"),
        (LLAMA | {"model_type": "gemma4_assistant"}, 4, "draft"),
        (LLAMA | {"architectures": ["DFlashDraftModel"], "dflash_config": {}}, 4, "draft"),
    ],
)
def test_drafts_are_told_by_their_files_not_their_name(tmp_path, config, layers, role):
    assert read(write_model(tmp_path / "Name-MTP", config, layers=layers)).role == role


def test_a_draft_is_offered_beside_its_own_target_only(hub, scan):
    four_bit = {"quantization": {"bits": 4}}
    repositories = {
        "Qwen3.8-27B-8bit": QWEN_27B,
        "Qwen3.8-27B-4bit": QWEN_27B | four_bit,
        "Qwen3.6-27B-8bit": QWEN_27B,
        "Qwen3.8-27B-bf16": LLAMA,
        "Qwen3.8-27B-MTP-8bit": QWEN_27B_DRAFT,
        "Qwen3.8-27B-MTP-4bit": QWEN_27B_DRAFT | four_bit,
    }
    for name, config in repositories.items():
        hub_snapshot(hub, f"org/{name}", lambda at, config=config: write_model(at, config))
    assert {name: model.draft for name, model in scan().items() if model.draft} == {
        "org/Qwen3.8-27B-8bit": "org/Qwen3.8-27B-MTP-8bit",
        "org/Qwen3.8-27B-4bit": "org/Qwen3.8-27B-MTP-4bit",
    }


def test_an_mtplx_pack_counts_its_head_and_not_its_streamed_table(tmp_path):
    write_model(tmp_path, QWEN_27B, shards=2)
    (tmp_path / "mtplx_runtime.json").write_text("{}")
    write_safetensors(tmp_path / "mtp/weights.safetensors")
    write_safetensors(tmp_path / "ngram-table.safetensors", 32 * GiB)
    assert (read(tmp_path).mtplx_pack, read(tmp_path).size_bytes) == (True, 3 * MiB)


def test_an_mtplx_pair_is_one_model(tmp_path, scan):
    write_model(tmp_path / "pair/target")
    (tmp_path / "pair/mtplx_pair.json").write_text("{}")
    assert "assistant/ is missing" in scan()["pair"].problem
    write_model(tmp_path / "pair/assistant", LLAMA | {"model_type": "gemma4_assistant"})
    (model,) = scan().values()
    assert (model.mtplx_pack, model.role, model.problem, model.size_bytes) == (True, "chat", None, 2 * MiB)


def test_no_value_in_a_config_crashes_the_reader(tmp_path):
    source = "".join(path.read_text() for path in Path(find_model.__code__.co_filename).parent.glob("*.py"))
    keys = sorted({word for word in source.split('"') if word.isidentifier() and word.islower()})
    odd = [
        None,
        True,
        -1,
        0,
        1,
        3,
        10**30,
        1.5,
        float("nan"),
        "",
        "a\0",
        [],
        [[]],
        [{}],
        {},
        {"mtp_file": "\0"},
    ]
    rng = random.Random(1)
    write_model(tmp_path)
    for _ in range(300):
        config = rng.choice([LLAMA, QWEN_27B["text_config"]]) | {
            k: rng.choice(odd) for k in rng.sample(keys, 25)
        }
        (tmp_path / "config.json").write_text(json.dumps(config))
        assert (assess(read(tmp_path), 4096, Memory(GiB, GiB)).kv_bytes or 0) >= 0
