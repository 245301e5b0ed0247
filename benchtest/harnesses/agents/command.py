"""Any other agent, from `harnesses.<id>` in config.json. What it prints is narrated as it is."""

import functools
import json
from dataclasses import replace
from pathlib import Path

from benchtest.config import HarnessConfig, fill, in_home
from benchtest.errors import InputError
from benchtest.harnesses.driver import AgentSpec, Driver, Launch
from benchtest.harnesses.narration import Narrator

MAX_WORD_BYTES = 128_000  # Linux takes 128 KiB in one argument or variable
# A double-quoted text has the same escapes in all of these.
_QUOTING = (".json", ".jsonc", ".toml", ".yaml", ".yml")


def command_driver(harness_id: str, own: HarnessConfig) -> Driver:
    return Driver(
        id=harness_id,
        name=harness_id,
        description="An agent from config.json.",
        command=own.cmd[0] if own.cmd else "",
        install=f"set harnesses.{harness_id}.cmd in config.json to an installed program and its arguments",
        launch=functools.partial(_launch, own),
        read=_read,
    )


def with_own_settings(launch: Launch, own: HarnessConfig, spec: AgentSpec) -> Launch:
    """Adds the user's `env` and `files`, which a built-in agent takes too. Their PATH is in the program's."""
    env = {name: _word(text, spec) for name, text in own.env.items() if name != "PATH"}
    files = {f"{spec.home.name}/{in_home(path)}": _file(path, text, spec) for path, text in own.files.items()}
    return replace(launch, env={**launch.env, **env}, settings={**launch.settings, **files})


def _launch(own: HarnessConfig, spec: AgentSpec) -> Launch:
    # Here, since the agent's own home is another.
    words = (str(Path.home() / word[2:]) if word.startswith("~/") else word for word in (own.cmd or ())[1:])
    return Launch(tuple(_word(word, spec) for word in words), prompt_on_stdin=own.stdin == "prompt")


def _values(spec: AgentSpec) -> dict[str, object]:
    return {
        "base_url": spec.base_url,
        "origin": spec.origin,
        "model": spec.model,
        "prompt": spec.prompt,
        "prompt_file": spec.prompt_file,
        "ctx": spec.ctx_tokens,
        "max_tokens": spec.max_tokens,
        "home": spec.home,
    }


def _word(template: str, spec: AgentSpec) -> str:
    (word,) = fill((template,), **_values(spec))
    if "{prompt}" in template and ("\0" in word or len(word.encode(errors="replace")) > MAX_WORD_BYTES):
        raise InputError(
            f"An argument or variable cannot hold a prompt of over {MAX_WORD_BYTES:,} bytes, or a NUL. "
            'In place of {prompt}, use {prompt_file} or "stdin": "prompt".'
        )
    return word


def _file(path: str, template: str, spec: AgentSpec) -> str:
    values = _values(spec)
    if path.lower().endswith(_QUOTING):
        values = {name: json.dumps(str(value), ensure_ascii=False)[1:-1] for name, value in values.items()}
    return fill((template,), **values)[0]


def _read(lines: bytes, narrator: Narrator) -> None:
    text = lines.decode(errors="replace")
    narrator.printed(text)
    narrator.say("chat", text)
