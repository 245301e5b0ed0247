"""LiteRT-LM. It takes its settings from a file and writes caches beside a model, so it gets its own store."""

import json
import re
from pathlib import Path

from benchtest.chat.target import Json, Quirks
from benchtest.files import write_atomic
from benchtest.frameworks.adapter import Adapter, Command, SelfReport, Start
from benchtest.frameworks.adapters.drafting import SPECULATION, is_auto
from benchtest.frameworks.inspection import Inspector, Sighting
from benchtest.frameworks.options import Option
from benchtest.frameworks.server import LaunchSpec
from benchtest.models.litertlm import MTP_HEAD, STORED_NAME, has_graph
from benchtest.models.model import Model, Sequences
from benchtest.models.stores import expand, from_variable

# What it prints for each setting that it takes from its file, and for a backend that the model asks for.
_SETTING = re.compile(
    r"^Using (?:model's default )?(\w+)(?: from config for model '.*')?: (\w+)", re.MULTILINE
)


class LiteRtLm(Adapter):
    id = "litertlm"
    name = "LiteRT-LM"
    port = 7009
    repository = "google-ai-edge/LiteRT-LM"
    program_name = "litert-lm"
    places = ("~/.local/bin/litert-lm",)
    process_names = r"litert-lm|litert_lm_cli(\.main)?"
    install_command = "uv tool install litert-lm"
    download_command = "litert-lm import --from-huggingface-repo ORG/REPO FILE.litertlm NAME"
    package = "litert-lm"
    formats = ("litertlm",)
    has_cache = switches_cache = False
    own_variables = ("LITERT_LM_",)
    options = (
        Option("backend", "Where the model runs. Most files ask for the processor.", ("CPU", "GPU")),
        SPECULATION,
        Option("threads", "Threads of the cpu backend.", (2, 4, 8), range=(1, 256)),
    )

    def store_roots(self) -> tuple[Path, ...]:
        base = from_variable("LITERT_LM_DIR") or expand("~/.litert-lm")
        return base / "models", base / "cache/huggingface"

    def sequences_held(self, model: Model, asked: Sequences) -> Sequences:
        return Sequences()

    def command(self, start: Start) -> Command:
        spec, base = start.spec, start.spec.state_dir / "litert-lm"
        model_id = re.sub("--+", "-", start.model_name)  # it would list two hyphens as a slash
        link = base / "models" / model_id / STORED_NAME
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(start.model.path)
        settings: Json = {
            "max_num_tokens": spec.ctx_tokens,
            "backend": str(spec.options.get("backend", "")).lower() or None,
            "cpu_thread_count": spec.options.get("threads"),
            "speculative_decoding": is_auto(spec.options) and has_graph(link, MTP_HEAD),
        }
        chosen = {key: value for key, value in settings.items() if value is not None}
        write_atomic(base / "config.json", json.dumps({"default": chosen}))
        notes = ["LiteRT-LM has no prompt cache, and its load time includes compiling the model."]
        if spec.parallel > 1:
            notes.append("LiteRT-LM serves one request at a time.")
        argv = (str(start.program), "serve", *start.address_flags)
        return Command(argv, model_id, tuple(notes), {"LITERT_LM_DIR": str(base)})

    def quirks(self, spec: LaunchSpec | None) -> Quirks:
        return Quirks(
            may_speak=(),
            max_tokens_key="max_completion_tokens",  # it takes no notice of the other
            thinking_on={"reasoning_effort": "medium"},
            thinking_off={"reasoning_effort": "none"},
            always_says_stop=True,
        )

    def self_report(self, log: str, inspector: Inspector, spec: LaunchSpec) -> SelfReport:
        if "Initializing engine" not in log:
            return SelfReport()
        said = dict(_SETTING.findall(log))
        facts = {
            "backend": said.get("backend", "cpu").upper(),  # it names every backend but that one
            "threads": said.get("cpu_thread_count"),
            "speculation": {"True": "mtp", "False": "off"}.get(said.get("speculative_decoding", "")),
        }
        speculation = facts["speculation"] == "mtp" if facts["speculation"] else None
        return SelfReport({key: value for key, value in facts.items() if value}, speculation=speculation)

    def look(self, inspector: Inspector) -> Sighting | None:
        """It lists its whole store and never says what it holds, so a running one is not reused."""
        return Sighting() if inspector.owned_by("litert-lm") else None
