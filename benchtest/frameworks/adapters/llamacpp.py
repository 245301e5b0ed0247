"""llama.cpp's llama-server."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from benchtest.cancel import Cancel
from benchtest.chat.target import Quirks
from benchtest.frameworks import programs
from benchtest.frameworks.adapter import HOST, LONGEST_CELL_S, Adapter, Command, SelfReport, Start
from benchtest.frameworks.adapters import ggml, llamacpp_speculation
from benchtest.frameworks.inspection import Inspector, Loaded, Sighting, count, dig, objects, text
from benchtest.frameworks.options import Option
from benchtest.frameworks.server import LaunchSpec, SetupError
from benchtest.meter.server_timings import TimingKeys
from benchtest.models.gguf_header import GgufError, read_header
from benchtest.models.model import Model, Sequences
from benchtest.option_values import OptionValue
from benchtest.records.run import Handicap

_SLOW_BUILD_FIX = "Install a release from llama.cpp's makers, or build it here with `cmake -DGGML_NATIVE=ON`."
_GIVING_UP_S = 10
# At this level it describes its build and its KV cache. The variable has had both names.
_TRACE_LOG = (("LLAMA_ARG_LOG_VERBOSITY", "4"), ("LLAMA_LOG_VERBOSITY", "4"))
_OPTIONS = (
    Option(
        "speculation",
        "auto uses the draft model, or else the model's own MTP head. ngram drafts from the text so far.",
        ("auto", "off", "mtp", "ngram"),
        default="auto",
        arguments={"mtp": ("--spec-type", "draft-mtp"), "ngram": ("--spec-type", "ngram-mod")},
        without_draft=("off", "mtp", "ngram"),
    ),
    Option(
        "draft_tokens",
        "The most tokens that a draft model or MTP head offers at once.",
        (1, 2, 3, 4),
        range=(1, 64),
        flags=("--spec-draft-n-max",),
    ),
    Option(
        "prefill_step",
        "Prompt tokens read in one step. More is faster on a GPU, and takes more memory.",
        (512, 1024, 2048),
        range=(32, 2048),
        default=512,
        flags=("--ubatch-size",),
    ),
    Option("flash_attention", "By default on wherever it works.", (True, False), flags=("--flash-attn",)),
    Option(
        "threads",
        "Processor threads. They matter little on a GPU.",
        (2, 4, 8),
        range=(1, 512),
        flags=("--threads",),
    ),
    Option(
        "kv_type",
        "The type of the KV cache's keys and values.",
        ("f16", "q8_0", "q4_0"),
        default="f16",
        lossy=("q8_0", "q4_0"),
        flags=("--cache-type-k", "--cache-type-v"),
        kv_scale={"q8_0": 34 / 64, "q4_0": 18 / 64},
    ),
    Option(
        "slots",
        "Requests held at once, which share the context. By default as many as the task sends.",
        (1, 4),
        range=(1, 64),
        is_slots=True,
    ),
)


class LlamaCpp(Adapter):
    id = "llamacpp"
    name = "llama.cpp"
    port = 7007
    repository = "ggml-org/llama.cpp"
    program_name = "llama-server"
    process_names = r"llama-server|llama_cpp\.server"
    install_command = "brew install llama.cpp"
    formats = ("gguf",)
    takes_draft = True
    options = _OPTIONS
    own_variables = ("LLAMA_",)
    # MLX-VLM and MLX-Serve send the same.
    timing_keys = TimingKeys(
        "timings",
        0.001,
        prefill="prompt_ms",
        decode="predicted_ms",
        pp="prompt_per_second",
        tgs="predicted_per_second",
        drafted="draft_n",
        accepted="draft_n_accepted",
    )

    def sequences_held(self, model: Model, asked: Sequences) -> Sequences:
        return Sequences(asked.count, share_context=True)

    def cannot_set(self, options: Mapping[str, OptionValue], model: Model, draft: Model | None) -> str | None:
        if options.get("kv_type", "f16") != "f16" and options.get("flash_attention") is False:
            return "a quantised KV cache needs flash attention. Use kv_type=f16, or flash_attention=on."
        if options.get("speculation") == "mtp" and not model.has_mtp_head:
            return (
                f"{model.id} has no MTP head of its own. Use speculation=auto with a draft model, or ngram."
            )
        if "draft_tokens" in options and not (draft or model.has_mtp_head):
            return "draft_tokens does nothing without a draft model or an MTP head. Leave it out."
        return None

    def command(self, start: Start) -> Command:
        spec, notes = start.spec, []
        slots = int(spec.options.get("slots", spec.parallel))
        help_text = programs.output((str(start.program), "--help"), start.cancel)
        argv = [str(start.program), "--model", str(start.model.path), *start.address_flags]
        argv += ["--ctx-size", str(spec.ctx_tokens), "--parallel", str(slots), "--jinja"]
        argv += ["--no-context-shift", "--timeout", str(LONGEST_CELL_S)]
        # As variables, which a build that lacks the setting ignores, where a flag would be fatal.
        env = {"LLAMA_OFFLINE": "1"}
        # In builds from before MTP, this level logs every token, which would cost speed.
        if "4: trace" in help_text or "draft-mtp" in help_text:
            env.update(_TRACE_LOG)
        if slots > 1:
            argv.append("--kv-unified")  # or each slot would get only its share of the context
        if not spec.prompt_cache:
            env["LLAMA_ARG_CACHE_RAM"] = "0"
        if spec.draft:
            argv += ["--model-draft", str(spec.draft.path)]
        if spec.options.get("speculation", "auto") == "auto":
            if kind := llamacpp_speculation.default_type(spec, start.model, help_text):
                env["LLAMA_ARG_SPEC_TYPE"] = kind
            elif start.model.has_mtp_head and not spec.draft:
                notes.append(
                    "The model's MTP head is off, as this build is not known to run it. Upgrade llama.cpp, "
                    f"or try --option {spec.framework_id}.speculation=mtp."
                )
        return Command(tuple(argv), start.model.path.name, tuple(notes), env)

    def quirks(self, spec: LaunchSpec | None) -> Quirks:
        is_uncached = spec is not None and not spec.prompt_cache
        return Quirks(
            # Its Messages route drops the key that turns the cache off.
            may_speak=("responses",) if is_uncached else ("messages", "responses"),
            extra_body={"cache_prompt": False} if is_uncached else {},
            stream_body={"timings_per_token": True},
            thinking_level_key="chat_template_kwargs.reasoning_effort",
            continue_body={},
            force_length_body={"ignore_eos": True},
        )

    def look(self, inspector: Inspector) -> Sighting | None:
        if inspector.server_header != "llama.cpp":
            return None
        props = inspector.get("/props")
        if not inspector.models or dig(props, "role") == "router":
            loading = inspector.listing is not None and inspector.listing.status == 503
            return Sighting(version=text(props, "build_info"), busy=loading)
        slots = [slot.get("speculative") for slot in objects(inspector.get("/slots"))]
        loaded = Loaded(
            inspector.models[0]["id"],
            text(props, "model_path"),
            count(props, "default_generation_settings", "n_ctx")
            or count(inspector.models[0], "meta", "n_ctx"),
            speculation=any(slots) if slots and None not in slots else None,
        )
        return Sighting((loaded,), text(props, "build_info"))

    def self_report(self, log: str, inspector: Inspector, spec: LaunchSpec) -> SelfReport:
        report = ggml.self_report(log, _SLOW_BUILD_FIX)
        slots = count(inspector.get("/props"), "total_slots")
        drafting = {slot.get("speculative") for slot in objects(inspector.get("/slots"))}
        kinds = re.findall(r"adding speculative implementation '(?:draft-)?(\w+)", log)
        facts = {
            **_context_facts(log),
            "slots": slots and str(slots),
            "speculation": "off"
            if drafting == {False}
            else "+".join(dict.fromkeys(kinds)).replace("simple", "draft"),
        }
        return replace(report, facts=report.facts | {key: value for key, value in facts.items() if value})

    def slow_build(self, program: Path, cancel: Cancel) -> tuple[Handicap, ...]:
        """It describes its build only as it starts, so it is started on an empty file, and gives up."""
        unset = [word for name in os.environ if name.startswith(self.own_variables) for word in ("-u", name)]
        env = ("env", *unset, *map("=".join, _TRACE_LOG))
        argv = (*env, str(program), "--host", HOST, "--port", "0", "--model", os.devnull)
        return ggml.self_report(programs.output(argv, cancel, _GIVING_UP_S), _SLOW_BUILD_FIX).handicaps

    def check_template(self, inspector: Inspector, model: Model | None) -> None:
        """For a file that has none it takes ChatML, whatever the model was trained on, and logs nothing."""
        is_chatml = "<|im_start|>" in (text(inspector.get("/props"), "chat_template") or "")
        if is_chatml and model and _lacks_template(model.path):
            raise SetupError(
                f"{model.path.name} has no chat template, so the server would guess one. Choose an instruct "
                "model, or set LLAMA_ARG_CHAT_TEMPLATE_FILE to a Jinja file in frameworks.llamacpp.env of "
                "config.json."
            )

    def ask_version(self, program: Path, cancel: Cancel) -> str | None:
        """In the form that the running server gives."""
        said = programs.output((str(program), "--version"), cancel)
        match = re.search(r"version: (\d+) \((\w+)\)", said)
        return f"b{match[1]}-{match[2]}" if match else programs.version_in(said.replace("version: ", ""))


def _context_facts(log: str) -> dict[str, str | None]:
    """Of the model's own context: trial ones for fitting come before it, and a draft's after."""
    own = re.split("loading draft model|creating MTP draft context", log)[0]
    types = re.findall(r"llama_kv_cache.* K \((\w+)\):.* V \((\w+)\):", own)
    flash = re.findall(
        r"(?:flash_attn += |Flash Attention (?:(?:was auto|not supported), set to )?)(enabled|disabled)", own
    )
    steps = re.findall(r"\bn_ubatch += (\d+)", own)
    return {
        "kv_type": "/".join(dict.fromkeys(types[-1])) if types else None,
        "flash_attention": ("on" if flash[-1] == "enabled" else "off") if flash else None,
        "prefill_step": steps[-1] if steps else None,
    }


def _lacks_template(path: Path) -> bool:
    try:
        return not any(key.startswith("tokenizer.chat_template") for key in read_header(path).metadata)
    except (GgufError, OSError):  # a start_cmd may serve something else
        return False
