"""Model files for tests: real headers, and sparse where the weights would be."""

import hashlib
import json
import struct

MiB, GiB = 2**20, 2**30

LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "num_hidden_layers": 30,
    "hidden_size": 576,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 131072,
}
QWEN_27B = {
    "model_type": "qwen3_5",
    "architectures": ["Qwen3_5ForConditionalGeneration"],
    "vision_config": {"depth": 27},
    "quantization": {"bits": 8, "group_size": 64},
    "text_config": {
        "model_type": "qwen3_5_text",
        "num_hidden_layers": 64,
        "full_attention_interval": 4,
        "hidden_size": 5120,
        "num_attention_heads": 24,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 48,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
        "max_position_embeddings": 262144,
        "mtp_num_hidden_layers": 1,
    },
}
QWEN_27B_DRAFT = {**QWEN_27B, "model_type": "qwen3_5_mtp", "block_size": 3}
LLAMA_GGUF = {
    "block_count": 30,
    "context_length": 131072,
    "embedding_length": 576,
    "attention.head_count": 9,
    "attention.head_count_kv": 3,
}


def write_sparse(path, head, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(head)
        file.truncate(size)
    return path


def write_safetensors(path, size=MiB, dtype="BF16", layers=1, saved_by="pt"):
    share = (size - 8192) // layers
    tensors = {
        f"model.layers.{i}.weight": {
            "dtype": dtype,
            "shape": [1],
            "data_offsets": [i * share, (i + 1) * share],
        }
        for i in range(layers)
    }
    header = json.dumps({"__metadata__": {"format": saved_by}, **tensors}).encode()
    return write_sparse(path, struct.pack("<Q", len(header)) + header, size)


def write_model(folder, config=LLAMA, size=MiB, shards=1, **tensors):
    """A folder as Hugging Face or MLX saves it. `size` is of each shard."""
    names = [f"model-{n:05}-of-{shards:05}.safetensors" for n in range(1, shards + 1)]
    for name in names if shards > 1 else ["model.safetensors"]:
        write_safetensors(folder / name, size, **tensors)
    if shards > 1:
        index = {"metadata": {"total_size": 1}, "weight_map": {f"t{i}": name for i, name in enumerate(names)}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text('{"chat_template": "{{ messages }}"}')
    return folder


def hub_snapshot(cache, repository, fill=write_model, commit="c0ffee", ref="main"):
    """`fill` writes the files; they are then moved to blobs/ and linked, as huggingface_hub does."""
    entry = cache / f"models--{repository.replace('/', '--')}"
    snapshot = entry / "snapshots" / commit
    for folder in (snapshot, entry / "blobs", entry / "refs"):
        folder.mkdir(parents=True, exist_ok=True)
    fill(snapshot)
    for file in [path for path in snapshot.rglob("*") if path.is_file()]:
        file.symlink_to(file.rename(entry / "blobs" / hashlib.sha1(bytes(file)).hexdigest()))
    if ref:
        (entry / "refs" / ref).write_text(commit)
    return snapshot


def gguf_string(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _gguf_value(value):
    if isinstance(value, list):
        items = [_gguf_value(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, gguf_string(value)
    kind, code = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}[type(value)]
    return kind, struct.pack(f"<{code}", value)


def gguf_header(metadata, tensors=()):
    """Each tensor is named, and is 32 float32 values."""
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(metadata))]
    for key, value in metadata.items():
        kind, data = _gguf_value(value)
        parts += [gguf_string(key), struct.pack("<I", kind), data]
    for index, name in enumerate(tensors):
        parts += [gguf_string(name), struct.pack("<IQIQ", 1, 32, 0, index * 128)]
    return b"".join(parts)


def write_gguf(
    path, architecture="llama", settings=LLAMA_GGUF, size=MiB, file_type=7, vocabulary=10, layers=2
):
    metadata = {
        "general.architecture": architecture,
        "tokenizer.ggml.tokens": [f"token{n}" for n in range(vocabulary)],
        "general.file_type": file_type,
        **{f"{architecture}.{key}": value for key, value in settings.items()},
    }
    return write_sparse(path, gguf_header(metadata, [f"blk.{n}.attn_q.weight" for n in range(layers)]), size)


def ollama_model(store, name, place="registry.ollama.ai/library", blob="a1"):
    """Gives the weights' blob."""
    manifest = store / "manifests" / place / name.replace(":", "/")
    manifest.parent.mkdir(parents=True, exist_ok=True)
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{blob}", "size": MiB}
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": [layer]}))
    return write_gguf(store / "blobs" / f"sha256-{blob}")
