"""Landmark templates, from the twin or from a user's frames."""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.errors import InputError
from capsule_nav.optics import VIEW_SIZE, LensPose, camera_model, square_image
from capsule_nav.perception.templates import NAMES, Example, Templates, example_at, load_templates, template_from
from capsule_nav.settings.rig import Rig
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.lens_poses import random_lens_poses
from capsule_nav.vectors import Array

_FIRST_SEED = 2**32  # beyond those of scans and studies, so that they never meet these stomachs or looks
_LOOKS = 30  # for each stomach
_WALL_SPACING = 0.004
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def templates_from_twin(rig: Rig, stomachs: int, seed: int) -> Templates:
    rig = rig.changed({"camera": {"width": VIEW_SIZE, "height": VIEW_SIZE}, "disturbances": {"occlusions": []}})
    found = [pair for index in range(stomachs) for pair in _twin_examples(rig, _FIRST_SEED + seed + index)]
    examples = {name: [example for shown, example in found if shown == name] for name in NAMES}
    for name in NAMES:
        if not examples[name]:
            raise InputError(f"no frame showed the whole {name}; use more --stomachs, or a wider field of view")
    return _assembled(f"{stomachs} generated stomachs, seed {seed}", examples, {name: {} for name in NAMES})


def templates_from_frames(rig: Rig, folder: Path, skipped: Callable[[Path], None]) -> Templates:
    """`folder` holds fundus/ and antrum/, with the landmark over the middle of each image."""
    examples: dict[str, list[Example]] = {name: [] for name in NAMES}
    for name, paths in {name: _images_in(folder / name) for name in NAMES}.items():
        for path in paths:
            middle = np.full(2, VIEW_SIZE / 2)
            if example := example_at(square_image(_read(path)), middle, None, rig.camera.field_of_view):
                examples[name].append(example)
            else:
                skipped(path)
        if not examples[name]:
            raise InputError(f"{folder / name}: no image has a clear, whole outline around its middle")
    # Frames tell nothing of depth, and with no test of size any dark spot or tunnel would pass for the pylorus.
    shipped = {name: template.ranges for name, template in load_templates(None).by_name.items()}
    return _assembled(f"frames in {folder.resolve().name}", examples, shipped)


def pixel_showing(point: Array, lens: LensPose, depth: Array, rig: Rig) -> Array | None:
    """The column and row at which a square map of true depth shows a point of the wall, unless it is hidden."""
    optical = lens.to_optical(point)
    if optical[2] <= 0:
        return None
    pixel = np.rint(camera_model(rig).square(len(depth)).matrix[:2] @ optical / optical[2]).astype(int)
    if pixel.min() < 0 or pixel.max() >= len(depth):
        return None
    return pixel if abs(depth[pixel[1], pixel[0]] - optical[2]) < 0.1 * optical[2] else None


def _twin_examples(rig: Rig, seed: int) -> Iterator[tuple[str, Example]]:
    stomach, rng = generate_stomach(seed, rig), np.random.default_rng(seed)
    wall, camera = build_wall(stomach, _WALL_SPACING), SimulatedCamera(rig, stomach, rng)
    for name, point in zip(NAMES, (stomach.fundus, stomach.antrum), strict=True):
        for lens in random_lens_poses(rig, wall, rng, _LOOKS, facing=point):
            camera.restyle(rng)
            image, depth = camera.render(lens, 0.0)
            pixel = pixel_showing(point, lens, depth, rig)
            if pixel is not None and (example := example_at(image, pixel, depth, rig.camera.field_of_view)):
                yield name, example


def _assembled(
    source: str, examples: dict[str, list[Example]], assumed: dict[str, dict[str, tuple[float, float]]]
) -> Templates:
    return Templates(
        format_version=1, source=source, **{name: template_from(examples[name], assumed[name]) for name in NAMES}
    )


def _images_in(folder: Path) -> list[Path]:
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; the frames go in folders named fundus and antrum") from error
    if images := [path for path in paths if path.suffix.lower() in _IMAGE_SUFFIXES]:
        return images
    raise InputError(f"{folder}: holds no image ({', '.join(_IMAGE_SUFFIXES)})")


def _read(path: Path) -> Array:
    try:
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path}: not a readable image")
    return image
