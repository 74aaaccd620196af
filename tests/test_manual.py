"""The examples in the manual and in docstrings run as they are written."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import qdist
from qdist.cli import main
from qdist.cli.parser import COMMANDS

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(console|python|yaml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    letters = np.random.default_rng(0).choice(list("ACGU"), (60, 6))
    Path("family.fasta").write_text("".join(f">s\n{''.join(row)}\n" for row in letters))
    for language, text in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(text, {})
        elif language == "yaml":
            Path("recipe.yaml").write_text(text)
            assert qdist.generate("recipe.yaml", out="from-recipe", workers=1).shots().all()
        else:
            for line in text.splitlines():
                words = shlex.split(line.removeprefix("$ qdist "))
                assert main(words + ["--workers", "1"] * ("workers" in COMMANDS[words[0]][2])) == 0, line


@pytest.mark.parametrize("module", ["qdist.schema.pauli", "qdist.schema.polynomial", "qdist.spins.ground_state"])
def test_docstring_examples_hold(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted and not failed
