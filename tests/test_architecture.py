import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import qdist

PACKAGE = Path(qdist.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"api", "cli"},
    {"jobs"},
    {"evaluation"},
    {"inference"},
    {"importing", "simulation", "training", "results"},
    {"pool", "uncertainty", "reports"},
    {"formats", "shadows", "models"},
    {"evolution"},
    {"shards", "properties", "spins", "bosons", "tracking"},
    {"mps", "moments", "stored"},
    {"schema", "outputs", "number_tables", "typed_text"},
    {"files"},
    {"settings", "storage", "extensions", "environment"},
    {"errors", "progress", "seeds", "devices"},
]
ENGINES = {"ray": "pool", "deepspeed": "training", "wandb": "tracking", "webdataset": "shards", "quimb": "mps"}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}


def room_of(module):
    return [*module.split("."), "__init__"][1]


def imports():
    """(module, what it imports), also inside functions and for type checking."""
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                named = (f"{node.module}.{alias.name}" for alias in node.names if alias.name != "__version__")
                yield from ((module, name if name in MODULES else node.module) for name in named)


def test_imports_point_one_way():
    depth = {room: number for number, layer in enumerate(LAYERS) for room in layer}
    assert set(depth) == set(map(room_of, MODULES))
    for module, name in imports():
        if name in MODULES and room_of(name) != room_of(module) and (room_of(module), name) != ("cli", "qdist"):
            assert depth[room_of(name)] > depth[room_of(module)], f"{module} imports {name}"


def test_no_modules_import_each_other_in_a_cycle():
    order = TopologicalSorter()
    for module, name in imports():
        order.add(module, name)
    assert set(MODULES) - {"qdist"} >= {name for name in order.static_order() if name.startswith("qdist.")}


def test_each_engine_is_imported_in_one_room():
    for module, name in imports():
        assert ENGINES.get(name.partition(".")[0], room_of(module)) == room_of(module), f"{module} imports {name}"


def test_only_evaluation_and_export_can_reach_the_labels():
    readers = {module for module, name in imports() if name == "qdist.shards.labels"}
    assert {module for module in readers if room_of(module) != "evaluation"} == {"qdist.jobs.export"}


def test_each_job_is_a_command_and_asks_at_most_once_whether_it_has_maps():
    jobs = {path.stem: path.read_text() for path in PACKAGE.glob("jobs/[!_]*.py")}
    assert set(jobs) == {name for name in qdist.__all__ if name.islower()}
    for name, text in jobs.items():
        assert len(re.findall(r"isinstance\(\w+, (?:Map|Record)\w+\)|holds_maps\(", text)) <= 1, name


def test_only_results_spell_an_errors_key():
    for path in PACKAGE.rglob("*.py"):
        assert path.parent.name == "results" or not re.search(r"[}\"']_error", path.read_text()), path


def test_small_jobs_start_no_cluster_and_import_no_deepspeed(tmp_path):
    code = """if True:
        import sys
        from qdist.cli import main

        def loaded(*words):
            assert main([*words, "--overwrite", "--out", sys.argv[1]]) == 0
            return {"torch", "ray", "deepspeed", "wandb", "qutip"} & set(sys.modules)

        assert not loaded("estimate", "ising")
        for run in ("ising-masked", "ising-rnn"):
            assert loaded("predict", run, "--conditions", "ising/conditions.npy") == {"torch"}
        for run in ("maps-lindblad", "maps-swin"):
            assert loaded("mitigate", run, "maps") == {"torch"}
        import torch, webdataset
        assert issubclass(webdataset.WebDataset, torch.utils.data.IterableDataset)
    """
    folder = Path(__file__).parent / "released" / "v1"
    subprocess.run([sys.executable, "-c", code, tmp_path / "found.npz"], cwd=folder, check=True)


def test_help_imports_no_heavy_library():
    code = "import sys, qdist.cli; assert not {'numpy', 'torch', 'pydantic', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
