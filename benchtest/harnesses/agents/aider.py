"""aider. It calls no tools: the model replies with whole files, and each edit counts as one tool call."""

import re

from benchtest.frameworks.programs import package_version
from benchtest.harnesses.driver import MODEL_ALIAS, AgentSpec, Driver, Launch
from benchtest.harnesses.narration import Narrator
from benchtest.harnesses.programs import Program, reported_version

_MODEL = f"openai/{MODEL_ALIAS}"
_FLAGS = """
    --no-git --yes-always --no-pretty --no-fancy-input --no-auto-lint --no-check-update
    --no-show-release-notes --no-analytics --no-show-model-warnings --no-detect-urls --disable-playwright
    --no-suggest-shell-commands
"""
_TOKENS = re.compile(r"Tokens: (\S+) sent,.*?(\S+) received\.")
_EDIT_FAILED = re.compile(r"The LLM did not conform to the edit format|Unable to (?:create|write)")
_FURNITURE = re.compile(
    r"Detected dumb terminal|Aider v\d|Model: openai/|Git repo: |Repo-map: |Added .* to the chat\.|-{12,14}$"
)


def launch(spec: AgentSpec) -> Launch:
    options = {
        "--model": _MODEL,
        "--message-file": spec.prompt_file,
        "--timeout": round(spec.request_timeout_s),
        "--model-settings-file": spec.state_dir / "model-settings.yml",
        "--model-metadata-file": spec.state_dir / "model-metadata.json",
        "--config": spec.state_dir / "aider.yml",
        "--env-file": "/dev/null",
        "--chat-history-file": spec.state_dir / "chat.md",
        "--input-history-file": spec.state_dir / "input.txt",
    }
    model = {"name": _MODEL, "edit_format": "whole", "use_repo_map": False}
    metadata = {
        "max_input_tokens": spec.ctx_tokens,
        **dict.fromkeys(("max_output_tokens", "max_tokens"), spec.max_tokens),
        **dict.fromkeys(("input_cost_per_token", "output_cost_per_token"), 0),
        "litellm_provider": "openai",
        "mode": "chat",
    }
    return Launch(
        # It has no tool to read with, so it sees only the files that it is given.
        (*(f"{k}={v}" for k, v in options.items()), *_FLAGS.split(), *(f"./{f}" for f in spec.text_inputs)),
        env={
            "OPENAI_API_BASE": spec.base_url,
            "OPENAI_API_KEY": "none",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "PYTHONUNBUFFERED": "1",
            "PYTHONPATH": "",  # a repository task's packages must not stand in for aider's own
            "BROWSER": "true",  # --yes-always opens a help page when a reply hits the output cap
            "COLUMNS": "2000",
        },
        settings={
            "aider.yml": {},
            "model-settings.yml": [{**model, "extra_params": {"max_tokens": spec.max_tokens}}],
            "model-metadata.json": {_MODEL: metadata},
        },
    )


def _read(lines: bytes, narrator: Narrator) -> None:
    text = lines.decode(errors="replace")
    narrator.printed(text)
    for line in text.splitlines():
        if line in ("► **THINKING**", "► **ANSWER**"):
            narrator.stream("thinking" if "THINKING" in line else "chat", "")
        elif tokens := _TOKENS.match(line):
            narrator.step(f"about {tokens[1]} tokens in, {tokens[2]} out, by aider's estimate")
            narrator.stream("chat", "")
        elif line.startswith("Applied edit to "):
            narrator.tool("edit", line.removeprefix("Applied edit to "))
        elif _EDIT_FAILED.match(line):
            narrator.tool("edit", "")
            narrator.tool_failed("edit", line)
        elif line.startswith("litellm."):
            narrator.failed(line)
        elif line.endswith(" has hit a token limit!"):
            narrator.step("aider gives up", truncated=True)
        elif line.startswith("Retrying in "):
            narrator.say("info", line)
        elif not _FURNITURE.match(line):
            narrator.stream(narrator.voice, line + "\n")


def _version(program: Program) -> str | None:
    """From its environment's records where it has one: starting aider takes seconds."""
    return package_version(program.path, "aider-chat") or reported_version(program)


AIDER = Driver(
    id="aider",
    name="aider",
    description="A pair programmer that needs no tool calls: the model replies with whole files.",
    command="aider",
    install="python3 -m pip install aider-install && aider-install",
    launch=launch,
    read=_read,
    version=_version,
)
