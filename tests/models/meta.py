"""A stand-in for a GPU: torch's `meta` device, with each tensor's values kept aside on the CPU.

Code sees tensors that are not on the CPU, and takes the paths that it would take on a GPU. Their results are real.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

META, CPU, aten = torch.device("meta"), torch.device("cpu"), torch.ops.aten
_COPIES = {aten._to_copy, aten.copy_}
_WAITS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._linalg_check_errors}
_WAITS |= {aten._unique2, aten.bincount, aten.repeat_interleave, aten._linalg_eigh}
_NO_KERNEL = {
    aten.empty,
    aten.empty_like,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
    aten._unsafe_view,
}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Watch(TorchDispatchMode):
    """It fails on an operation across devices, and counts the others and the times that the host would wait."""

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        self.operations, self.waits = Counter(), []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, operation.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        starts_there = any(tensor.is_meta for tensor in tensors)
        ends_there = kwargs["device"] == META if kwargs.get("device") else starts_there
        is_view = (operation.is_view or torch.Tag.inplace_view in operation.tags) and not args[0].is_sparse
        if is_view or not (starts_there or ends_there):
            return operation(*args, **kwargs)
        on_host = [tensor for tensor in tensors if tensor.is_cpu and tensor.ndim]
        if kind in _COPIES:
            is_queued = ends_there and (kwargs.get("non_blocking") or (kind is aten.copy_ and any(args[2:])))
            waits = (bool(on_host) or not ends_there) and not is_queued
        elif kind in _INDEXING:
            assert args[0].is_meta, f"{operation} indexes a tensor on the CPU with one that is not"
            waits = bool(on_host) or any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            assert not on_host, f"{operation} mixes devices"
            waits = kind in _WAITS
        self.waits += [operation] * waits
        self.operations[kind] += kind not in _NO_KERNEL
        own_args, own_kwargs = tree_map(_values, (args, kwargs))
        given = dict(zip(map(id, tree_leaves((own_args, own_kwargs))), tree_leaves((args, kwargs)), strict=True))

        def placed(result):
            if not isinstance(result, torch.Tensor):
                return result
            return given[id(result)] if id(result) in given else _stand_in(result) if ends_there else result

        return tree_map(placed, operation(*own_args, **own_kwargs))


class _Shortcuts(TorchFunctionMode):
    """For `meta`, torch drops the numbers that Python hands it before any operation is dispatched."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        is_there = bool(args) and isinstance(args[0], torch.Tensor) and args[0].is_meta
        if name == "new_tensor" and is_there:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(META)
        if name in ("tensor", "as_tensor") and kwargs.get("device") == META and not is_there:
            return function(*args, **kwargs | {"device": CPU}).to(META)
        if name in ("__getitem__", "__setitem__") and is_there:
            places = args[1] if isinstance(args[1], tuple) else (args[1],)
            places = tuple(_as_index(place) for place in places)
            values = [
                one if isinstance(one, torch.Tensor) else torch.tensor(one, dtype=args[0].dtype) for one in args[2:]
            ]
            return function(args[0], places, *values)
        if name == "tolist" and is_there:
            return args[0].cpu().tolist()
        return function(*args, **kwargs)


@contextmanager
def on_meta():
    # Autocast does not know the device.
    with patch("torch.autocast", lambda *_, **__: nullcontext()), _Shortcuts(), Watch() as watch:
        yield watch


def _as_index(place):
    if isinstance(place, torch.Tensor | slice | int) or place is None or place is ...:
        return place
    return torch.as_tensor(place, dtype=None if len(place) else torch.long).to(META)


def _stand_in(values):
    if values.is_sparse:
        values = values.coalesce()
        parts = (_stand_in(part) for part in (values._indices(), values._values()))
        return aten._sparse_coo_tensor_with_dims_and_tensors(
            2, 0, values.shape, *parts, dtype=values.dtype, layout=values.layout, device=META, is_coalesced=True
        )
    values = values.resolve_conj().resolve_neg()
    storage = torch.UntypedStorage(values.untyped_storage().nbytes(), device=META)
    storage.values = values.untyped_storage()
    return _like(values, storage)


def _values(given):
    if isinstance(given, torch.device) and given == META:
        return CPU
    if not isinstance(given, torch.Tensor) or not given.is_meta:
        return given
    if given.is_sparse:
        return torch.sparse_coo_tensor(_values(given._indices()), _values(given._values()), given.shape)
    if not given.numel():
        return torch.empty(given.shape, dtype=given.dtype)
    values = _like(given, given.untyped_storage().values)
    return values.conj() if given.is_conj() else values._neg_view() if given.is_neg() else values


def _like(tensor, storage):
    with _disable_current_modes():
        empty = torch.empty(0, dtype=tensor.dtype, device=storage.device)
        return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
