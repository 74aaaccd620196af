"""The examples in the manual and in docstrings run as they are written."""

import doctest
import os
import re
import shlex
from importlib import import_module, invalidate_caches
from pathlib import Path

import numpy as np
import pytest

from qdist.cli import main
from tests.models.dynamics.machines import write_ions

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name)
def test_a_pages_examples_run_in_order(page, pool, own_modules, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    Path("infra").symlink_to(ROOT / "infra")
    Path("checkerboard.json.gz").symlink_to(ROOT / "docs" / "checkerboard.json.gz")
    letters = np.random.default_rng(0).choice(list("ACGU"), (60, 6))
    Path("family.fasta").write_text("".join(f">s\n{''.join(row)}\n" for row in letters))
    for language, name, text in EXAMPLE.findall(page.read_text()):
        if "heisenberg-4x5/" in text:
            Path("heisenberg-4x5").symlink_to(request.getfixturevalue("published") / "huang-heisenberg-4x5")
            text = text.replace("qdist train", "qdist train train.steps=2").replace("evaluate", "evaluate samples=100")
        if "import ion-quench" in text:
            write_ions(Path("ion-quench"))
        if name:
            (own_modules / name if language == "python" else Path(name)).write_text(text)
            invalidate_caches()
        elif language == "python":
            exec(text, {})
        elif language == "console":
            for line in text.splitlines():
                words = shlex.split(line.removeprefix("$ qdist "))
                assert main(words + ["--workers", "1"] * (words[0] in ("generate", "sample", "run"))) == 0, line
        else:
            assert (language, page.name) == ("sh", "cluster.md")  # stack/test_hosts.py runs it


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_else_a_page_names_exists(page):
    """The benchmarks take hours, and the two scripts are how these tests and `run quickstart` start."""
    text = EXAMPLE.sub("", page.read_text())
    for line in re.findall(r"^    (\S.*)", text, re.MULTILINE):
        assert "─" in line or line.startswith(("python -m benchmarks.", "scripts/")), f"no test runs {line}"
    for module in re.findall(r"python -m (benchmarks\.\w+)", text):
        import_module(module)
    for script in re.findall(r"\bscripts/[\w-]+", text):
        assert os.access(ROOT / script, os.X_OK)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        assert (linked := page.parent / (target or page.name)).exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text().lower().replace("`", "")


@pytest.mark.parametrize("module", ["qdist.schema.pauli", "qdist.schema.polynomial", "qdist.spins.ground_state"])
def test_docstring_examples_hold(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted and not failed
