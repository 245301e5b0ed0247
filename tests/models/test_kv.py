import pytest

from benchtest.models.discover import find_model
from benchtest.models.kv import config_kv_shape, gguf_kv_shape, kv_bytes
from tests.support.weights import LLAMA, LLAMA_GGUF, QWEN_27B, GiB, MiB, write_model

T = 32768
# 12 layers, each 4 KV heads of size 64, keys and values, 2 bytes: 1,024 bytes a layer for each token.
BASE = {"num_hidden_layers": 12, "hidden_size": 512, "num_attention_heads": 8, "num_key_value_heads": 4}
MLA = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}
GEMMA_4 = {
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"] * 4,
    "sliding_window": 512,
    "num_kv_shared_layers": 3,
    "global_head_dim": 128,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,
}


def test_a_hybrid_model_pays_for_its_full_layers_only(tmp_path):
    shape = find_model(str(write_model(tmp_path, QWEN_27B)), ()).kv
    assert kv_bytes(shape, T) - shape.constant_bytes == 2 * GiB
    assert shape.constant_bytes == 144 * MiB + 48 * 3 * 10240 * 2
    assert not shape.approximate


@pytest.mark.parametrize(
    ("extra", "expected", "approximate"),
    [
        ({}, 12 * 1024 * T, False),
        ({"num_key_value_heads": None}, 12 * 2048 * T, False),
        ({"head_dim": 128}, 12 * 2048 * T, False),
        ({"model_type": "qwen2", "sliding_window": 128}, 12 * 1024 * T, False),
        ({"model_type": "gpt_oss", "sliding_window": 128}, 6 * 1024 * (T + 128), False),
        ({"model_type": "gemma3_text", "sliding_window": 1024}, 4096 * (2 * T + 10 * 1024), True),
        (GEMMA_4, 3 * 512 * T + 6 * 1024 * 512, False),
        ({"layer_types": ["linear_attention"] * 9 + ["full_attention"] * 3}, 3 * 1024 * T, True),
        ({"hybrid_override_pattern": "M-M*M-M*M-M-"}, 2 * 1024 * T, True),
        ({"full_attn_idxs": [2, 5, 8]}, 3 * 1024 * T, True),
        ({"model_type": "deepseek_v3", **MLA}, 12 * 1152 * T, False),
        ({"model_type": "deepseek_v2", **MLA}, 12 * 8 * 320 * 2 * T, False),
    ],
)
def test_each_kind_of_layer(extra, expected, approximate):
    shape = config_kv_shape(BASE | extra)
    assert (kv_bytes(shape, T), shape.approximate) == (expected, approximate)


def test_a_window_longer_than_the_context_is_not_charged():
    shape = config_kv_shape(BASE | {"layer_types": ["sliding_attention"] * 12, "sliding_window": 4096})
    assert kv_bytes(shape, 1000) == 12 * 1024 * 1000


@pytest.mark.parametrize("config", [{}, {"num_hidden_layers": 12}, BASE | {"num_hidden_layers": 10**9}])
def test_a_config_that_does_not_say_gives_no_figure(config):
    assert config_kv_shape(config) is None


def test_only_float32_mlx_weights_change_the_caches_type(tmp_path):
    def size(name, config=LLAMA, **tensors):
        return kv_bytes(find_model(str(write_model(tmp_path / name, config, **tensors)), ()).kv, 1)

    assert size("bf16") == size("4bit", LLAMA | {"quantization": {"bits": 4}}, dtype="U32") == 23040
    assert size("f32", dtype="F32", saved_by="mlx") == 2 * 23040


QWEN_GGUF = {
    "block_count": 65,
    "nextn_predict_layers": 1,
    "full_attention_interval": 4,
    "attention.head_count_kv": 4,
    "attention.key_length": 256,
    "attention.value_length": 256,
    "ssm.inner_size": 6144,
    "ssm.state_size": 128,
}
PER_LAYER = {
    "attention.sliding_window": 512,
    "attention.sliding_window_pattern": [True, False] * 15,
    "attention.key_length_swa": 32,
    "attention.value_length_swa": 32,
    "attention.shared_kv_layers": 10,
}
GGUF_MLA = {"attention.key_length_mla": 192, "attention.kv_lora_rank": 512, "rope.dimension_count": 64}


@pytest.mark.parametrize(
    ("architecture", "extra", "expected", "approximate"),
    [
        ("llama", {}, 30 * 768 * T, False),
        ("qwen35", QWEN_GGUF, 2 * GiB + 144 * MiB, False),
        ("gemma3", {"attention.sliding_window": 1024}, 768 * (5 * T + 25 * 1024), False),
        ("gemma4", PER_LAYER, 10 * 768 * T + 10 * 384 * 512, False),
        ("unheard-of", {"attention.sliding_window": 1024}, 30 * 768 * T, True),
        ("lfm2", {"attention.head_count_kv": [0, 0, 3] * 10}, 10 * 768 * T, True),
        ("deepseek2", GGUF_MLA, 30 * 1152 * T, False),
    ],
)
def test_each_kind_of_gguf_layer(architecture, extra, expected, approximate):
    shape = gguf_kv_shape(architecture, LLAMA_GGUF | extra)
    assert (kv_bytes(shape, T), shape.approximate) == (expected, approximate)
