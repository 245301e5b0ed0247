from dataclasses import replace
from pathlib import Path

import pytest

from benchtest.machine.facts import Memory
from benchtest.models.discover import find_model
from benchtest.models.fit import assess, largest_context
from benchtest.models.model import KvLayers, KvShape, Model
from tests.support.weights import QWEN_27B, GiB, write_model

T = 32768
MAC_48 = Memory(48 * GiB, 40 * GiB, 36 * GiB)


def model(weights_gib, **fields):
    """Its KV cache is 2 GiB at 32,768 tokens."""
    fields = {"kv": KvShape((KvLayers(65536),)), **fields}
    return Model("mlx", int(weights_gib * GiB), id="m", path=Path("m"), store="folder", **fields)


def test_a_mixture_of_experts_needs_all_its_weights(tmp_path):
    config = QWEN_27B | {"num_experts": 256, "num_experts_per_tok": 8}
    fit = assess(find_model(str(write_model(tmp_path / "122B-A10B", config, 35 * GiB, 2)), ()), T, MAC_48)
    assert fit.verdict == "too-large"
    assert "70.0 GiB of weights" in fit.reason and "more memory free" not in fit.reason


def test_memory_in_use_counts_and_the_reason_says_what_would_help():
    busy = replace(MAC_48, available_bytes=12 * GiB)
    fit = assess(model(20), T, busy)
    assert (fit.verdict, fit.kv_bytes, fit.need_bytes) == ("too-large", 2 * GiB, 22 * GiB)
    assert fit.reason == (
        "20.0 GiB of weights + 2.0 GiB of KV cache at 32,768 tokens = 22.0 GiB, against 12.0 GiB free and a "
        "Metal limit of 36.0 GiB. It would fit with 10.0 GiB more memory free. Close other apps."
    )
    assert assess(model(20), T, busy, held_bytes=20 * GiB).verdict == "ready"


@pytest.mark.parametrize(
    ("subject", "memory", "verdict", "words"),
    [
        (model(28), MAC_48, "ready", "= 30.0 GiB"),
        (model(33), MAC_48, "tight", "leaves 1.0 GiB"),
        (model(35), MAC_48, "too-large", "more than Metal may use"),
        (model(35), replace(MAC_48, metal_limit_guessed=True), "tight", "guessed Metal limit"),
        (model(20), replace(MAC_48, available_bytes=GiB, reclaimable_bytes=23 * GiB), "tight", "compresses"),
        (
            model(20),
            replace(MAC_48, available_bytes=GiB, reclaimable_bytes=21 * GiB),
            "too-large",
            "1.0 GiB more",
        ),
        (model(1), Memory(), "unknown", "could not be read"),
        (model(1, kv=None), MAC_48, "unknown", "do not give the size"),
        (model(70, kv=None), MAC_48, "too-large", "48.0 GiB in all"),
        (model(1, problem="A shard is missing."), MAC_48, "unknown", "A shard is missing."),
        (model(1, role="draft"), MAC_48, "unknown", "beside its target"),
        (model(1, max_ctx_tokens=8192), MAC_48, "ready", "512 MiB of KV cache at 8,192 tokens, the model's"),
    ],
)
def test_verdicts(subject, memory, verdict, words):
    fit = assess(subject, T, memory)
    assert fit.verdict == verdict and words in fit.reason


def test_a_draft_adds_its_weights_and_cache():
    fit = assess(model(28), T, MAC_48, draft=model(5))
    assert (fit.verdict, fit.need_bytes) == ("too-large", 37 * GiB)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (model(33), T),
        (model(1, max_ctx_tokens=8192), 8192),
        (model(35.4), 8192),
        (model(40), T),
        (model(1, kv=None), T),
    ],
)
def test_the_context_shrinks_only_when_it_must_and_that_helps(subject, expected):
    assert largest_context(subject, T, MAC_48) == expected


@pytest.mark.parametrize(("free_gib", "verdict"), [(1, "too-large"), (8, "tight"), (23, "ready")])
def test_a_separate_gpu_adds_its_memory(free_gib, verdict):
    model = Model("gguf", 22 * GiB, kv=KvShape((KvLayers(1),)), id="m", path=Path("m"), store="folder")
    fit = assess(model, 4096, Memory(free_gib * GiB, free_gib * GiB, gpu_available_bytes=16 * GiB))
    assert fit.verdict == verdict and "16.0 GiB on the GPU" in fit.reason
