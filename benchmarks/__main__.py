"""`python -m benchmarks [NAME ...]`: each figure beside its baseline from the same run."""

from __future__ import annotations

import argparse
import compileall
import importlib
import sys

from benchmarks.support import UnavailableError
from benchtest.machine.probes import describe
from tests.support.system import ROOT

DEFAULT = (
    "accuracy",
    "protocols",
    "rates",
    "peers",
    "overhead",
    "llama",
    "startup",
    "opening",
    "agents",
    "memory",
    "scaling",
    "orchestration",
)
ON_REQUEST = ("soak", "recording", "works", "settling", "effects", "tuning", "findings", "site")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(DEFAULT + ON_REQUEST))
    names = parser.parse_args().names or DEFAULT
    if unknown := set(names) - {*DEFAULT, *ON_REQUEST}:
        parser.error(f"there is no benchmark {unknown.pop()}")
    for package in ("benchtest", "hart"):  # as pip does, and has done for the peers
        compileall.compile_dir(ROOT / package, quiet=1)
    machine = describe()
    print(f"{machine.chip}, {machine.cores} cores, {machine.os}, Python {machine.python}")
    missed = False
    for name in names:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        try:
            for figure in module.measure():
                print(
                    f"  {'ok  ' if figure.met else 'MISS'}  {figure.what}: "
                    f"{figure.measured}  [{figure.target}]",
                    flush=True,
                )
                missed |= not figure.met
        except UnavailableError as reason:
            print(f"  not measured: {reason}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
