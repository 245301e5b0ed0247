"""Which files of a project are its tests, and which decide how those run. A delivery changes neither."""

from __future__ import annotations

import fnmatch
import re
import sys
from dataclasses import dataclass
from functools import cached_property

# Case is ignored, as it is on a Mac's disk, except where it parts `MazeTest.java` from `Contest.java`.
_TEST = re.compile(
    r"""(?x)(?i:(^|/)(tests?|specs?|testdata|__tests__|__snapshots__|__mocks__)/ | ^t/
    | (^|/)(test[_-][^/]*|(run_?)?tests?\.\w+|[^/]*[._-](tests?|spec)(-d)?\.\w+)$)
    | Tests?\.(java|kt|scala|cs|swift|php)$"""
)
_RUNNER = re.compile(
    r"""(?xi)(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml
    | \.coveragerc | (site|user)customize(\.py|/.*) | [^/]*\.(pth|pyc) | [^/]*\.(dist|egg)-info/.*
    | package\.json | \.npmrc | node_modules(/.*)? | (jest|vitest|vite|babel|ava|karma)\.(config|setup)\.\w+
    | \.(mocharc|babelrc|nycrc|taprc|c8rc)[^/]* | cargo\.toml | build\.rs | \.cargo/.* | rust-toolchain[^/]*
    | go\.(mod|work) | pom\.xml | \.mvn/.* | [^/]*\.gradle(\.kts)? | gradlew | (gnu)?makefile
    | cmakelists\.txt | rakefile | \.rspec | phpunit\.xml[^/]*)$"""
)
# A new module of such a name would be imported in place of the real one.
_PYTHON_MODULE = re.compile(r"(src/|lib/)?(\w+)(?:\.py|/__(?:init|main)__\.py)")
_PYTHON_RUNNERS = ("pytest", "_pytest", "pluggy", "iniconfig", "nose2", "coverage", "tox", "unittest")
_SCRIPT = re.compile(r"(?:(?:^|[;&|(]\s*)(?=\S*/)|\b(?:sh|bash|python[\d.]*|node|ruby|perl) +)([\w./-]+)")


def is_test_name(name: str) -> bool:
    return bool(_TEST.search(name))


@dataclass(frozen=True)
class Roles:
    command: str
    patterns: tuple[str, ...] = ()
    """More tests, by their paths or shell patterns."""
    borrowed: tuple[str, ...] = ()

    @cached_property
    def _scripts(self) -> set[str]:
        return {script.removeprefix("./") for script in _SCRIPT.findall(self.command)}

    def is_test(self, name: str) -> bool:
        is_named = name in self._scripts or any(fnmatch.fnmatchcase(name, p) for p in self.patterns)
        return is_named or is_test_name(name)

    def is_runner(self, name: str, is_new: bool) -> bool:
        module = _PYTHON_MODULE.fullmatch(name) if is_new else None
        is_shadow = module and (
            module[2] in _PYTHON_RUNNERS or (module[2] in sys.stdlib_module_names and not module[1])
        )
        is_borrowed = any(f"{name}/".startswith(f"{path}/") for path in self.borrowed)
        return bool(is_shadow or is_borrowed or _RUNNER.search(name))

    def is_protected(self, name: str, is_new: bool) -> bool:
        return self.is_test(name) or self.is_runner(name, is_new)
