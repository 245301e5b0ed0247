"""One model under the names that publishers give its formats and quantisations."""

from __future__ import annotations

import re

_PACKAGING = re.compile(
    r"(?<![a-z0-9])"
    r"(gguf|mlx|latest|ud|dwq|awq|[it]?q\d\w*|\d+-?bits?|(b?f|fp|mxfp|nvfp|int)\d+|\d+-of-\d+)"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)


def base_name(model_id: str) -> str:
    """`Qwen3.5-9B` for `mlx-community/Qwen3.5-9B-4bit` and for `Qwen3.5-9B-Q4_K_M.gguf`."""
    name = model_id.rstrip("/").rpartition("/")[2]
    return re.sub(r"([-_.:@ ])[-_.:@ ]+", r"\1", _PACKAGING.sub("", name)).strip("-_.:@ ") or name


def name_key(model_id: str) -> str:
    """The same for Ollama's `qwen3.5:9b` too."""
    return re.sub(r"[-_:@ ]", "", base_name(model_id).lower())


def bits_of(quantisation: str | None) -> int | None:
    """4 for `Q4_K_M`, `4-bit` and `mxfp4`."""
    found = re.search(r"\d{1,2}", quantisation or "")
    return int(found[0]) if found else None
