"""Typed settings, and the `key=value` words that fill them."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from qdist.errors import QdistError

Overrides = Mapping[str, Any]
"""Settings as a user gives them: `{"train.steps": 500}` or `{"train": {"steps": 500}}`."""


class Written:
    """A number that remembers its text, so that a setting which wants text gets 0123, and not 123."""

    text: str

    @staticmethod
    def of(text: str, *, whole: bool) -> "Written":
        number = _WrittenInt(text) if whole else _WrittenFloat(text)
        number.text = text
        return number


class _WrittenInt(Written, int): ...


class _WrittenFloat(Written, float): ...


class Settings(BaseModel):
    """Frozen, checked on construction, and stored as JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _as_its_fields_want(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = cls.model_fields
        return {k: _typed(v, fields[k].annotation, k) if k in fields else v for k, v in in_case(cls, given).items()}


def _typed(value: Any, annotation: Any, key: str) -> Any:
    """A written number as text where only text will do, and true or false as no number."""
    if not isinstance(value, Written | bool | list | dict):
        return value
    choices = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    kinds = {get_origin(choice) or choice: get_args(choice) for choice in choices}
    if isinstance(value, dict):
        return {k: _typed(v, kinds[dict][1], key) for k, v in value.items()} if kinds.get(dict) else value
    if isinstance(value, list):
        items = kinds.get(tuple) or kinds.get(list) or ()
        return [_typed(item, str, key) for item in value] if items[:1] == (str,) else value
    takes_number = bool(kinds.keys() & {int, float})
    if isinstance(value, bool):
        if takes_number and bool not in kinds:
            raise ValueError(f"{key}={str(value).lower()} is no number; give one")
        return value
    if takes_number or Literal in kinds:
        return int(value.text) if isinstance(value, int) else float(value.text)
    return value.text if str in kinds or kinds.get(tuple, ())[:1] == (str,) else value


def in_case(kind: type[BaseModel], given: Mapping[Any, Any]) -> dict[Any, Any]:
    """With keys, and words from a fixed choice, in the letter case that `kind` has them in."""
    fields, found = kind.model_fields, {}
    for key, value in given.items():
        if key not in fields and (close := [name for name in fields if name.lower() == str(key).lower()]):
            key = key if close[0] in given or close[0] in found else close[0]
        if key in fields and isinstance(value, str) and value.lower() in _words(fields[key].annotation):
            value = value.lower()
        found[key] = value
    return found


def _words(annotation: Any) -> list[Any]:
    return [word for choice in get_args(annotation) for word in (choice, *get_args(choice))]


def merge(*layers: Overrides | None) -> dict[str, Any]:
    """Expand dotted keys into nested tables; later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for path, value in (layer or {}).items():
            key, _, rest = str(path).partition(".")
            value = {rest: value} if rest else value
            if isinstance(value, Mapping):
                below = merged.get(key)
                value = merge(below if isinstance(below, Mapping) else None, value)
            merged[key] = value
    return merged


def dotted(nested: Overrides, prefix: str = "") -> dict[str, Any]:
    """The reverse of `merge`."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def check[S: Settings](kind: type[S], *layers: Overrides | None, prefix: str = "") -> S:
    """Build settings from layers of overrides. `prefix` is where the user's keys for them start."""
    try:
        return kind.model_validate(merge(*(in_case(kind, merge(layer)) for layer in layers)))
    except ValidationError as failure:
        # A misspelt key also makes the right one go missing; the misspelling is the cause.
        error = min(failure.errors(), key=lambda e: e["type"] != "extra_forbidden")
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        raise QdistError(f"unknown setting {prefix + key!r}; {_suggestion(kind, key, prefix)}")
    if error["type"] == "missing":
        raise QdistError(f"the setting {prefix + key!r} is needed; add {prefix + key}=VALUE.")
    reason = error["msg"].removeprefix("Value error, ")
    if not key:
        raise QdistError(f"{reason}.")
    raise QdistError(f"{prefix + key}={error['input']!r:.60}: {reason[0].lower()}{reason[1:]}.")


def _keys(kind: type[BaseModel]) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{key}" for key in _keys(field.annotation))
        else:
            yield name


def _suggestion(kind: type[BaseModel], key: str, prefix: str) -> str:
    keys = list(_keys(kind))
    spellings = {k.rpartition(".")[2]: k for k in keys} | {k: k for k in (*keys, *kind.model_fields)}
    if close := get_close_matches(key.lower(), spellings, n=1):
        return f"did you mean {prefix + spellings[close[0]]!r}?"
    return f"choose from {', '.join(prefix + k for k in keys)}." if keys else "there are none to set here."


def stated(**flags: Any) -> dict[str, Any]:
    """Those flags that the user gave, as a layer of overrides."""
    return {name: value for name, value in flags.items() if value is not None}


def defaults_of(kind: type[Settings]) -> dict[str, Any]:
    """As JSON, of those settings that have one."""
    return kind.model_construct().model_dump(mode="json", warnings=False)
