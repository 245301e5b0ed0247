"""The models in some stores, and the one that a user means."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from benchtest.codec import suggest
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.models import litertlm
from benchtest.models.cache import Cache
from benchtest.models.drafts import with_drafts
from benchtest.models.gguf import series
from benchtest.models.model import Model
from benchtest.models.names import without_store
from benchtest.models.ollama import ollama_models
from benchtest.models.stores import Store, expand
from benchtest.models.walk import Found, walk

CACHE_NAME = "models-cache.json"


def models_in(stores: Sequence[Store], home: Home) -> tuple[Model, ...]:
    cache = Cache(home.work / CACHE_NAME)
    models: dict[str, Model] = {}
    places: set[str] = set()
    for store in stores:
        for found in _search(store, cache):
            # A named folder may be, or lead into, a store that has been searched already.
            place = os.path.realpath(found.path)
            if store.kind == "folder" and place in places:
                continue
            places.add(place)
            model_id = _id(store, found)
            if model_id in models:
                model_id += "@" + hashlib.sha256(os.fsencode(found.path)).hexdigest()[:6]
            models[model_id] = _model(model_id, store, found)
    cache.save()
    return with_drafts(sorted(models.values(), key=lambda model: model.id.casefold()))


def find_model(ref: str, models: Sequence[Model]) -> Model:
    """The model with this id, or at this path, or the only one with this short name."""
    if exact := [model for model in models if model.id == ref]:
        return exact[0]
    named = [model for model in models if ref.strip().casefold() in _names(model)]
    is_path = ref.startswith(("/", ".", "~", "$"))
    if is_path or (not named and ref.strip() and _exists(expand(ref))):
        return _at_path(ref, models)
    usable = [model for model in named if not model.problem] or named
    if len(usable) == 1:
        return usable[0]
    if usable:
        raise InputError(f'"{ref}" could be {" or ".join(model.id for model in usable)}. Name one of them.')
    hint = suggest(ref, [model.id for model in models]) + " " if 0 < len(models) <= 50 else ""
    raise InputError(
        f'No model "{ref}" is downloaded. {hint}`benchtest models` lists those that are, '
        "and a path to a model folder or file works too."
    )


def _search(store: Store, cache: Cache) -> list[Found]:
    if store.kind == "ollama":
        return ollama_models(store.root, cache)
    if store.kind == "folder" and os.path.isfile(store.root):  # noqa: PTH113 (never raises)
        return _file_at(store.root, cache)
    return walk(store.root, cache)


def _id(store: Store, found: Found) -> str:
    """Each store has ids of its own form, so a copy in one never renames or displaces a copy in another."""
    name = found.name or store.root.name
    if store.kind == "ollama" or (found.from_hub and store.kind == "huggingface"):
        return name
    if store.kind == "folder":
        return f"{name}@folder" if found.from_hub else name.rpartition("/")[2]
    return f"{name.replace('--', '/', 1) if store.kind in ('mtplx', 'litertlm') else name}@{store.kind}"


def _model(model_id: str, store: Store, found: Found) -> Model:
    store_name = None
    if store.kind in ("ollama", "lmstudio"):
        store_name = found.name if store.kind == "ollama" else found.path.relative_to(store.root).as_posix()
    return Model(
        id=model_id,
        path=found.path,
        store=store.kind,
        store_name=store_name,
        store_root=store.root,
        **vars(found.contents),
    )


def _names(model: Model) -> set[str]:
    """What people call it: with or without its store, publisher, file name, extension or tag."""
    name = without_store(model.id)
    names = {model.id, name, model.store_name or name, name.removesuffix(":latest")}
    if model.store == "starter":
        names.add("starter")
    elif model.store == "ollama":
        names.add(name.rpartition(":")[0])
    elif model.format == "gguf" and name.count("/") >= 2:
        repository = "/".join(name.split("/")[:2])
        names |= {repository, f"{repository}:{model.quantisation}"}
    names |= {name.rpartition("/")[2] for name in names}
    return {form.casefold() for name in names for form in (name, re.sub(r"\.(gguf|litertlm)$", "", name))}


def _at_path(ref: str, models: Sequence[Model]) -> Model:
    path = expand(ref)
    if not _exists(path):
        raise InputError(f"The model {path} does not exist. Check the path, or see `benchtest models`.")
    if path.suffix in (".safetensors", ".json"):
        path = path.parent
    found = walk(path, Cache()) if path.is_dir() else _file_at(path, Cache())
    found = [model for model in found if model.path == path] or found
    if len(found) != 1:
        choices = ", ".join(str(model.path) for model in found[:5])
        raise InputError(
            f"{path} holds {len(found)} models. Name one of them, such as {choices}."
            if found
            else f"{path} is not a model. Name a GGUF or .litertlm file, "
            "or a folder with config.json and weights."
        )
    path = found[0].path
    known = [model for model in models if model.path == path]
    # Otherwise its id is its path, by which a resumed run can find it again.
    return known[0] if known else _model(str(path), Store("folder", path.parent), found[0])


def _file_at(path: Path, cache: Cache) -> list[Found]:
    first = path.with_name(series(path.name)[0])
    contents = cache.litertlm(path) if path.suffix == litertlm.SUFFIX else cache.gguf(first)
    return [Found(path.name, first, contents)] if contents else []


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path's raises on a name that is too long)
