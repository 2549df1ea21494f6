"""The file that `capsule-nav register` writes: where one stomach lies on the bench."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import Field

from capsule_nav.settings.files import Section, read_yaml, validated

MAX_RESIDUAL = 0.01

_Triple = tuple[float, float, float]


class BenchRegistration(Section):
    """Takes a point of the stomach's file, in metres, to the base frame: rotation, then shift."""

    format_version: Literal[1]
    stomach_sha256: str = Field(pattern="^[0-9a-f]{64}$")  # of the file's bytes; its name may be a patient's
    label: str | None
    units: Literal["mm", "cm", "m", "in"]
    rotation: _Triple  # rotation vector
    shift: _Triple
    residual: float = Field(ge=0, le=MAX_RESIDUAL)  # the largest of the points'


def read_registration(path: Path) -> BenchRegistration:
    return validated(BenchRegistration, read_yaml(path), path)


def write_registration(registration: BenchRegistration, path: Path) -> None:
    values = registration.model_dump(mode="json")
    path.write_text(yaml.safe_dump(values, sort_keys=False, default_flow_style=None))
