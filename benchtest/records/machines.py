"""Machines as readers tell them apart: by chip and RAM."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from urllib.parse import urlsplit

from benchtest.machine.facts import Machine
from benchtest.records.run import Run
from benchtest.text import listed


def ram_gib(machine: Machine) -> int | None:
    """Rounded, because Linux reports a little less after each kernel update."""
    return round(machine.ram_bytes / 2**30) if machine.ram_bytes else None


def machine_class(machine: Machine) -> str:
    ram = ram_gib(machine)
    return f"{machine.chip or 'Unknown chip'}, {'unknown RAM' if ram is None else f'{ram} GiB'}"


def processors(machine: Machine) -> str:
    """One chip's name is sold with several numbers of cores, and beside any card."""
    cores = f"{machine.cores} cores" if machine.cores else None
    return ", ".join(filter(None, (machine.chip or "Unknown chip", cores, machine.gpu)))


def machine_slug(machine: Machine) -> str:
    """Such as `apple-m4-max-64gb`."""
    chip = re.sub(r"\((r|tm)\)|\b(cpu|processor)\b|@.*", " ", (machine.chip or "").lower())
    words = "-".join(re.findall("[a-z0-9]+", chip))[:48].strip("-") or "unknown"
    ram = ram_gib(machine)
    return words if ram is None else f"{words}-{ram}gb"


def describe(machine: Machine) -> str:
    cores = f"{machine.cores} cores" if machine.cores else None
    return ", ".join(filter(None, (machine_class(machine), cores, machine.gpu, machine.os, machine.arch)))


def is_local(host: str) -> bool:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"


def remote_host(url: str) -> str | None:
    with contextlib.suppress(ValueError):
        host = urlsplit(url if "//" in url else f"//{url}").hostname
        return host if host and not is_local(host) else None
    return None


def served_elsewhere(run: Run) -> tuple[str, ...]:
    """A caution, when some of the run's speeds must not be credited to its machine."""
    names = {found.name or host: None for found in run.plan.endpoints if (host := remote_host(found.url))}
    if not names:
        return ()
    return (f"{listed(list(names), most=12)} ran on another machine: those speeds are not this one's.",)
