"""Machines as readers tell them apart: by chip and RAM."""

from __future__ import annotations

import re

from benchtest.machine.facts import Machine


def ram_gib(machine: Machine) -> int | None:
    """Rounded, because Linux reports a little less after each kernel update."""
    return round(machine.ram_bytes / 2**30) if machine.ram_bytes else None


def machine_class(machine: Machine) -> str:
    ram = ram_gib(machine)
    return f"{machine.chip or 'Unknown chip'}, {'unknown RAM' if ram is None else f'{ram} GiB'}"


def machine_slug(machine: Machine) -> str:
    """Such as `apple-m4-max-64gb`."""
    chip = re.sub(r"\((r|tm)\)|\b(cpu|processor)\b|@.*", " ", (machine.chip or "").lower())
    words = "-".join(re.findall("[a-z0-9]+", chip))[:48].strip("-") or "unknown"
    ram = ram_gib(machine)
    return words if ram is None else f"{words}-{ram}gb"


def describe(machine: Machine) -> str:
    cores = f"{machine.cores} cores" if machine.cores else None
    return ", ".join(filter(None, (machine_class(machine), cores, machine.os, machine.arch)))
