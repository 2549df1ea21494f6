"""Reading NIfTI and NRRD label maps, with the layers and segment names of 3D Slicer's .seg.nrrd."""

import gzip
import io
import itertools
import math
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from capsule_nav.errors import InputError
from capsule_nav.vectors import Array

MAX_VOXELS = 1_000_000_000  # of all layers together
MAX_BYTES = 2_000_000_000  # unpacked
_SLAB_BYTES = 330_000_000  # ITK holds two copies of what it reads of a NIfTI file
_MAX_LABELS = 200  # whole-body segmentations have about 120, and an 8-bit image has 256 shades


@dataclass(frozen=True)
class Segment:
    value: int
    layer: int
    name: str  # from the header, so it may name a patient: never store it
    voxels: int


@dataclass(frozen=True)
class LabelMap:
    layers: Array  # indexed by z, y, x and layer
    axes: Array  # columns: the step along each of the first three indices, in LPS, in the file's units
    origin: Array  # the first voxel's centre, likewise
    segments: list[Segment]

    def mask(self, segment: Segment) -> Array:
        return self.layers[..., segment.layer] == segment.value


def read_label_map(path: Path, suffix: str) -> LabelMap:
    try:
        with _reader(path, suffix) as reader:
            names, slabs = _segment_names(reader), [_read_slab(reader, *span) for span in _slabs(reader, suffix)]
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError("the compressed data are truncated or damaged") from error
    except RuntimeError as error:
        # ITK's message spans several lines and may quote the header.
        if "orthonormal" in str(error):
            raise InputError("the voxel axes are sheared, as by a tilted gantry; resample or save as NRRD") from error
        kind = "NRRD" if suffix == ".nrrd" else "NIfTI"
        raise InputError(f"not a valid {kind} file: it is truncated, damaged or of another format") from error

    _, axes, origin = slabs[0]
    if not abs(np.linalg.det(axes)) > 0:
        raise InputError("the header gives no valid voxel size")
    layers = np.concatenate([slab[0] for slab in slabs]) if slabs[1:] else slabs[0][0]
    segments = [
        Segment(value, layer, names.get((layer, value), ""), count)
        for layer in range(layers.shape[3])
        for value, count in _count_labels(layers[..., layer]).items()
    ]
    if len(segments) > _MAX_LABELS:
        raise _not_labels(f"{len(segments)} different values")
    if not segments:
        raise InputError("the label map is empty: every voxel is 0")
    return LabelMap(layers, axes, origin, segments)


@contextmanager
def _reader(path: Path, suffix: str) -> Iterator[sitk.ImageFileReader]:
    """It has read the header, which is within the limits."""
    with TemporaryDirectory() as folder, _silenced_stderr():
        # By its real name ITK might read a.nii for a.nii.gz, and would reject an extension in mixed case.
        link = Path(folder, "labels" + suffix)
        link.symlink_to(path.resolve())
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(link))
        reader.ReadImageInformation()
        if reader.GetDimension() not in (3, 4) or min(reader.GetSize()[:3]) < 2:
            raise InputError(f"a label map needs three dimensions, not {' x '.join(map(str, reader.GetSize()))}")
        if (count := _voxel_count(reader)) > MAX_VOXELS:
            raise InputError(f"the label map has {count} voxels and the limit is {MAX_VOXELS}; crop it")
        if max(_voxel_bytes(reader), path.stat().st_size) > MAX_BYTES:
            raise InputError(f"the voxels exceed the limit of {MAX_BYTES // 10**6} MB; save them as 8-bit integers")
        if reader.HasMetaDataKey("vox_offset"):
            needed = int(float(reader.GetMetaData("vox_offset"))) + count * int(reader.GetMetaData("bitpix")) // 8
            _check_complete(link, needed)
        yield reader


def _voxel_count(reader: sitk.ImageFileReader) -> int:
    return math.prod(reader.GetSize()) * reader.GetNumberOfComponents()


def _voxel_bytes(reader: sitk.ImageFileReader) -> int:
    return _voxel_count(reader) * sitk.Image([1, 1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()


def _slabs(reader: sitk.ImageFileReader, suffix: str) -> Iterator[tuple[int, int]]:
    """Ranges of z. ITK reads an NRRD file whole, whatever is asked of it."""
    depth = reader.GetSize()[2]
    count = 1 if suffix == ".nrrd" else min(math.ceil(_voxel_bytes(reader) / _SLAB_BYTES), depth)
    return itertools.pairwise(depth * index // count for index in range(count + 1))


def _read_slab(reader: sitk.ImageFileReader, first: int, end: int) -> tuple[Array, Array, Array]:
    """Its layers, axes and origin."""
    columns, rows, depth, *layers = reader.GetSize()
    if end - first < depth:
        reader.SetExtractIndex([0, 0, first, 0][: reader.GetDimension()])
        reader.SetExtractSize([columns, rows, end - first, *layers])
    image, size = reader.Execute(), reader.GetDimension()
    voxels = sitk.GetArrayViewFromImage(image)
    labels = _as_labels(np.moveaxis(voxels, 0, -1) if layers else voxels.reshape(*voxels.shape[:3], -1))
    axes = (np.reshape(image.GetDirection(), (size, size)) * image.GetSpacing())[:3, 2::-1]
    return labels, axes, np.array(image.GetOrigin()[:3])


def _check_complete(path: Path, needed: int) -> None:
    """ITK fills what a NIfTI file lacks with zeros, and does not say so."""
    with (gzip.open if path.suffix == ".gz" else io.open)(path, "rb") as file:
        file.seek(needed - 1)
        if not file.read(2):  # the byte past the end makes gzip compare its checksum
            raise InputError("the file is truncated: it has fewer voxels than its header says")


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """ITK's C libraries write to the file descriptor directly."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _as_labels(voxels: Array) -> Array:
    lowest, highest = voxels.min(), voxels.max()
    if not np.isfinite([lowest, highest]).all():
        raise InputError("the label map has non-finite voxels (NaN or infinity)")
    if lowest < 0 or highest >= 2**32:
        raise _not_labels(f"values from {lowest:g} to {highest:g}")
    labels = np.empty(voxels.shape, np.min_scalar_type(int(highest) + 1))
    for source, target in zip(voxels, labels, strict=True):
        # NIfTI's intensity scaling leaves labels slightly off whole numbers.
        target[:] = np.rint(source) if source.dtype.kind == "f" else source
        if source.dtype.kind == "f" and np.abs(source - target).max() > 0.05:
            raise _not_labels("fractional values")
    return labels


def _count_labels(layer: Array) -> dict[int, int]:
    counts: Counter[int] = Counter()
    for plane in map(np.ravel, layer):
        # Labels come in long runs, which are far fewer to sort than their voxels.
        ends = np.append(np.flatnonzero(plane[1:] != plane[:-1]), len(plane) - 1)
        values, runs = np.unique(plane[ends], return_inverse=True)
        voxels = np.bincount(runs, np.diff(ends, prepend=-1))
        counts.update({int(value): int(count) for value, count in zip(values, voxels, strict=True) if value})
        if len(counts) > _MAX_LABELS:
            break
    return dict(sorted(counts.items()))


def _not_labels(finding: str) -> InputError:
    return InputError(f"this is a CT or other image ({finding}), not a label map; segment the stomach first")


def _segment_names(reader: sitk.ImageFileReader) -> dict[tuple[int, int], str]:
    """Names by layer and label value. Before Slicer 4.11 each segment had a layer of its own, with the value 1."""
    header: dict[str, str] = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    names = {}
    for key, name in header.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            layer = header.get(f"Segment{match[1]}_Layer", str(match[1]))
            value = header.get(f"Segment{match[1]}_LabelValue", "1")
            if layer.isdecimal() and value.isdecimal():
                names[int(layer), int(value)] = name.strip()
    return names
