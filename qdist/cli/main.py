"""From words to a call of one job, and from its outcome to an exit status."""

import atexit
import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import qdist
from qdist.cli.parser import COMMANDS, command_parser, main_parser
from qdist.environment import environment
from qdist.errors import QdistError, file_fault, unknown

Complete = Callable[[dict[str, Any]], dict[str, Any]]
_SETTING = re.compile(r"[A-Za-z_][\w.-]*=")
_SWITCHES = ("--overwrite", "--per-site", "--help", "-h")


def main(arguments: Sequence[str] | None = None, complete: Complete | None = None) -> int:
    """Run a command. `complete` fills in the arguments that a launch script leaves out."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Being told to stop cleans up as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The libraries' many objects live to the end, and searching them for cycles slows both start and exit.
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        if not words or words[0].startswith("-"):
            main_parser().parse_args(words or ["--help"])
        outcome = _call(words[0], words[1:], complete)
    except QdistError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(file_fault(error), 2)
    except KeyboardInterrupt:
        return _fail("interrupted; repeat the command to go on.", 130)
    finally:
        signal.signal(signal.SIGTERM, before)
        gc.set_threshold(*thresholds)
    if _speaks():
        print(outcome)
    return 0


def _call(command: str, words: list[str], complete: Complete | None) -> Any:
    if command not in COMMANDS:
        raise unknown("command", command, COMMANDS)
    rest: list[str] = []
    settings: list[str] = []
    for previous, word in pairwise(["", *words]):
        is_value = previous.startswith("-") and "=" not in previous and previous not in _SWITCHES
        is_setting = _SETTING.match(word) and not is_value and not os.path.exists(word)  # noqa: PTH110 (never raises)
        (settings if is_setting else rest).append(word)
    flags = vars(command_parser(command, optional=bool(complete)).parse_intermixed_args(rest))
    flags.pop("local_rank", None)
    flags = complete(flags) if complete else flags
    # torch's threads would spin for milliseconds between operations, which makes two jobs on one machine crawl.
    with environment({"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "1000")}):
        job = getattr(qdist, "import_data" if command == "import" else command)
        outcome = job(**flags, settings=dict(map(_setting, settings)))
    return {"verify": f"{outcome}\nevery file matches the manifest", "export": f"wrote {outcome}"}.get(command, outcome)


def _setting(word: str) -> tuple[str, Any]:
    import yaml

    key, _, text = word.partition("=")
    try:
        return key, yaml.safe_load(text)
    except yaml.YAMLError:
        raise QdistError(f"cannot read the value of {word!r}; write a number, a word, or a list like [0,2].") from None


def _speaks() -> bool:
    """Under a launcher only the first rank does."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


def _fail(message: str, status: int) -> int:
    if _speaks() or not message.startswith("interrupted"):
        print(f"qdist: error: {' '.join(message.splitlines())}", file=sys.stderr)
    return status
