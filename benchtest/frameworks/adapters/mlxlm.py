"""mlx-lm's server."""

import re
from dataclasses import replace
from pathlib import Path

from benchtest.cancel import Cancel
from benchtest.chat.target import Quirks
from benchtest.frameworks import programs
from benchtest.frameworks.adapter import Adapter, Command, Start
from benchtest.frameworks.adapters.mlx_options import KV_BITS, PREFILL_STEP
from benchtest.frameworks.end_tokens import never_end
from benchtest.frameworks.inspection import Inspector, Loaded, Sighting
from benchtest.frameworks.options import Option
from benchtest.frameworks.server import LaunchSpec, SetupError
from benchtest.home import Home
from benchtest.models.contents import optional_json
from benchtest.models.model import Model

# Any other id but the exact --model string makes it drop its model and its prompt cache.
DEFAULT_MODEL = "default_model"
# The architectures for which it brings a chat template of its own, as of 0.32.
_OWN_TEMPLATES = ("muse_spark",)


class MlxLm(Adapter):
    id = "mlxlm"
    name = "mlx-lm"
    port = 7006
    repository = "ml-explore/mlx-lm"
    program_name = "mlx_lm.server"
    process_names = r"mlx_lm(\.server)?"
    install_command = "benchtest starter"
    package = "mlx-lm"
    takes_draft = True
    options = (
        Option(
            "draft_tokens",
            "Tokens that the draft model offers at once.",
            (2, 3, 4, 5),
            range=(1, 64),
            default=3,
            flags=("--num-draft-tokens",),
            needs_draft=True,
        ),
        PREFILL_STEP,
        replace(KV_BITS, help=f"{KV_BITS.help} Below 16 it serves one request at a time."),
    )
    unloads_on_unknown_id = True
    own_variables = ("MLXLM_",)

    def find(self, home: Home) -> Path | None:
        starters = home.starter / "venv/bin" / self.program_name
        return next(iter(programs.candidates(self.program_name, [starters])), None)

    def ask_version(self, program: Path, cancel: Cancel) -> str | None:
        return programs.version_in(programs.output((str(program.with_name("mlx_lm")), "--version"), cancel))

    def cannot_draft(self, draft: Model) -> str | None:
        if draft.role == "draft":
            return "mlx-lm drafts only with a whole small model, not with an MTP head or an assistant."
        return self.cannot_serve(draft)

    def command(self, start: Start) -> Command:
        spec = start.spec
        argv = [str(start.program), "--model", str(start.model.path), *start.address_flags]
        argv += ["--max-tokens", str(spec.max_tokens)]
        if not spec.prompt_cache:
            argv += ["--prompt-cache-size", "0"]
        if spec.draft:
            argv += ["--draft-model", str(spec.draft.path)]
        # Its list of models fails without a hub cache, and scans all of one that exists.
        (hub := spec.state_dir / "hub").mkdir(exist_ok=True)
        notes = ("mlx-lm enforces no context limit: it reads a longer prompt whole.",)
        return Command(tuple(argv), DEFAULT_MODEL, notes, {"HF_HUB_CACHE": str(hub)})

    def quirks(self, spec: LaunchSpec | None) -> Quirks:
        return Quirks(
            may_speak=(),
            unsupported=("seed",) if spec and spec.parallel > 1 else (),  # a seed turns batching off
            thinking_level_key="chat_template_kwargs.reasoning_effort",
            force_length_body=never_end(spec),
        )

    def check_template(self, inspector: Inspector, model: Model | None) -> None:
        if model is None or model.architecture in _OWN_TEMPLATES or any(model.path.glob("chat_template*")):
            return
        settings = optional_json(model.path / "tokenizer_config.json")
        if settings and not (settings.get("chat_template") or settings.get("chat_template_type")):
            raise SetupError(
                f"{model.id} has no chat template, so the server would make one up. Choose an instruct "
                "model, or put a chat_template.jinja in its folder."
            )

    def look(self, inspector: Inspector) -> Sighting | None:
        """Over HTTP it shows neither its name nor what it has loaded, so its command line must tell."""
        if not (inspector.server_header.startswith("BaseHTTP/") and self.is_run_by(inspector.command_line)):
            return None
        line = " ".join(inspector.command_line)
        scripts = [
            Path(word) for word in inspector.command_line[:2] if word.endswith(f"/{self.program_name}")
        ]
        version = programs.package_version(scripts[0], self.name) if scripts else None
        if not (model := re.search(r" --model[ =](.+?)(?= --|$)", line)):
            return Sighting(version=version)
        # It lists a local model last, by its full path.
        paths = [entry["id"] for entry in inspector.models[-1:] if entry["id"].startswith("/")]
        loaded = Loaded(DEFAULT_MODEL, paths[0] if paths else model[1], speculation=" --draft-model" in line)
        return Sighting((loaded,), version)
