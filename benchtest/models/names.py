"""One model under the names that publishers give its formats and quantisations."""

from __future__ import annotations

import re

_PACKAGING = re.compile(
    r"(?<![a-z0-9])"
    r"(gguf|litertlm|mlx|latest|ud|dwq|awq|[it]?q\d\w*|\d+-?bits?|(b?f|fp|mxfp|nvfp|int)\d+|\d+-of-\d+)"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
# What a converter calls its output, whatever the model.
_NO_NAMES = ("", "model", "ggml-model", "unsloth")


def base_name(model_id: str) -> str:
    """`Qwen3.5-9B` for `mlx-community/Qwen3.5-9B-4bit` and for `Qwen3.5-9B-Q4_K_M.gguf`."""
    parts = without_store(model_id).rstrip("/").split("/")
    names = (
        re.sub(r"([-_.:@ ])[-_.:@ ]+", r"\1", _PACKAGING.sub("", p)).strip("-_.:@ ") for p in parts[::-1]
    )
    name = next((name for name in names if name.lower() not in _NO_NAMES), parts[-1])
    # This publisher puts the maker's name first, as in `Qwen_Qwen3.5-9B`.
    return re.sub(r"^[\w-]+?_(?=[A-Za-z])", "", name) if parts[0] == "bartowski" else name


def without_store(model_id: str) -> str:
    return re.sub(r"@\w+(@\w+)?$", "", model_id)


def name_key(model_id: str) -> str:
    """The same for Ollama's `qwen3.5:9b` too."""
    return re.sub(r"[-_:@ ]", "", base_name(model_id).lower())


def bits_of(quantisation: str | None) -> int | None:
    """4 for `Q4_K_M`, `4-bit` and `mxfp4`."""
    found = re.search(r"\d{1,2}", quantisation or "")
    return int(found[0]) if found else None
