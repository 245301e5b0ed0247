"""MTPLX, whose MTP head ships inside the model."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from benchtest.chat.target import Quirks
from benchtest.frameworks.adapter import Adapter, Command, SelfReport, Start
from benchtest.frameworks.adapters.drafting import DRAFT_TOKENS, SPECULATION, idle_draft_tokens
from benchtest.frameworks.adapters.mlx_options import KV_BITS, PREFILL_STEP
from benchtest.frameworks.inspection import Inspector, Loaded, Sighting, count, dig, text
from benchtest.frameworks.options import Option
from benchtest.frameworks.server import LaunchSpec
from benchtest.meter.server_timings import TimingKeys
from benchtest.models.model import Model, Sequences
from benchtest.models.stores import expand, from_variable, optional_text
from benchtest.option_values import OptionValue

_APP_FOLDER = "~/Library/Application Support/MTPLX"
_KV_BITS = {"off": "16", "q8": "8", "q4": "4"}
_OPTIONS = (
    replace(SPECULATION, arguments={"off": ("--no-mtp",)}),
    replace(DRAFT_TOKENS, values=(1, 2, 3), range=None, flags=("--depth",)),
    Option(
        "profile",
        "turbo adds kernels for verifying drafts. By default it depends on the model.",
        ("turbo", "sustained"),
        flags=("--profile",),
    ),
    replace(PREFILL_STEP, range=(128, 32768), default=None, flags=("--prefill-chunk-tokens",)),
    replace(
        KV_BITS, arguments={int(bits): ("--paged-kv-quantization", mode) for mode, bits in _KV_BITS.items()}
    ),
)


class Mtplx(Adapter):
    id = "mtplx"
    name = "MTPLX"
    port = 7002
    repository = "youssofal/MTPLX"
    program_name = "mtplx"
    places = ("~/.mtplx/bin/mtplx", "~/.local/bin/mtplx", f"{_APP_FOLDER}/runtime-venv/bin/mtplx")
    process_names = r"mtplx(\.[\w.]+)?"
    download_command = "mtplx pull ORG/NAME"
    install_command = "brew install youssofal/mtplx/mtplx"
    package = "mtplx"
    apple_only = True
    options = _OPTIONS
    own_variables = ("MTPLX_",)
    timing_keys = TimingKeys(
        "mtplx_stats",
        prefill="prompt_eval_time_s",
        decode="decode_elapsed_s",
        pp="prefill_tok_s",
        tgs="decode_tok_s",
        drafted="drafted_tokens",
        accepted="accepted_drafts",
    )

    def cannot_serve(self, model: Model) -> str | None:
        """A model with no MTP head runs too, without speculation, which its recipe then shows."""
        return None if model.mtplx_pack else super().cannot_serve(model)

    def cannot_set(self, options: Mapping[str, OptionValue], model: Model, draft: Model | None) -> str | None:
        return idle_draft_tokens(options, model.has_mtp_head or model.mtplx_pack)

    def environment(self, spec: LaunchSpec, port: int) -> dict[str, str]:
        return {
            "MTPLX_WARMUP_BACKGROUND": "0",  # or its warm-up would go on during the first cell
            "MTPLX_STREAM_PACER": "0",  # it would hold tokens back to make the stream look even
            "MTPLX_STREAM_STALL_DEADLINE_S": "0",
            "MTPLX_REQUEST_LOG_JSONL": "off",
            "MTPLX_FLIGHT_RECORDER": "off",
        }

    def store_roots(self) -> tuple[Path, ...]:
        settings = optional_text(expand("~/.mtplx/config.toml"))
        main = [*_strings(settings, "model_dir"), "~/.mtplx/models"][0]
        more = os.environ.get("MTPLX_MODEL_DIRS", "").split(os.pathsep) + _strings(settings, "model_dirs")
        return (from_variable("MTPLX_MODEL_DIR") or expand(main), *(expand(name) for name in more if name))

    def sequences_held(self, model: Model, asked: Sequences) -> Sequences:
        return Sequences()

    def command(self, start: Start) -> Command:
        spec, state = start.spec, start.spec.state_dir
        # No --model-id: it chooses a pack's profile and draft depth by its own id for the pack.
        argv = [str(start.program), "serve", "--model", str(start.model.path)]
        argv += [*start.address_flags, "--context-window", str(spec.ctx_tokens)]
        argv += ["--max-tokens", str(spec.max_tokens), "--ssd-session-cache", "off"]
        argv += ["--no-stats-footer", "--no-auth", "--yes"]
        # Files that do not exist, in place of the user's saved settings and tuning.
        env = {
            "MTPLX_CONFIG": str(state / "config.toml"),
            "MTPLX_TUNE_STATE": str(state / "tuning.json"),
            "MTPLX_APP_SETTINGS_PATH": str(state / "settings.json"),
        }
        notes = ["MTPLX's load time includes its whole warm-up, which as it ships goes on in the background."]
        if spec.parallel > 1:
            notes.append("MTPLX serves one request at a time, as it ships.")
        return Command(tuple(argv), "", tuple(notes), env)

    def self_report(self, log: str, inspector: Inspector, spec: LaunchSpec) -> SelfReport:
        health = inspector.health
        mode = text(health, "generation_mode")
        depth = count(health, "depth") if mode == "mtp" else None
        facts = {
            "profile": text(health, "profile", "name"),
            "speculation": "off" if mode == "ar" else mode,
            "draft_tokens": depth and str(depth),
            "verify_strategy": depth and text(health, "verify_strategy"),
            "kv_bits": _KV_BITS.get(text(health, "paged_kv_quantization") or ""),
            "scheduler": text(health, "scheduler", "mode"),
        }
        return SelfReport({key: value for key, value in facts.items() if value})

    def quirks(self, spec: LaunchSpec | None) -> Quirks:
        bypass = spec is not None and not spec.prompt_cache
        # Only its chat route is known to heed that key.
        return Quirks(may_speak=(), extra_body={"metadata": {"cache_mode": "bypass"}}) if bypass else Quirks()

    def look(self, inspector: Inspector) -> Sighting | None:
        if not (models := inspector.owned_by("mtplx")):
            return None
        mode = text(inspector.health, "generation_mode")  # "ar" when the model turned out to have no head
        loaded = Loaded(
            models[0]["id"],
            text(inspector.health, "model_path"),
            count(models[0], "context_length"),
            speculation=mode == "mtp" if mode else None,
        )
        warming = dig(inspector.health, "warmup", "background", "state") in ("pending", "running")
        return Sighting((loaded,), busy=warming)


def _strings(toml: str, key: str) -> list[str]:
    """Python 3.10 has no TOML reader, and only plain keys are needed."""
    value = re.search(rf"^\s*{key}\s*=\s*(\[[^\]]*\]|.*)", toml, re.MULTILINE)
    quoted = re.findall(r"""#.*|"([^"]+)"|'([^']+)'""", value[1]) if value else []
    return [double or single for double, single in quoted if double or single]
