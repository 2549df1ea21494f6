"""The recording that `capsule-nav calibrate` reads: a NumPy .npz archive, described in docs/calibration.md."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsule_nav.errors import InputError
from capsule_nav.signals import ArmState, ArrayFrame
from capsule_nav.vectors import Array

FORMAT_VERSION = 1
MAX_BYTES = 200_000_000  # unpacked
MAX_FIELD = 1.0  # no magnetometer of this kind reads a tesla


class Sweep(NamedTuple):
    arm: Array  # (readings, 13) time on the arm's clock, six angles and six speeds
    time: Array  # (frames,) on the array's clock
    field: Array  # (frames, sensors, 3)
    age: Array  # (frames, sensors)
    with_capsule: Array  # (frames,) whether the capsule lay over the array

    @classmethod
    def of(cls, empty: Sequence[ArmState | ArrayFrame], with_capsule: Sequence[ArmState | ArrayFrame]) -> "Sweep":
        """From what the devices sent with no capsule near, and then with one."""
        events = [(event, False) for event in empty] + [(event, True) for event in with_capsule]
        arm = [[e.time, *e.angles, *e.speeds] for e, _ in events if isinstance(e, ArmState)]
        frames = [(e.time, e.field, e.age, present) for e, present in events if isinstance(e, ArrayFrame)]
        return cls(np.array(arm), *map(np.array, zip(*frames, strict=True)))


def write_sweep(sweep: Sweep, path: Path) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **sweep._asdict())


def read_sweep(path: Path, sensors: int) -> Sweep:
    arrays = _read_arrays(path)
    if not np.array_equal(arrays["format_version"].ravel(), [FORMAT_VERSION]):
        raise InputError(f"{path}: format_version must be {FORMAT_VERSION}")
    frames, readings = arrays["time"].size, max(arrays["arm"].shape[:1], default=0)
    shapes = ((readings, 13), (frames,), (frames, sensors, 3), (frames, sensors), (frames,))
    for name, shape in zip(Sweep._fields, shapes, strict=True):
        if arrays[name].shape != shape or 0 in shape:
            raise InputError(f"{path}: '{name}' must be filled and have the shape {shape}, not {arrays[name].shape}")
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"{path}: '{name}' holds a value that is not finite")
    sweep = Sweep(*(arrays[name] for name in Sweep._fields))
    for name, times in (("arm", sweep.arm[:, 0]), ("time", sweep.time)):
        if (np.diff(times) <= 0.0).any():
            raise InputError(f"{path}: the times in '{name}' must rise")
    if np.abs(sweep.field).max() > MAX_FIELD:
        raise InputError(f"{path}: 'field' must be in tesla, but reaches {np.abs(sweep.field).max():.4g}")
    return sweep._replace(with_capsule=sweep.with_capsule != 0.0)


def _read_arrays(path: Path) -> dict[str, Array]:
    names = ("format_version", *Sweep._fields)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: a sweep may unpack to at most {MAX_BYTES} bytes")
        with np.load(path) as arrays:
            if missing := [name for name in names if name not in arrays]:
                raise InputError(f"{path}: lacks the array '{missing[0]}'")
            return {name: np.array(arrays[name], dtype=float, order="C") for name in names}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, ValueError, TypeError, MemoryError) as error:
        raise InputError(f"{path}: not a NumPy .npz archive of numbers: {error}") from error
