"""Wigner maps as a lab saves them: an .npz file, or .npy files, one an array.

Axis order, units and scale cannot be told from a square grid, so a file that is not in qdist's keys must state them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.schema.maps import Grid, Maps, MapSpace, pixel_noise
from qdist.schema.polynomial import Polynomial
from qdist.settings import Settings, check

MAX_HOLES = 0.05
_OTHER_NAMES = {"q": ("x", "xvec", "xvector", "re"), "p": ("y", "yvec", "yvector", "im")}
Arrays = dict[str, np.ndarray]


class Conventions(Settings):
    order: Literal["pq", "qp"] | None = None
    """Of the last two axes."""
    units: Literal["q", "alpha"] | None = None
    """Of the axes' values: q = √2 Re α, or α itself."""
    scale: Literal["density", "parity"] | None = None
    """A density integrates to 1 over the axes as given; a parity is 1 for the vacuum at the origin."""
    contrast: float | None = Field(None, gt=0, le=2)
    offset: float | None = Field(None, gt=-1, lt=1)
    """The parity measured is `contrast` times the true one, plus `offset`."""
    echo: bool | None = None
    """Of fiducial pairs: whether H ran backwards for the second half of τ, as by default."""
    rates: tuple[float, ...] | None = None
    time: float | None = Field(None, ge=0)
    shots: int | None = Field(None, ge=1)
    hamiltonian: str | None = None


@dataclass(frozen=True)
class MapFile:
    maps: Maps
    """Of fiducial pairs, their `time` is τ."""
    reference: np.ndarray | None
    time: np.ndarray
    notes: tuple[str, ...]


def names_maps(names: Iterable[object]) -> bool:
    return bool({"wigner", "noisy"} & {str(name).lower() for name in names})


def holds_maps(paths: Sequence[Path]) -> bool:
    return paths[0].suffix.lower() == ".npz" and names_maps(read_arrays(paths[0], names_only=True))


def read_map_files(paths: Sequence[Path], stated: Conventions) -> MapFile:
    files = [file for path in paths for file in (sorted(path.glob("*.npy")) if path.is_dir() else [path])]
    arrays: Arrays = {}
    for file in files:
        for name, array in read_arrays(file).items():
            if (key := (name or file.stem).lower()) in arrays:
                raise QdistError(f"{file} has a second array {key!r}; join the files' arrays, or import them apart.")
            arrays[key] = array
    return read_maps(arrays, stated, str(paths[0]))


def read_maps(arrays: Arrays, stated: Conventions, source: str) -> MapFile:
    try:
        return _read(arrays, stated)
    except QdistError as error:
        raise QdistError(f"{source}: {error}") from None


def _read(arrays: Arrays, stated: Conventions) -> MapFile:
    key = _maps_key(arrays)
    if not (key in ("wigner", "noisy") and {"q", "p"} <= set(arrays)) and None in (
        stated.order,
        stated.units,
        stated.scale,
    ):
        raise QdistError(
            "its arrays do not have qdist's names, so state order=pq or qp (of the maps' axes), units=q or alpha, "
            "and scale=density or parity."
        )
    axes = [_axis(arrays, name) * (2**0.5 if stated.units == "alpha" else 1) for name in "qp"]
    grid = check(Grid, {name: (axis.min(), axis.max(), len(axis)) for name, axis in zip("qp", axes, strict=True)})
    rates = np.ravel(_numbers(arrays, "rates", stated.rates, ()))
    shots = np.unique(_numbers(arrays, "shots", stated.shots, ()))
    hamiltonian = stated.hamiltonian or str(arrays.get("hamiltonian", "")) or None
    if hamiltonian:
        Polynomial.parse(hamiltonian)
    # The parity's noise grows as its contrast is divided out.
    contrast, offset = stated.contrast or 1, stated.offset or 0
    counted = max(1, round(shots.min() * contrast**2)) if shots.any() else None
    space = check(
        MapSpace,
        {"grid": grid, "rates": rates.tolist(), "hamiltonian": hamiltonian, "shots": counted},
        {"contrast": stated.contrast, "offset": stated.offset, "echo": _echo(arrays, stated)},
    )
    notes: list[str] = []

    def standard(name: str, *inner: int) -> np.ndarray:
        maps = _numbers(arrays, name, None, None, finite=False)
        maps = maps.swapaxes(-1, -2) if stated.order == "qp" and maps.ndim > 1 else maps
        if maps.shape[-2:] != grid.shape:
            raise QdistError(f"{name} has shape {arrays[name].shape}, and p and q have {grid.shape}; check order=.")
        count = int(np.prod(inner))
        if (
            not maps.size
            or maps.ndim > 3 + len(inner)
            or (count > 1 and maps.shape[-3:-2] != inner)
            or (maps.ndim == 4 and maps.shape[1] != count)
        ):
            raise QdistError(
                f"{name} has shape {arrays[name].shape}; give {('B', *inner, *grid.shape)}, a map for each rate."
            )
        maps = maps.reshape(-1, *inner, *grid.shape)[..., np.argsort(axes[1]), :][..., np.argsort(axes[0])]
        per_area = 1 / np.pi if stated.scale == "parity" else 0.5 if stated.units == "alpha" else 1
        return _filled(((maps * per_area - offset / np.pi) / contrast).astype(np.float32), name, notes)

    wigner = standard(key, max(1, len(rates)))
    wigner = wigner[:, np.argsort(rates)] if len(rates) else wigner
    reference = standard("reference") if key == "noisy" else None
    time = _times(arrays, "time", stated.time, len(wigner), 0 if not len(rates) else None)
    if reference is None:
        return MapFile(Maps(space, wigner, time), None, time, tuple(notes))
    if len(reference) != len(wigner) or not len(rates):
        raise QdistError(f"fiducial pairs need rates, and a reference for each of the {len(wigner)} rows of noisy.")
    return MapFile(
        Maps(space, wigner, _times(arrays, "tau", None, len(wigner), None), True), reference, time, tuple(notes)
    )


def _echo(arrays: Arrays, stated: Conventions) -> bool:
    echo = np.asarray(arrays.get("echo", True) if stated.echo is None else stated.echo)
    if echo.size != 1 or echo.dtype.kind not in "biu":
        raise QdistError("its array 'echo' must be one value, true or false; mend it, or state echo=.")
    return bool(echo.item())


def _maps_key(arrays: Arrays) -> str:
    keys = sorted({"noisy", "wigner"} & set(arrays)) or [k for k, a in arrays.items() if a.ndim > 1]
    if len(keys) != 1:
        raise QdistError(
            f"cannot tell which of its arrays ({', '.join(arrays):.80}) holds the maps; name one 'wigner'."
        )
    return keys[0]


def _numbers(arrays: Arrays, name: str, stated: object, default: object, *, finite: bool = True) -> np.ndarray:
    values = np.asarray(next(v for v in (stated, arrays.get(name), default, "") if v is not None))
    if values.dtype.kind not in "fiu" or (finite and not np.isfinite(values).all()):
        raise QdistError(f"it needs an array {name!r} of real, finite numbers; add or mend it.")
    return values


def _axis(arrays: Arrays, name: str) -> np.ndarray:
    key = next((key for key in _OTHER_NAMES[name] if key in arrays and name not in arrays), name)
    axis = np.ravel(_numbers(arrays, key, None, None)).astype(float)
    if len(axis) < 2 or np.ptp(np.diff(axis)) > 2e-3 * abs(axis[1] - axis[0]):
        raise QdistError(f"the axis {key!r} must list evenly spaced values, rising or falling; resample the maps.")
    return axis


def _times(arrays: Arrays, name: str, stated: float | None, count: int, default: float | None) -> np.ndarray:
    values = np.ravel(_numbers(arrays, name, stated, default)).astype(float)
    if len(values) not in (1, count) or (values < 0).any():
        raise QdistError(f"{name} must be one number, or {count}, one for each row of maps, and not negative.")
    return np.round(np.broadcast_to(values, count), 12)


def _filled(maps: np.ndarray, name: str, notes: list[str]) -> np.ndarray:
    """Pixels that were not measured, as the mean of the measured ones around them."""
    if not (holes := ~np.isfinite(maps)).any():
        return maps
    from scipy.ndimage import gaussian_filter

    if (worst := holes.mean((-1, -2)).max()) > MAX_HOLES:
        raise QdistError(
            f"a map in {name} lacks {worst:.0%} of its pixels, past the limit of {MAX_HOLES:.0%}; crop the grid."
        )
    sums, weights = (gaussian_filter(a, 0.6, axes=(-2, -1), radius=4) for a in (np.where(holes, 0, maps), 1.0 - holes))
    notes.append(f"{holes.sum():,} pixels of {name} were not finite, and were filled in from their neighbours")
    return np.where(holes, sums / weights.clip(1e-30), maps).astype(np.float32)


def integral_fault(maps: Maps, *, calibrated: bool = True) -> str | None:
    """What to say if the maps' integrals, allowing for the window and for shot noise, are not 1.

    Unless they must be `calibrated`, it allows for any contrast and offset that a laboratory may have.
    """
    grid = maps.space.grid
    integrals = grid.integral(maps.wigner).mean(1)
    noise = (
        pixel_noise(maps.wigner, maps.space.shots)
        * grid.steps.prod()
        * np.sqrt(np.prod(grid.shape) / maps.wigner.shape[1])
    )
    lowest, highest = (0.75, 1.1) if calibrated else (0.3, 1.6)
    excess = np.maximum(lowest - integrals, integrals - highest) - 4 * noise
    if not calibrated:
        above_background = integrals - np.median(maps.wigner, (1, 2, 3)) * grid.integral(np.ones(grid.shape))
        excess = np.minimum(excess, np.maximum(lowest - above_background, above_background - highest) - 4 * noise)
    if excess.max() <= 0:
        return None
    row = excess.argmax()
    fault = f"the integral of map {row} is {integrals[row]:.3g}, far from 1 in the units given"
    return f"{fault}; check the settings units, scale and contrast"
