"""What fundus and antrum look like: outlines for the Hu moments, and the range of each trait."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import cv2
import numpy as np
import yaml
from pydantic import Field, model_validator

from capsule_nav.perception.contours import closed_outlines, hu_distance, log_levels
from capsule_nav.perception.traits import DEPTH_TRAITS, IMAGE_TRAITS, Patches
from capsule_nav.settings.files import Section, read_yaml, validated
from capsule_nav.vectors import Array

SHIPPED = Path(__file__).parents[1] / "models" / "templates.yaml"
NAMES = ("fundus", "antrum")
_MOST_OUTLINES = 12
_OUTLINE_POINTS = 48
_USUAL = 3, 97  # the percentiles of the examples that a range spans
_LEAST_HU_LIMIT = 0.05
_WHOLE = 0.9  # the share of an example's outline that must be in view
_LEAST_CONTRAST = 0.08  # in log levels

Pixel = Annotated[int, Field(ge=-10_000, le=10_000)]
Outline = Annotated[tuple[Pixel, ...], Field(min_length=6, max_length=2000)]  # column, row, column, row, ...


class Template(Section):
    examples: int = Field(ge=1)  # how many frames it was made from
    hu_limit: float = Field(gt=0)  # the Hu distance that gives a confidence of one half
    ranges: dict[str, tuple[float, float]]  # a trait that is left out is not tested
    outlines: tuple[Outline, ...] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for trait, (low, high) in self.ranges.items():
            if trait not in IMAGE_TRAITS + DEPTH_TRAITS:
                raise ValueError(f"unknown trait '{trait}'; choose from {', '.join(IMAGE_TRAITS + DEPTH_TRAITS)}")
            if low > high or (trait in ("length", "elongation") and low <= 0):
                raise ValueError(f"'{trait}' must be [low, high], and above 0 for a length or an elongation")
        if missing := set(IMAGE_TRAITS) - set(self.ranges):
            raise ValueError(f"ranges lack {', '.join(sorted(missing))}")
        if any(len(outline) % 2 for outline in self.outlines) or not all(map(cv2.contourArea, self.contours)):
            raise ValueError("each outline must be pairs of column and row that enclose an area")
        return self

    @cached_property
    def contours(self) -> list[Array]:
        return [np.array(outline, np.int32).reshape(-1, 2) for outline in self.outlines]

    def shape_match(self, outline: Array) -> tuple[float, float]:
        """The Hu distance to the most similar outline, and the confidence that it gives."""
        distance = hu_distance(outline, self.contours)
        return distance, 0.5 ** min(distance / self.hu_limit, 50)


class Templates(Section):
    format_version: Literal[1]
    source: str
    fundus: Template
    antrum: Template

    @property
    def by_name(self) -> dict[str, Template]:
        return {name: getattr(self, name) for name in NAMES}


@dataclass(frozen=True)
class Example:
    outline: Array
    traits: dict[str, float]


def load_templates(path: Path | None) -> Templates:
    return validated(Templates, read_yaml(path or SHIPPED), path or SHIPPED)


def save_templates(templates: Templates, path: Path) -> None:
    path.write_text(
        yaml.safe_dump(templates.model_dump(mode="json"), default_flow_style=None, sort_keys=False, width=120)
    )


def example_at(image: Array, pixel: Array, depth: Array | None, field_of_view: float) -> Example | None:
    """The clearest whole outline around this column and row of a view."""
    levels, point = log_levels(image), (float(pixel[0]), float(pixel[1]))
    outlines = [
        outline for outline in closed_outlines(image, levels) if cv2.pointPolygonTest(outline, point, False) > 0
    ]
    if not outlines:
        return None
    patches = Patches(outlines, levels)
    if depth is not None:
        patches.measure(depth, field_of_view)
    traits = patches.traits
    contrast = np.hypot(traits["darkness"], 2 * traits["blueness"])
    usable = (patches.seen >= _WHOLE) & (contrast > _LEAST_CONTRAST) & np.isfinite(list(traits.values())).all(axis=0)
    clarity = np.where(usable, contrast * traits["evenness"] * traits["sharpness"].clip(0, 1), 0)
    best = int(clarity.argmax())
    if traits["evenness"][best] < 0.5 or not usable[best]:
        return None
    return Example(outlines[best], {trait: float(values[best]) for trait, values in traits.items()})


def template_from(examples: Sequence[Example], assumed: dict[str, tuple[float, float]]) -> Template:
    """`assumed` has ranges for the traits that the examples lack."""
    chosen = np.unique(np.linspace(0, len(examples) - 1, _MOST_OUTLINES).astype(int))
    outlines = {int(index): _thinned(examples[index].outline) for index in chosen}
    distances = [
        hu_distance(example.outline, others)
        for index, example in enumerate(examples)
        if (others := [outline for source, outline in outlines.items() if source != index])
    ]
    ranges = assumed | {
        trait: np.percentile([example.traits[trait] for example in examples], _USUAL).round(4).tolist()
        for trait in examples[0].traits
    }
    limit = round(max(float(np.percentile(distances or [0], 90)), _LEAST_HU_LIMIT), 4)
    points = tuple(tuple(outline.ravel().tolist()) for outline in outlines.values())
    return Template(examples=len(examples), hu_limit=limit, ranges=ranges, outlines=points)


def _thinned(outline: Array) -> Array:
    return outline[:: len(outline) // _OUTLINE_POINTS + 1] - outline.min(axis=0)
