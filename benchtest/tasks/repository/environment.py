"""Lending a project's own environment to a copy of it, read-only, without any way back to its code."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchtest.errors import InputError
from benchtest.machine.sandbox.policy import real
from benchtest.machine.sandbox.shims import TOOLS, which, without_shims
from benchtest.tasks.base import Environment
from benchtest.tasks.repository.project import Project
from benchtest.text import listed

NODE_MODULES = "node_modules"
_TOOLCHAINS = {"Cargo.toml": "cargo", "go.mod": "go", "pom.xml": "mvn", "build.gradle": "gradle"}
# Where pip, uv, Poetry and the build back ends note the source of an editable install.
_EDITABLE_NOTES = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")
_IMPORT_ROOTS = ("src", "lib", ".")


@dataclass(frozen=True)
class Tools:
    search_path: tuple[str, ...]
    """With real folders in place of shims."""
    programs: Mapping[str, Path]
    """By the word that names each."""


def find_tools(project: Project, file_names: Container[str]) -> Tools:
    """Those that the test command names, and the project's toolchain. Asking a version manager is slow."""

    def is_lent(path: Path) -> bool:
        is_borrowed = any(map(path.is_relative_to, project.borrowed.values()))
        return is_borrowed or not (project.origin and real(path).is_relative_to(project.origin))

    bins = [
        str(path / (".bin" if path.name == NODE_MODULES else "bin"))
        for path in project.borrowed.values()
        if path.name == NODE_MODULES or (path / "pyvenv.cfg").exists()
    ]
    folders = (project.search_path or os.environ.get("PATH", "")).split(os.pathsep)
    folders = [*bins, *(folder for folder in folders if is_lent(Path(folder)))]
    words = {*re.findall(r"[\w./+-]+", project.command), *TOOLS, *(f"{folder}/python" for folder in bins)}
    words |= {program for marker, program in _TOOLCHAINS.items() if marker in file_names}
    programs = {
        word: Path(word) if word[0] == "/" else found
        for word in sorted(words)
        if word.find("/") < 1 and (found := which(word, os.pathsep.join(folders))) and is_lent(found)
    }
    on_path = {real(Path(folder)) for folder in folders}
    managed = [str(p.parent) for word, p in programs.items() if word[0] != "/" and p.parent not in on_path]
    search_path = (*bins, *managed, *without_shims(os.pathsep.join(folders)).split(os.pathsep))
    return Tools(tuple(dict.fromkeys(search_path)), programs)


def lend(project: Project, tools: Tools, root: Path) -> Environment:
    """Links what is borrowed into `root`, the real path of a copy."""
    if gone := [str(path) for path in project.borrowed.values() if not path.exists()]:
        raise InputError(
            f"The task borrows {listed(gone)}, which is gone. Put it back, or cut the task again."
        )
    hidden = list(project.hidden)
    for name, path in project.borrowed.items():
        place = root / name
        # A delivery may have made a link of a folder on the way.
        if real(place.parent) == place.parent and not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            if place.name == NODE_MODULES:
                hidden += _link_packages(path, place, project.origin, root, project.package)
            else:
                place.symlink_to(path)
    variables, caches = _package_caches(tools.programs)
    if project.origin:
        prefixes = sorted({program.parent.parent for program in tools.programs.values()})
        sites = [site for prefix in prefixes for site in prefix.glob("lib/python*/site-packages")]
        roots, copies = _own_python(sites, project.origin, root)
        hidden += copies
        variables |= {"PYTHONPATH": os.pathsep.join(map(str, roots))} if roots else {}
    if NODE_MODULES in project.borrowed:
        variables["NODE_PATH"] = str(root / NODE_MODULES)
    readable = (*project.borrowed.values(), *caches)
    return Environment(variables, tools.search_path, tuple(tools.programs.values()), readable, tuple(hidden))


def _link_packages(source: Path, place: Path, origin: Path | None, root: Path, own: str) -> list[Path]:
    """One by one, so that the project's own packages lead to the copy. Gives installed releases of it."""
    place.mkdir()
    for package in sorted((*source.glob("[!@]*"), *source.glob("@*/*"))):
        link, target = place / package.relative_to(source), real(package)
        if origin and target.is_relative_to(origin) and NODE_MODULES not in target.relative_to(origin).parts:
            target = root / target.relative_to(origin)
        if package.name != ".cache":
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(root if package == source / own else target)
    depths = ("", "*/node_modules/", "@*/*/node_modules/", ".pnpm/*/node_modules/") if own else ()
    return [path for depth in depths for path in source.glob(depth + own) if not path.is_symlink()]


def _own_python(sites: Iterable[Path], origin: Path, root: Path) -> tuple[list[Path], list[Path]]:
    """Where in the copy its installed packages are imported from, and their installed copies."""
    roots: list[Path] = []
    copies: list[Path] = []
    for site in sites:
        roots += _editable(site, origin, root)
        for folder in (root / name for name in _IMPORT_ROOTS):
            own = (*(init.parent for init in folder.glob("*/__init__.py")), *folder.glob("*.py"))
            if installed := [site / path.name for path in own if (site / path.name).exists()]:
                roots.append(folder)
                copies += installed
                copies += [pyc for path in installed for pyc in site.glob(f"__pycache__/{path.stem}.*")]
    return list(dict.fromkeys(roots)), copies


def _editable(site: Path, origin: Path, root: Path) -> Iterator[Path]:
    for note in (note for pattern in _EDITABLE_NOTES for note in sorted(site.glob(pattern))):
        text = note.read_text("utf-8", "replace")
        is_finder = note.suffix == ".py"  # it names each package, where the others name the folder above
        for named in re.findall(r"""['"](/[^'"]+)['"]""" if is_finder else r"(?m)^(/.+?)\s*$", text):
            if (path := real(Path(named))).is_relative_to(origin) and "site-packages" not in path.parts:
                path = path.parent if path.name == "__init__.py" else path
                yield root / (path.parent if is_finder and path != origin else path).relative_to(origin)
                if path == origin or "src" in path.relative_to(origin).parts:  # it may since have moved
                    yield from (root / "src", root)


def _package_caches(programs: Mapping[str, Path]) -> tuple[dict[str, str], list[Path]]:
    """These toolchains keep their parts below the user's home. The keys beside them stay hidden."""

    def folder(variable: str, default: str) -> Path:
        return Path(os.environ.get(variable, "").partition(os.pathsep)[0] or Path.home() / default)

    variables: dict[str, str] = {}
    readable: list[Path] = []
    if "cargo" in programs:
        rustup, cargo = folder("RUSTUP_HOME", ".rustup"), folder("CARGO_HOME", ".cargo")
        variables |= {"RUSTUP_HOME": str(rustup), "CARGO_HOME": str(cargo), "CARGO_NET_OFFLINE": "true"}
        readable += [rustup, cargo / "bin", cargo / "registry", cargo / "git"]
    if "go" in programs:
        modules = Path(os.environ.get("GOMODCACHE") or folder("GOPATH", "go") / "pkg/mod")
        variables |= {"GOMODCACHE": str(modules), "GOPROXY": "off"}
        goroot = real(programs["go"]).parent.parent
        readable += [modules, *[goroot] * (goroot / "pkg/tool").is_dir()]
    if "mvn" in programs:
        readable.append(artifacts := Path.home() / ".m2/repository")
        variables["MAVEN_OPTS"] = f"-Dmaven.repo.local={artifacts}"
    if "gradle" in programs:
        caches = folder("GRADLE_USER_HOME", ".gradle") / "caches"
        variables["GRADLE_RO_DEP_CACHE"] = str(caches)
        readable.append(caches / "modules-2")
    return variables, readable
