import ast
import subprocess
import sys
from pathlib import Path

import qdist

PACKAGE = Path(qdist.__file__).parent
LAYERS = [
    {"cli"},
    {"jobs"},
    {"pool", "training", "reports"},
    {"tracking", "models", "formats"},
    {"shards", "spins", "bosons"},
    {"mps", "shadows"},
    {"schema"},
]
ENGINES = {"ray": "pool", "deepspeed": "training", "wandb": "tracking", "webdataset": "shards"}


def imports():
    for path in PACKAGE.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]:
                    yield path.relative_to(PACKAGE).parts[0], name


def test_imports_point_one_way():
    depth = {room: number for number, layer in enumerate(LAYERS) for room in layer}
    for room, name in imports():
        other = [*name.split("."), ""][1]
        if name.startswith("qdist.") and other in depth and other != room:
            assert depth[other] > depth[room], f"{room} imports {name}"


def test_each_engine_is_imported_in_one_room():
    for room, name in imports():
        assert ENGINES.get(name.partition(".")[0], room) == room, f"{room} imports {name}"


def test_training_cannot_reach_the_labels():
    assert not [room for room, name in imports() if name == "qdist.shards.labels" and room != "jobs"]
    assert "labels" not in (PACKAGE / "jobs" / "train.py").read_text()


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
