"""`qdist import --format wigner`: a lab's fiducial pairs, or its plain maps, become a dataset."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.files import sha256_of
from qdist.formats.wigner import Conventions, MapFile, integral_fault, read_map_files
from qdist.outputs import OutputFolder, PathLike
from qdist.reports.page import PAGE, Page, write_page
from qdist.settings import Overrides, check
from qdist.shards.dataset import Dataset
from qdist.shards.manifest import Block
from qdist.shards.writer import SHARD_BYTES, in_shards, write_dataset, write_shard


class MapImportSettings(Conventions):
    test_fraction: float = Field(0, ge=0, le=1)
    """Of the references, the last ones. Maps that come without references are all for testing."""


def import_maps(paths: Sequence[Path], out: PathLike, *layers: Overrides | None) -> Dataset:
    from qdist.reports.map_plots import gallery_figure  # it brings matplotlib
    from qdist.reports.plots import draw

    chosen = check(MapImportSettings, *layers)
    file = read_map_files(paths, chosen)
    maps, rows, fault = file.maps, _rows_by_state(file), integral_fault(file.maps)
    if file.reference is not None and (
        gross := integral_fault(maps, calibrated=False)
    ):  # a model would learn from them
        raise QdistError(f"{paths[0]}: {gross}.")
    trained = 0 if file.reference is None else len(rows) - round(chosen.test_fraction * len(rows))
    blocks = [Block(condition=state, start=0, shots=len(own)) for state, own in enumerate(rows)]
    size = max(1, SHARD_BYTES * len(rows) // maps.wigner.nbytes)
    plans = in_shards("train", blocks[:trained], size) + in_shards("test", blocks[trained:], size)

    def arrays_of(block: Block) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        own = rows[block.condition]
        reference = {} if file.reference is None else {"reference": file.reference[own[0]]}
        return reference | {"noisy": maps.wigner[own], "tau": maps.time[own], "time": file.time[own]}, {}

    # A state has no name here, so a number made from its map tells a later evaluation whether a run has seen it.
    first = maps.wigner[:, 0] if file.reference is None else file.reference
    conditions = np.array([[int(sha256_of(first[own[0]])[:12], 16)] for own in rows], float)
    recipe = {"format": "wigner", "pairs": file.reference is not None, **chosen.model_dump(mode="json")}
    content = maps.space.model_dump_json() + sha256_of(maps.wigner, first, maps.time, file.time)
    identity = {"command": "import", **recipe, "data_sha256": sha256_of(content)}
    notes = [*file.notes, *filter(None, [fault])]
    with OutputFolder.checked(out, identity).claimed() as folder:
        findings = [f"{note[0].upper()}{note[1:]}." for note in notes] or ["Every map integrates to about 1."]
        page = Page(f"{len(first):,} {maps.space}.", findings, {}, {}, {}, draw(lambda: gallery_figure(maps), {}))
        write_page(folder, paths[0].name, page)
        return write_dataset(
            folder,
            plans,
            lambda missing: (write_shard(folder, plan, conditions, arrays_of) for plan in missing),
            space=maps.space,
            conditions=conditions,
            origin="measured",
            recipe=recipe,
            seed=None,
            notes=[*notes, f"{PAGE} in its folder shows the maps as they were read"],
        )


def _rows_by_state(file: MapFile) -> list[list[int]]:
    """Pairs that share a reference are one state, and stay on one side of every split."""
    if file.reference is None:
        return [[row] for row in range(len(file.time))]
    rows: dict[str, list[int]] = {}
    for row, reference in enumerate(file.reference):
        rows.setdefault(sha256_of(reference), []).append(row)
    return list(rows.values())
