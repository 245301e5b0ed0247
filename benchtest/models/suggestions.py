"""Well-known downloads, from suggestions.json, as models whose fit can be judged."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

from benchtest.codec import decode
from benchtest.files import read_json
from benchtest.models.model import Format, KvShape, Model
from benchtest.models.names import name_key, without_store


@dataclass(frozen=True)
class Download:
    model: str
    """Its repository on Hugging Face."""
    file: str | None
    """Of a GGUF."""
    format: Format
    quantisation: str
    architecture: str
    size_bytes: int
    source: str
    """Where the size is stated."""
    max_ctx_tokens: int
    kv: KvShape
    kv_source: str
    purpose: str

    @property
    def command(self) -> str:
        return shlex.join(["hf", "download", self.model, *(["--include", self.file] if self.file else [])])

    def as_model(self) -> Model:
        return Model(
            format=self.format,
            size_bytes=self.size_bytes,
            architecture=self.architecture,
            quantisation=self.quantisation,
            max_ctx_tokens=self.max_ctx_tokens,
            kv=self.kv,
            id=self.model,
            path=Path(self.model, self.file or ""),
            store="huggingface",
        )

    def is_same_as(self, found: Model) -> bool:
        """Also under another publisher's or Ollama's name. A broken download is not."""
        is_alike = (found.format, name_key(found.id)) == (self.format, name_key(self.model))
        # A GGUF's header has no name for some quantisations, such as UD-Q3_K_XL.
        is_same = found.path.name == self.file if self.file else self.model == without_store(found.id)
        return not found.problem and (is_same or (is_alike and found.quantisation == self.quantisation))


def downloads() -> tuple[Download, ...]:
    """Largest first."""
    return decode(tuple[Download, ...], read_json(Path(__file__).with_name("suggestions.json")))
