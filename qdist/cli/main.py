"""From words to a call of one job, and from its outcome to an exit status."""

import atexit
import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import qdist
from qdist.cli.parser import COMMANDS, command_parser, flags_of, main_parser
from qdist.environment import tune_own_process
from qdist.errors import QdistError, file_fault, unknown

Complete = Callable[[dict[str, Any]], dict[str, Any]]
_SETTING = re.compile(r"[A-Za-z_][\w.-]*=")
_ROOM = 20_000
_BOTH_WAYS = ("shots", "seed", "template", "given", "test_fraction")


def main(arguments: Sequence[str] | None = None, complete: Complete | None = None) -> int:
    """Run a command: this program's own, if there are no `arguments`.

    `complete` fills in the arguments that a launch script leaves out.
    """
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None or complete:
        tune_own_process()
        # The libraries' many objects live to the end, and searching them for cycles slows both start and exit.
        gc.set_threshold(50_000)
        # Triton, which comes with torch's CUDA build, would list its frozen objects as leaks.
        atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    # Being told to stop cleans up as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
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
    if _speaks():
        with suppress(BrokenPipeError):  # a reader such as `head` has had enough
            print(outcome, flush=True)
    return 0


def _call(command: str, words: list[str], complete: Complete | None) -> Any:
    if command not in COMMANDS:
        raise unknown("command", command, COMMANDS)
    parser = command_parser(command, optional=bool(complete))
    rest, written = _sorted_out(words, flags_of(command))
    flags = vars(parser.parse_intermixed_args(rest))
    from qdist.typed_text import read_words  # it brings NumPy and pydantic, which --help should not wait for

    settings = read_words(written)
    for key, value in settings.items():
        flag = flags.get(key.lower())
        if (
            isinstance(flag, int | float | str)
            and key.lower() in _BOTH_WAYS
            and value != flag != getattr(value, "text", 0)
        ):
            raise QdistError(f"--{key.lower().replace('_', '-')} {flag} and {key}= differ; give one of them.")
    flags.pop("local_rank", None)
    flags = complete(flags) if complete else flags
    job = getattr(qdist, "import_data" if command == "import" else command)
    outcome = job(**flags, settings=settings)
    if hasattr(outcome, "described"):  # a terminal has more room than a repr
        return outcome.described(_ROOM)
    return {"verify": f"{outcome}\nevery file matches the manifest", "export": f"wrote {outcome}"}.get(command, outcome)


def _sorted_out(words: list[str], takes_value: dict[str, bool]) -> tuple[list[str], list[str]]:
    """The words for argparse, and the `key=value` words. A flag's value may start with a dash, as -Z0 does."""
    rest: list[str] = []
    settings: list[str] = []
    for word in words:
        if rest and takes_value.get(rest[-1]) and word.partition("=")[0] not in takes_value:
            rest[-1] += f"={word}"
        elif _SETTING.match(word) and not os.path.exists(word):  # noqa: PTH110 (never raises)
            settings.append(word)
        else:
            rest.append(word)
    return rest, settings


def _speaks() -> bool:
    """Under a launcher only the first rank does."""
    return "WORLD_SIZE" not in os.environ or os.environ.get("RANK", "0") == "0"


def _fail(message: str, status: int) -> int:
    if _speaks() or not message.startswith("interrupted"):
        print(f"qdist: error: {' '.join(message.splitlines())}", file=sys.stderr)
    return status
