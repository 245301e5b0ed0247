"""The size of one sequence's KV cache, from a config.json or from GGUF metadata.

The rules follow mlx-lm's model classes and llama.cpp's keys. docs/models.md has them as a table.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

from benchtest.models.contents import MAX_DIMENSION, MAX_LAYERS, count
from benchtest.models.model import KvLayers, KvShape

Settings = Mapping[str, Any]

VALUE_BYTES = 2  # whatever the weights' quantisation
STATE_BYTES = 4  # recurrent state is float32
_FULL, _SLIDING, _LINEAR, _NONE = "full", "sliding", "linear", "none"

# Families in which every nth layer is full and the rest slide, though the file need not say so.
_SLIDING_PERIODS = MappingProxyType({"gemma3": 6, "gemma3n": 5, "gpt_oss": 2, "gpt-oss": 2, "cohere2": 4})
# mlx-lm expands these families' latent attention into whole keys and values.
_EXPANDED_MLA = ("deepseek_v2", "minicpm3")
# Gemma 3's multimodal configs leave out what equals the class default (mlx-lm's models/gemma3*.py).
_GEMMA3_DEFAULTS = MappingProxyType({"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256})


def kv_bytes(shape: KvShape, ctx_tokens: int) -> int:
    growing = (
        group.bytes_per_token * min(ctx_tokens, group.window_tokens or ctx_tokens) for group in shape.layers
    )
    return shape.constant_bytes + sum(growing)


def config_kv_shape(config: Settings, value_bytes: int = VALUE_BYTES) -> KvShape | None:
    """`config` holds the language model's settings. None when they do not give the shape."""
    family = str(config.get("model_type")).removesuffix("_text")
    defaulted = family == "gemma3" and not _GEMMA3_DEFAULTS.keys() <= config.keys()
    config = {**_GEMMA3_DEFAULTS, **config} if defaulted else config
    layers = count(config, "num_hidden_layers", "n_layer", "num_layers", "n_layers")
    if not 0 < layers <= MAX_LAYERS or not _values_per_token(config, family, _FULL):
        return None
    kinds = _layer_kinds(config, family, layers)[: max(0, layers - count(config, "num_kv_shared_layers"))]
    window = count(config, "sliding_window") or None
    growing = (
        KvLayers(_values_per_token(config, family, kind) * value_bytes, window if kind == _SLIDING else None)
        for kind in kinds
        if kind in (_FULL, _SLIDING)
    )
    state = _linear_state_bytes(config, value_bytes)
    guessed = defaulted or (_LINEAR in kinds and not state) or (_SLIDING in kinds and not window)
    return KvShape(_grouped(growing), kinds.count(_LINEAR) * state, guessed)


def _layer_kinds(config: Settings, family: str, layers: int) -> list[str]:
    named = config.get("layer_types") or config.get("layers_block_type")
    if isinstance(named, list) and named:
        return [_kind_named(str(named[index % len(named)])) for index in range(layers)]
    if isinstance(pattern := config.get("hybrid_override_pattern"), str | list):  # Nemotron-H
        return [_FULL if mark == "*" else _LINEAR if mark == "M" else _NONE for mark in pattern[:layers]]
    if isinstance(full := config.get("full_attn_idxs"), list):  # LFM2
        return [_FULL if index in full else _LINEAR for index in range(layers)]
    hybrid = family.startswith(("qwen3_5", "qwen3_next"))
    if period := count(config, "full_attention_interval", "attn_layer_period") or (4 if hybrid else 0):
        return _every(period, _LINEAR, layers)
    # A sliding_window key alone proves nothing: Qwen2 has one and ignores it.
    if period := count(config, "sliding_window_pattern") or _SLIDING_PERIODS.get(family, 0):
        return _every(period, _SLIDING, layers)
    return [_FULL] * layers


def _kind_named(name: str) -> str:
    if "sliding" in name:
        return _SLIDING
    if any(word in name for word in ("linear", "mamba", "conv", "recurrent")):
        return _LINEAR
    return _NONE if name in ("mlp", "moe") else _FULL


def _every(period: int, otherwise: str, layers: int) -> list[str]:
    return [otherwise if (index + 1) % period else _FULL for index in range(layers)]


def _values_per_token(config: Settings, family: str, kind: str) -> int:
    heads = count(config, "num_attention_heads", "n_head", "n_heads")
    if rank := count(config, "kv_lora_rank"):
        rope = count(config, "qk_rope_head_dim")
        if family in _EXPANDED_MLA:
            return heads * (count(config, "qk_nope_head_dim") + rope + count(config, "v_head_dim"))
        return rank + rope
    kv_heads = count(config, "num_key_value_heads", "num_kv_heads") or heads
    head_size = count(config, "head_dim") or (heads and count(config, "hidden_size", "n_embd") // heads)
    if kind == _FULL:  # Gemma 4's full layers have a shape of their own
        head_size = count(config, "global_head_dim") or head_size
        if config.get("attention_k_eq_v"):
            kv_heads = count(config, "num_global_key_value_heads") or kv_heads
    return 2 * kv_heads * head_size


def _linear_state_bytes(config: Settings, value_bytes: int) -> int:
    key_size = count(config, "linear_key_head_dim")
    keys = count(config, "linear_num_key_heads") * key_size
    values = count(config, "linear_num_value_heads") * count(config, "linear_value_head_dim")
    convolution = max(0, count(config, "linear_conv_kernel_dim") - 1) * (2 * keys + values)
    return values * key_size * STATE_BYTES + convolution * value_bytes


def gguf_kv_shape(architecture: str, settings: Settings) -> KvShape | None:
    """`settings` has the metadata's keys without the architecture's prefix."""
    # block_count includes the MTP layers, which are not run.
    layers = count(settings, "block_count") - count(settings, "nextn_predict_layers")
    if not 0 < layers <= MAX_LAYERS:
        return None
    window, pattern = count(settings, "attention.sliding_window"), "attention.sliding_window_pattern"
    period = count(settings, pattern) or _SLIDING_PERIODS.get(architecture, 0)
    interval = count(settings, "full_attention_interval") or 1
    growing, recurrent = [], 0
    for index in range(layers - count(settings, "attention.shared_kv_layers")):
        slides = bool(window and ((index + 1) % period if period else _of_layer(settings, pattern, index)))
        values = 0 if (index + 1) % interval else _gguf_values_per_token(settings, index, slides)
        if values:
            growing.append(KvLayers(values * VALUE_BYTES, window if slides else None))
        else:
            recurrent += 1
    state = recurrent * _ssm_state_bytes(settings)
    guessed = bool((window and not period and pattern not in settings) or (recurrent and not state))
    return KvShape(_grouped(growing), state, guessed) if growing or state else None


def _gguf_values_per_token(settings: Settings, index: int, slides: bool) -> int:
    heads = _of_layer(settings, "attention.head_count", index)
    has_own = "attention.head_count_kv" in settings
    kv_heads = _of_layer(settings, "attention.head_count_kv", index) if has_own else heads
    if kv_heads and count(settings, "attention.key_length_mla"):
        return count(settings, "attention.kv_lora_rank") + count(settings, "rope.dimension_count")
    default, suffix = heads and count(settings, "embedding_length") // heads, "_swa" if slides else ""
    keys = ("attention.key_length", "attention.value_length")
    return kv_heads * sum(count(settings, key + suffix, key) or default for key in keys)


def _ssm_state_bytes(settings: Settings) -> int:
    inner, state = count(settings, "ssm.inner_size"), count(settings, "ssm.state_size")
    width = inner + 2 * count(settings, "ssm.group_count") * state
    return (inner * state + max(0, count(settings, "ssm.conv_kernel") - 1) * width) * STATE_BYTES


def _of_layer(settings: Settings, key: str, index: int) -> int:
    """A setting that is either one number or one for each layer."""
    value = settings.get(key)
    if isinstance(value, list):
        value = value[index] if index < len(value) else 0
    return int(value) if isinstance(value, int) and 0 < value < MAX_DIMENSION else 0


def _grouped(layers: Iterable[KvLayers]) -> tuple[KvLayers, ...]:
    totals: collections.Counter[int | None] = collections.Counter()
    for layer in layers:
        totals[layer.window_tokens] += layer.bytes_per_token
    return tuple(KvLayers(size, window) for window, size in totals.items())
