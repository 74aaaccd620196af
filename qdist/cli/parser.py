"""The commands and their flags. Each flag is a keyword of the function that the command calls."""

import argparse
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from qdist import __version__
from qdist.errors import QdistError
from qdist.properties import PROPERTIES

_FLAGS: dict[str, dict[str, Any]] = {
    "conditions": {"metavar": "X.npy", "help": "a row for each state: an array, or a table with their names"},
    "calibration": {"metavar": "FILE", "help": "shots of known bit strings, to correct readout error"},
    "bases": {"metavar": "FILE", "help": "each circuit's basis, one a line, where the results name none"},
    "sweep": {"metavar": "h=0:2:41", "help": "predict along one condition"},
    "plot": {"metavar": "FILE.png", "help": "draw the result"},
    "format": {"metavar": "NAME", "help": "the file format"},
    "given": {"metavar": "AC??G", "help": "condition on the tokens that this template fixes"},
    "per-site": {"action": "store_true", "help": "also score each site given all the others"},
    "template": {"metavar": "AC??G", "help": "keep these tokens, and fill in each ?"},
    "model": {"metavar": "NAME", "help": "a built-in model, or module:Class"},
    "overwrite": {"action": "store_true", "help": "replace FILE if it exists"},
    "povm": {"metavar": "NAME", "help": "pauli6, tetrahedral, or a fixed basis such as Z"},
    "ranks": {"metavar": "N", "type": int, "help": "training processes on this machine (default: 1)"},
    "seed": {"metavar": "S", "type": int, "help": "of all random numbers (default: 0)"},
    "shots": {"metavar": "M", "type": int, "help": "for each state, or each pixel"},
    "test-fraction": {"metavar": "F", "type": float, "help": "the last share of the conditions is the test split"},
    "workers": {"metavar": "N", "type": int, "help": "Ray actors (default: one a CPU; for a model, one a GPU if any)"},
}
_OF_PROPERTIES: dict[str, dict[str, Any]] = {}
for keyword, entry in PROPERTIES.items():
    _OF_PROPERTIES[entry.flag] = {"dest": keyword, "action": "append", "metavar": entry.example, "help": entry.help}
    if entry.has_file:  # it keeps its place among the others, as a Path
        _OF_PROPERTIES[keyword] = {"action": "append", "type": Path, "metavar": "FILE", "help": "one a line"}
_FLAGS |= _OF_PROPERTIES
_PROPERTIES = " ".join(_OF_PROPERTIES)

# name: (what it does, positional arguments, flags, what --out is)
COMMANDS = {
    "run": ("generate, train and evaluate", "recipe", "model workers ranks", "DIR"),
    "generate": ("simulate a recipe's shots or maps", "recipe", "conditions shots seed workers", "DATASET"),
    "import": (
        "read other people's files",
        "paths+",
        "format test-fraction povm conditions calibration bases",
        "DATASET",
    ),
    "export": ("write a dataset as one file", "dataset", "format overwrite", "FILE"),
    "verify": ("check every shard against the manifest", "dataset", "", None),
    "train": ("train a model on a dataset", "dataset", "model ranks", "RUN"),
    "sample": ("draw records from a trained model", "run", "conditions shots! template seed workers", "DATASET"),
    "estimate": (
        "classical shadows of a dataset, or states of Wigner maps",
        "dataset",
        f"{_PROPERTIES} plot overwrite",
        "FILE",
    ),
    "predict": (
        "a model's estimate, with model error",
        "run",
        f"conditions sweep plot shots seed workers {_PROPERTIES} overwrite",
        "FILE",
    ),
    "score": ("negative log-likelihood of each record", "run path", "format given per-site overwrite", "FILE"),
    "parameters": ("the Hamiltonian and the noise that a run has learned", "run", "plot overwrite", "FILE"),
    "mitigate": ("clean noisy Wigner maps", "run maps?", "model fidelity plot overwrite", "FILE"),
    "evaluate": ("check runs against a dataset's shots", "runs+ dataset", f"workers {_PROPERTIES}", "DIR"),
    "sweep": ("run a W&B sweep file on Ray, with no account", "file", "workers", "DIR"),
    "trial": ("one trial of a sweep, as its agent starts it", "", "", "DIR"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "unrecognized arguments: -" in message:
            flag = message.split(": ", 1)[1].split()[0].partition("=")[0]
            close = get_close_matches(flag, self._option_string_actions, n=1)
            message += f"; did you mean {close[0]}?" if close else ""
        raise QdistError(f"{message}{'' if message.endswith('?') else ';'} see `{self.prog} --help`.")


class _Once(argparse.Action):
    """A second value would silently replace the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, found: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        if getattr(found, self.dest, value) != value:
            parser.error(f"{flag} is given twice, and takes one value")
        setattr(found, self.dest, value)


def flags_of(command: str) -> dict[str, bool]:
    """Whether each takes a value."""
    names = [flag.rstrip("!") for flag in COMMANDS[command][2].split()]
    own = {f"--{name}": _FLAGS[name].get("action") != "store_true" for name in names}
    return own | {"--out": True, "--local_rank": True, "--help": False, "-h": False}


def main_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:12}{summary}" for name, (summary, *_) in COMMANDS.items())
    parser = _Parser(
        prog="qdist",
        usage="qdist COMMAND ARGUMENT... [key=value ...]",
        description=f"Learn quantum states from measurement data.\n\ncommands:\n{listing}",
        epilog="Start with: qdist run quickstart --out out/quickstart",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"qdist {__version__}")
    return parser


def command_parser(command: str, *, optional: bool = False) -> argparse.ArgumentParser:
    """With `optional`, as in a launch script, any argument may be left out."""
    summary, positionals, flags, out = COMMANDS[command]
    parser = _Parser(
        prog=f"qdist {command}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="Settings follow as key=value words; docs/reference.md lists them.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for name in positionals.split():
        several: dict[str, Any] = {"nargs": "+"} if name.endswith("+") else {}
        several = several or ({"nargs": "?"} if optional or name.endswith("?") else {})
        parser.add_argument(name.rstrip("+?"), metavar=name.removesuffix("s+").rstrip("?").upper(), **several)
    for flag in flags.split():
        name, required = flag.rstrip("!"), flag.endswith("!") and not optional
        options: dict[str, Any] = {"action": _Once, **_FLAGS[name]}
        parser.add_argument(f"--{name}", required=required, **options)
    if out:
        parser.add_argument("--out", metavar=out, required=not optional, help="where the result goes")
    parser.add_argument("--local_rank", help=argparse.SUPPRESS)  # DeepSpeed's launcher passes it
    return parser
