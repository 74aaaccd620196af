"""A batch of tasks of Bloqade's analog library, as `save` writes it or as it is in Python."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_json
from qdist.formats.atoms import MICRONS_IN_A_METRE, AtomTask, FailedTask, Picture, Register, from_tasks
from qdist.formats.base import Format, Hints, Records
from qdist.formats.losses import with_status
from qdist.formats.nodes import Node, json_kind, leaves, part_of

_FINISHED = ("Completed", "Partial")


class Bloqade(Format):
    def recognises(self, path: Path) -> bool:
        return json_kind(path) == "bloqade"

    def read(self, path: Path, hints: Hints) -> Records:
        return from_bloqade(read_json(path), hints, path)


def is_bloqade(given: Any) -> bool:
    """Whether it is a batch or one of its tasks."""
    node = Node.of(given, "")
    tasks = node.get("tasks").value
    if isinstance(tasks, Mapping) and tasks:
        return hasattr(next(iter(tasks.values())), "task_result_ir")
    return bool(node.get("task_result_ir")) or (node.value is not given and tasks is not None)


def from_bloqade(given: Any, hints: Hints, source: object) -> Records:
    """From a batch, a task, or a list of them."""
    whole = Node.of(given, source)
    batches = whole.each("batch") if isinstance(given, list | tuple) else [whole]
    return from_tasks([_task(task, hints) for batch in batches for task in _tasks(batch)], hints, source)


def _tasks(batch: Node) -> list[Node]:
    tasks = batch.get("tasks")
    if not tasks and not batch.get("metadata"):
        raise QdistError(f"{batch} is no batch of tasks; save what Bloqade's run() or run_async() gives.")
    if not tasks:
        return [batch]
    pairs = list(tasks.value.items()) if isinstance(tasks.value, Mapping) else tasks.listed()
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise tasks.fault("pairs of a number and a task")
    return [Node.of(task, f"{batch}, task {number!s:.20}") for number, task in pairs]


def _task(task: Node, hints: Hints) -> AtomTask | FailedTask:
    if not task.get("metadata") and not task.get("task_ir"):
        raise task.fault("a task")
    result = task.get("task_result_ir")
    if (status := result.get("task_status").value or "Unsubmitted") not in _FINISHED:
        return FailedTask(with_status(status))
    pictures: list[Picture] = []
    for shot in result.get("shot_outputs").listed():
        own = part_of(shot, "shot_status") or "missing"
        failure = None if own == "Completed" else own
        pictures.append((failure, part_of(shot, "pre_sequence"), part_of(shot, "post_sequence")))
    register, pulses = _program(task)
    return AtomTask.of(task, pictures, register, hints, dict(leaves(task.get("metadata").mapping())), pulses.value)


def _program(task: Node) -> tuple[Register, Node]:
    """The traps and the pulses. Each backend keeps them in its own place."""
    if emulated := task.get("emulator_ir"):
        return Register.read(emulated.at("register.geometry"), 1), emulated.get("pulses")
    if program := task.at("task_ir.program"):
        return Register.read(program.at("setup.ahs_register"), MICRONS_IN_A_METRE), program.get("hamiltonian")
    traps = Register.read(task.at("task_ir.lattice"), MICRONS_IN_A_METRE)
    if decoder := task.get("parallel_decoder"):
        traps = replace(traps, copies=_copies(decoder.get("mapping"), traps))
    return traps, task.at("task_ir.effective_hamiltonian")


def _copies(mapping: Node, register: Register) -> np.ndarray:
    """The traps of each copy. The decoder's own `locations_per_cluster` is wrong: it holds the number of copies."""
    names = ("cluster_index", "cluster_location_index", "global_location_index")
    clusters, sites, traps = (
        replace(mapping, value=[part_of(entry, name) for entry in mapping.listed()]).numbers(*shape)
        for name, shape in zip(names, [(-1, 2), (-1,), (-1,)], strict=True)
    )
    copy = np.unique(clusters, axis=0, return_inverse=True)[1].ravel()
    order, count = np.lexsort((sites, copy)), copy.max() + 1
    each = len(order) // count
    is_whole = np.array_equal(sites[order], np.tile(np.arange(each), count))
    if is_whole and np.array_equal(np.sort(traps), np.arange(len(register.filling))):
        copies = traps[order].astype(int).reshape(count, each)
        if (register.filling[copies] == register.filling[copies[0]]).all():
            return copies
    raise mapping.fault("a division of the traps into equal copies")
