"""The table of harnesses."""

from collections.abc import Mapping
from dataclasses import replace

from benchtest.config import Config, HarnessConfig
from benchtest.harnesses.agent import Agent
from benchtest.harnesses.agents.aider import AIDER
from benchtest.harnesses.agents.claude import CLAUDE
from benchtest.harnesses.agents.codex import CODEX
from benchtest.harnesses.agents.command import command_driver
from benchtest.harnesses.agents.hart import HART
from benchtest.harnesses.agents.opencode import OPENCODE
from benchtest.harnesses.agents.pi import PI
from benchtest.harnesses.agents.qwen import QWEN
from benchtest.harnesses.base import Harness
from benchtest.harnesses.driver import Driver
from benchtest.harnesses.raw import Raw, RawPlus

BUILT_IN: tuple[Raw | Driver, ...] = (Raw(), RawPlus(), PI, OPENCODE, AIDER, HART, CLAUDE, CODEX, QWEN)


def harnesses(config: Config) -> Mapping[str, Harness]:
    """The built-in ones, then config.json's own. A `cmd` under a built-in id replaces that harness."""
    built_in = {entry.id: entry for entry in BUILT_IN}
    table: dict[str, Harness] = {}
    for harness_id in (*built_in, *config.harnesses):
        own = config.harnesses.get(harness_id, HarnessConfig())
        entry = built_in.get(harness_id)
        if entry is None or own.cmd:
            entry = command_driver(harness_id, own)
        entry = replace(entry, name=own.name or entry.name)
        table[harness_id] = Agent(entry, own) if isinstance(entry, Driver) else entry
    return table
