"""Recipes and `key=value` words, read so that each value's type is left to its setting.

YAML 1.1 would take 010 for 8, 1:30 for 90 and NO for false. Here only plain decimal numbers, true, false and null are
not text, and a number remembers how it was written, for a setting that wants text.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from qdist.errors import QdistError
from qdist.files import read_text
from qdist.settings import Written

_INT = re.compile(r"[-+]?\d+(_\d{3})*")
_FLOAT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_MERGE = "tag:yaml.org,2002:merge"
_MOST_VALUES = 2_000_000
"""An alias may stand for many, and an alias of aliases for a billion."""


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path).expandtabs(2)
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith(("#", "---", "%")):
            continue
        if not re.search(r":(\s|$)|^\s*\{", line):
            raise QdistError(
                f"{path}, line {number}: {line.strip()!r:.50} is no `key: value`; add the colon and a space, or start "
                "a title with #."
            )
        break
    content = _load(text, str(path))
    if not isinstance(content, dict):
        raise QdistError(f"{path} must hold `key: value` lines, such as `family: ising`.")
    return content


def read_words(words: Iterable[str]) -> dict[str, Any]:
    """Settings from `key=value` words. Only a value in brackets, braces or quotation marks is YAML."""
    settings: dict[str, Any] = {}
    given: dict[str, str] = {}
    for word in words:
        key, _, text = word.partition("=")
        if given.setdefault(key, text) != text:
            raise QdistError(f"{key}= is given twice, and one value would be lost; give it once.")
        is_yaml = text.strip()[:1] + text.strip()[-1:] in ("[]", "{}", '""', "''")
        settings[key] = _load(text, f"the value of {word!r:.60}") if is_yaml else _scalar(text.strip())
    _require_distinct(settings, "the command")
    return settings


def _scalar(text: str) -> Any:
    if len(text) < 1000 and _INT.fullmatch(text):
        return Written.of(text, whole=True)
    if _FLOAT.fullmatch(text):
        return Written.of(text, whole=False)
    return _WORDS.get(text.lower(), text)


def _load(text: str, source: str) -> Any:
    budget = iter(range(_MOST_VALUES))
    try:
        content = _value(yaml.compose(text, yaml.SafeLoader), source, budget)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark and "\n" in text else ""
        problem = getattr(error, "problem", "bad character")
        raise QdistError(f"{source}{where} is not valid YAML ({problem}); mend it.") from None
    except RecursionError:
        raise QdistError(f"{source} is nested too deeply, or holds itself; mend it.") from None
    if isinstance(content, dict):
        _require_distinct(content, source)
    return content


def _value(node: yaml.Node | None, source: str, budget: Iterator[int]) -> Any:
    if next(budget, None) is None:
        raise QdistError(f"{source} holds over {_MOST_VALUES:,} values; shorten it.")
    if node is None:
        return None
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, source, budget) for item in node.value]
    inherited: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        where, content = f"{source}, line {key.start_mark.line + 1}", _value(value, source, budget)
        bases = content if isinstance(content, list) else [content]
        if key.tag == _MERGE and all(isinstance(base, dict) for base in bases):
            inherited = {name: item for base in reversed(bases) for name, item in base.items()} | inherited
        elif not isinstance(key, yaml.ScalarNode):
            raise QdistError(f"{where}: a key must be a word; mend it.")
        elif key.value in own:
            raise QdistError(f"{where}: the key {key.value!r:.40} comes twice, and one would be lost; merge the two.")
        else:
            own[key.value] = content
    return inherited | own


def _require_distinct(settings: dict[str, Any], source: str) -> None:
    """`noise.readout` and `noise: {readout: …}` are one key too, and `noise: 0` would replace both."""

    def paths(table: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        for key, value in table.items():
            first, *rest = key.split(".")
            path = (*above, first if above else first.lower(), *rest)
            yield from paths(value, path) if isinstance(value, dict) else [path]

    listed = sorted(paths(settings, ()))
    for path, following in pairwise(listed):
        if following[: len(path)] == path:
            raise QdistError(f"{source} sets {'.'.join(path)} twice, and one value would be lost; set it once.")
