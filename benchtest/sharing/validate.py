"""Checking datasets. Their files are untrusted: sizes are limited and no link is followed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from benchtest.analysis.standing import concluded
from benchtest.codec import ShapeError, decode
from benchtest.errors import InputError, NotFoundError
from benchtest.files import read_json
from benchtest.records.machines import machine_class
from benchtest.records.run import Run
from benchtest.sharing import manifest as limits
from benchtest.sharing.audit import audit
from benchtest.sharing.manifest import MANIFEST_NAME, PLAN_NAME, README_NAME, Manifest, manifest_of
from benchtest.store.run_files import RUN_ID, refuse_newer

Record = TypeVar("Record", Manifest, Run)

_MAX_PROBLEMS = 20
_MAX_PROBLEM_CHARS = 400


@dataclass(frozen=True)
class Checked:
    """Of one dataset. `runs` is empty unless everything is sound."""

    folder: Path
    manifest: Manifest | None = None
    runs: tuple[Run, ...] = ()
    problems: tuple[str, ...] = ()


def validate(path: Path) -> tuple[Checked, ...]:
    return tuple(map(check_dataset, dataset_folders(path)))


def dataset_folders(path: Path) -> list[Path]:
    """`path` is one dataset, or a folder of them."""
    if not path.is_dir():
        raise NotFoundError(
            f"{path} is not a folder. Name one that `benchtest share` wrote, or the folder that holds such."
        )
    entries = [entry for entry in visible(path) if not _is_readme(entry)]
    holds_only_files = entries and not any(entry.is_dir() for entry in entries)
    return [path.resolve()] if holds_only_files or path / MANIFEST_NAME in entries else entries


def _is_readme(entry: Path) -> bool:
    return entry.name == README_NAME and entry.is_file() and not entry.is_symlink()


def visible(folder: Path) -> list[Path]:
    """Finder leaves .DS_Store and ._ files everywhere. Nothing reads them."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def check_dataset(folder: Path, with_verdicts: bool = True) -> Checked:
    """Without verdicts is quicker: they are then neither checked nor drawn, and the runs have none."""
    try:
        manifest = read_manifest(folder)
    except (InputError, OSError) as error:
        return Checked(folder, problems=_trimmed([str(error)]))
    runs, problems = [], list(_of_files(folder, manifest))
    for run_id in () if problems else manifest.runs:
        try:
            run = read_record(Run, folder / f"{run_id}.json", limits.MAX_SHARED_RUN_BYTES)
        except InputError as error:
            problems.append(str(error))
            continue
        found = (*_misfits(run, run_id, manifest), *audit(run, with_verdicts))
        problems += [f"{run_id}.json: {problem}" for problem in found]
        runs.append(run)
    problems = problems or list(_of_summary(manifest, runs))
    if problems:
        return Checked(folder, manifest, problems=_trimmed(problems))
    drawn = (concluded(run) if with_verdicts else replace(run, verdicts=(), effects=()) for run in runs)
    return Checked(folder, manifest, tuple(drawn))


def read_manifest(folder: Path) -> Manifest:
    if folder.is_symlink() or not folder.is_dir():
        raise InputError(f"{folder.name} is a link or a stray file, not a dataset's folder. Remove it.")
    entries = visible(folder)
    for entry in entries:
        if entry.is_symlink() or not entry.is_file():
            raise InputError(f"{entry.name} is not a plain file. A dataset holds no links or folders.")
    if sum(entry.stat().st_size for entry in entries) > limits.MAX_DATASET_BYTES:
        raise InputError(
            f"The files are over the limit of {limits.MAX_DATASET_BYTES >> 20} MiB. Share fewer runs."
        )
    if folder / MANIFEST_NAME not in entries:
        raise InputError(f"{MANIFEST_NAME} is missing. `benchtest share` writes it.")
    manifest = read_record(Manifest, folder / MANIFEST_NAME, limits.MAX_TEXT_BYTES)
    if manifest.format != limits.MANIFEST_FORMAT:
        raise InputError(f"{MANIFEST_NAME} has format {manifest.format}. A newer benchtest may read it.")
    if not 0 < len(set(manifest.runs)) == len(manifest.runs) <= limits.MAX_RUNS:
        raise InputError(f"{MANIFEST_NAME} must list 1 to {limits.MAX_RUNS} runs, each once.")
    if wrong := [run_id for run_id in manifest.runs if not is_shareable_id(run_id)]:
        raise InputError(f'{MANIFEST_NAME} lists "{wrong[0]}", which is not a run id.')
    return manifest


def is_shareable_id(run_id: str) -> bool:
    return bool(RUN_ID.fullmatch(run_id)) and f"{run_id}.json".lower() not in (MANIFEST_NAME, PLAN_NAME)


def read_record(kind: type[Record], path: Path, max_bytes: int) -> Record:
    """Strict decoding accepts just what the published schema does: both come from the same classes."""
    data = read_json(path, max_bytes)
    refuse_newer(data, path.name)
    try:
        return decode(kind, data)
    except ShapeError as error:
        raise InputError(f"{path.name} does not match the schema: {error}") from None


def _of_files(folder: Path, manifest: Manifest) -> Iterator[str]:
    present = {entry.name: entry for entry in visible(folder)}
    needed = {MANIFEST_NAME, README_NAME, *(f"{run_id}.json" for run_id in manifest.runs)}
    for name in sorted(needed - present.keys()):
        yield f"{name} is missing. Put it back, or share a run again, which writes the folder anew."
    for name in sorted(present.keys() - needed - {PLAN_NAME}):
        yield f"{name} is not in the manifest. Remove it, or add it with `benchtest share`."
    if README_NAME in present and present[README_NAME].stat().st_size > limits.MAX_TEXT_BYTES:
        yield f"{README_NAME} is over the limit of {limits.MAX_TEXT_BYTES >> 20} MiB."
    if PLAN_NAME in present:
        try:
            if not isinstance(read_json(present[PLAN_NAME], limits.MAX_TEXT_BYTES), dict):
                yield f"{PLAN_NAME} is not a JSON object."
        except InputError as error:
            yield str(error)


def _misfits(run: Run, run_id: str, manifest: Manifest) -> Iterator[str]:
    if run.id != run_id:
        yield f'its id is "{run.id}", which is not the name of its file'
    if (own := machine_class(run.machine)) != (stated := machine_class(manifest.machine)):
        yield f"it was measured on {own}, but the manifest says {stated}"


def _of_summary(manifest: Manifest, runs: Sequence[Run]) -> Iterator[str]:
    fresh = manifest_of(runs, manifest.contributor, manifest.description)
    for part in ("frameworks", "models", "harnesses", "tasks"):
        if set(getattr(manifest, part)) != set(found := getattr(fresh, part)):
            yield f"{MANIFEST_NAME}: its {part} are not those of the runs, which are {', '.join(found)}"


def _trimmed(problems: Sequence[str]) -> tuple[str, ...]:
    more = len(problems) - _MAX_PROBLEMS
    kept = (problem[:_MAX_PROBLEM_CHARS] for problem in problems[:_MAX_PROBLEMS])
    return (*kept, *([f"... and {more} more."] if more > 0 else []))
