"""docs/cli.md is made from the commands themselves. `python -m tests.cli.test_reference` renews it."""

import argparse

from benchtest.cli.main import COMMANDS, build_parser
from tests.support.system import ROOT

PAGE = ROOT / "docs/cli.md"
MARK = "<!-- The rest is generated: python -m tests.cli.test_reference -->\n"


def spelling(action):
    names = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    value = "" if action.nargs == 0 else " ".join(names) if isinstance(names, tuple) else names
    return " ".join(filter(None, (*action.option_strings[-1:], value)))


def described(action):
    meaning = f": {action.help % vars(action)}" if action.help else ""
    return f"- `{spelling(action)}`{meaning}"


def reference():
    lines = []
    for name, summary in COMMANDS:
        (commands,) = (a for a in build_parser(name)._actions if isinstance(a, argparse._SubParsersAction))
        actions = [a for a in commands.choices[name]._actions if a.dest not in ("help", "json")]
        lines += ["", f"## {name}", "", f"{summary[0].upper()}{summary[1:]}."]
        if actions:
            lines += ["", *map(described, actions)]
    return "\n".join([*lines, ""])


def test_the_reference_is_current():
    assert PAGE.read_text().partition(MARK)[2] == reference()


def test_help_lists_every_command(cli):
    done = cli("--help")
    assert done.returncode == 0
    assert all(name in done.stdout for name, _ in COMMANDS)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + reference())
