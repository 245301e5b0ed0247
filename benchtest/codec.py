"""Frozen dataclasses to JSON values and back, checked against their annotations.

Supported: str, int, float, bool, None, Any, Literal, `tuple[T, ...]`, `dict[str, T]`, dataclasses and
unions. Dataclasses in one union are told apart by their `kind` field. A class with `variants()` stands for
their union.
"""

import dataclasses
import difflib
import functools
import json
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

Json = dict[str, Any]
KeyPath = tuple[str | int, ...]
T = TypeVar("T")
_Decoder = Callable[[Any, bool, KeyPath], Any]

# Whole numbers beyond this lose digits in a browser, and no count or duration comes near it.
MAX_NUMBER = 2**53
_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false", type(None): "null"}


class ShapeError(ValueError):
    """A value does not have the shape that its key calls for."""

    def __init__(self, path: KeyPath, problem: str) -> None:
        self.path, self.problem = path, problem
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        super().__init__(f"{key or 'the top level'}: {problem}")


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (tuple, list)):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return encode(_opened(value))


def compact_json(value: Any) -> str:
    """Of `encode(value)`, in half the time, as it makes no copy."""
    return json.dumps(value, separators=(",", ":"), default=_opened)


def _opened(value: Any) -> Json | str:
    names = getattr(value, "__dataclass_fields__", None)
    return str(value) if names is None else {name: getattr(value, name) for name in names}


def decode(kind: type[T], value: Any, *, strict: bool = True, path: KeyPath = ()) -> T:
    """Build `kind` from a JSON value. `strict` refuses unknown keys, which in a user's file are typos."""
    return cast(T, _decoder(cast(Any, kind))(value, strict, path))


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    if near := difflib.get_close_matches(word, names, n=1):
        return f'Did you mean "{near[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


@functools.cache
def field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


@functools.cache
def required_fields(kind: type) -> tuple[str, ...]:
    missing = dataclasses.MISSING
    return tuple(f.name for f in dataclasses.fields(kind) if f.default is f.default_factory is missing)


@functools.cache
def options_of(kind: Any) -> tuple[Any, ...]:
    named = get_args(kind) if get_origin(kind) in (Union, types.UnionType) else (kind,)
    return tuple(o for one in named for o in (one.variants() if "variants" in vars(one) else [one]))


@functools.cache
def _decoder(kind: Any) -> _Decoder:
    """Annotations are slow to take apart, so that is done once for each, and not for each value."""
    options = options_of(kind)
    forms = [(option, _test_for(option), _builder(option)) for option in options]

    # Where one option alone takes a list, or an object, there is nothing to choose.
    takers = {own: [build for _, fits, build in forms if fits(own())] for own in (list, dict)}
    only: dict[type, _Decoder] = {
        container: builds[0] for container, builds in takers.items() if len(builds) == 1
    }

    def decoded(value: Any, strict: bool, path: KeyPath) -> Any:
        if sole := only.get(type(value)):
            return sole(value, strict, path)
        fitting = [(option, build) for option, fits, build in forms if fits(value)]
        if len(fitting) > 1 and isinstance(value, dict):
            fitting = [(option, build) for option, build in fitting if option.kind == value.get("kind")]
            if not fitting:
                raise ShapeError((*path, "kind"), f"{_show(value.get('kind'))} is not a known kind")
        if not fitting:
            wanted = " or ".join(dict.fromkeys(_describe(option) for option in options))
            raise ShapeError(path, f"expected {wanted}, found {_show(value)}")
        return fitting[0][1](value, strict, path)

    return decoded


def _builder(kind: Any) -> _Decoder:
    if get_origin(kind) is tuple:
        of_item = _decoder(get_args(kind)[0])
        return lambda items, strict, path: tuple(of_item(v, strict, (*path, i)) for i, v in enumerate(items))
    if get_origin(kind) is dict:
        of_item = _decoder(get_args(kind)[1])
        return lambda items, strict, path: {k: of_item(v, strict, (*path, k)) for k, v in items.items()}
    if dataclasses.is_dataclass(kind):
        return functools.partial(_record, kind)
    return lambda value, *_: int(value) if kind is int else value


@functools.cache
def _field_decoders(kind: type) -> dict[str, tuple[set[type], _Decoder]]:
    """With each, the types of the JSON values that need no decoding, as nearly all of a run's do not."""
    return {name: (_NAMES.keys() & options_of(own), _decoder(own)) for name, own in field_types(kind).items()}


def _record(kind: Any, value: Json, strict: bool, path: KeyPath) -> Any:
    known, fields = _field_decoders(kind), {}
    if strict and not value.keys() <= known.keys():
        unknown = next(key for key in value if key not in known)
        raise ShapeError((*path, unknown), f"unknown key. {suggest(str(unknown), known)}")
    for name in required_fields(kind):
        if name not in value:
            raise ShapeError(path, f'the key "{name}" is missing')
    for key, item in value.items():
        if found := known.get(key):
            own = type(item)
            is_plain = own in found[0] and (not item or own is str or abs(item) <= MAX_NUMBER)
            # Interned, a key finds its parameter by identity, and not by comparing it with each in turn.
            fields[sys.intern(key)] = item if is_plain else found[1](item, strict, (*path, key))
    return kind(**fields)


def _test_for(kind: Any) -> Callable[[Any], bool]:
    if kind is int or kind is float:
        return lambda v: type(v) in (int, float) and abs(v) <= MAX_NUMBER and (kind is float or v == int(v))
    if kind in _NAMES:
        return lambda value: type(value) is kind
    if get_origin(kind) is Literal:
        return get_args(kind).__contains__
    container = object if kind is Any else list if get_origin(kind) is tuple else dict
    return lambda value: isinstance(value, container)


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(json.dumps(option) for option in get_args(kind))
    return _NAMES.get(kind) or ("a list" if get_origin(kind) is tuple else "an object")


def _show(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else text[:57] + "..."
