import json
import os
import random
import struct

import pytest

from benchtest.machine.facts import Memory
from benchtest.models.discover import find_model
from benchtest.models.fit import assess
from benchtest.models.gguf_header import GgufError, read_header
from tests.support.weights import (
    LLAMA,
    LLAMA_GGUF,
    GiB,
    MiB,
    gguf_header,
    gguf_string,
    hub_snapshot,
    write_gguf,
    write_sparse,
)

# More rounds make this a soak: BENCHTEST_FUZZ_ROUNDS=500000 pytest tests/models/test_gguf.py --timeout 0
FUZZ_ROUNDS = int(os.environ.get("BENCHTEST_FUZZ_ROUNDS", 1500))


def test_keys_beyond_a_large_tokenizer_are_read(tmp_path):
    model = find_model(str(write_gguf(tmp_path / "m.gguf", size=4 * MiB, vocabulary=100_000)), ())
    assert (model.quantisation, model.max_ctx_tokens, model.hidden_size) == ("Q8_0", 131072, 576)


def test_values_round_trip(tmp_path):
    metadata = {"text": "é", "number": 7, "flag": True, "ratio": 0.5, "each": [1, 0, 2]}
    skipped = {"nested": [["a"], ["b", ""]], "long": "x" * 300_000, "words": ["y" * 300_000, "z"]}
    (tmp_path / "m").write_bytes(gguf_header(skipped | metadata))
    assert read_header(tmp_path / "m").metadata == metadata | dict.fromkeys(skipped)


def test_a_split_model_is_one_model_that_needs_every_part(tmp_path, scan):
    first = write_gguf(tmp_path / "big-00001-of-00002.gguf")
    assert "big-00002-of-00002.gguf is missing" in scan()["big.gguf"].problem
    second = write_sparse(tmp_path / "big-00002-of-00002.gguf", gguf_header({"split.no": 1}), MiB)
    (model,) = scan().values()
    assert (model.path, model.size_bytes, model.problem) == (first, 2 * MiB, None)
    assert find_model(str(second), ()).path == first


def test_a_repository_lists_each_quantisation_and_no_projector(hub, scan):
    def fill(snapshot):
        (snapshot / "config.json").write_text(json.dumps(LLAMA))
        write_gguf(snapshot / "Q8_0/m.gguf"), write_gguf(snapshot / "mmproj.gguf", "clip")

    hub_snapshot(hub, "org/m-GGUF", lambda at: write_gguf(at / "m-Q4_0.gguf"), commit="earlier")
    hub_snapshot(hub, "org/m-GGUF", fill)
    assert list(scan()) == ["org/m-GGUF/m-Q4_0.gguf", "org/m-GGUF/Q8_0/m.gguf"]


@pytest.mark.parametrize(
    ("architecture", "extra", "layers", "role"),
    [
        ("nomic-bert", {}, 2, "non-chat"),
        ("qwen3", {"pooling_type": 3}, 2, "non-chat"),
        ("qwen35", {"nextn_predict_layers": 1}, 1, "draft"),
        ("qwen35", {"nextn_predict_layers": 1}, 30, "chat"),
    ],
)
def test_roles(tmp_path, architecture, extra, layers, role):
    path = write_gguf(tmp_path / "m.gguf", architecture, LLAMA_GGUF | extra, layers=layers)
    assert find_model(str(path), ()).role == role


def test_a_file_cut_anywhere_is_incomplete(tmp_path):
    header = gguf_header({"general.architecture": "llama", "tokens": ["a", "b"]}, ["blk.0.a", "blk.1.a"])
    whole = len(header) + -len(header) % 32 + 256
    path = write_sparse(tmp_path / "m.gguf", header, whole)
    assert find_model(str(path), ()).problem is None
    for size in reversed(range(whole)):
        os.truncate(path, size)
        assert "cut short" in find_model(str(path), ()).problem


def one_key(value):
    return b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + gguf_string("key") + value


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (b"<html>", "does not begin with GGUF"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "only 2 and 3"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 2**60), "4,096 keys"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "65,536 tensors"),
        (one_key(struct.pack("<IQ", 8, 2**63)), "256 MiB"),
        (one_key(struct.pack("<IIQ", 9, 8, 2**40)), "4,000,000 items"),
        (one_key(struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 2000), "4 levels"),
        (one_key(struct.pack("<I", 13)), "unknown type 13"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_are_named_however_large_the_file(tmp_path, head, expected):
    with pytest.raises(GgufError, match=expected):
        read_header(write_sparse(tmp_path / "m.gguf", head, 8 * GiB))


def test_fuzzed_headers_give_a_model_or_a_reason(tmp_path):
    hybrid = {
        "attention.head_count_kv": [0, 3] * 15,
        "attention.sliding_window": 512,
        "attention.sliding_window_pattern": [True, False] * 15,
        "ssm.inner_size": 64,
        "rope.freq_base": 1e4,
    }
    path = write_gguf(tmp_path / "m.gguf", settings=LLAMA_GGUF | hybrid, size=1400)
    seed, rng, outcomes = path.read_bytes(), random.Random(2), set()
    for _ in range(FUZZ_ROUNDS):
        data = bytearray(seed)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            patch = rng.choice([rng.randbytes(1), bytes([rng.randrange(14)]), b"\xff" * 8, b"\0" * 4, b""])
            data[at : at + (len(patch) or 1)] = patch
        path.write_bytes(data)
        fit = assess(find_model(str(path), ()), 4096, Memory(8 * GiB, 8 * GiB))
        assert fit.reason and (fit.kv_bytes or 0) >= 0
        outcomes.add(fit.verdict)
    assert outcomes >= {"ready", "unknown"}
