"""Named conditions from `variants.yaml`, crossed with planners and controllers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.benchmark.jobs import Here, named_files
from capsule_nav.benchmark.metrics import METRICS
from capsule_nav.errors import InputError
from capsule_nav.settings.abnormality import Abnormality
from capsule_nav.settings.files import CONFIG_FOLDER, Section, read_yaml, validated
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import ControllerName, PlannerName, ProfileName, ScanOptions
from capsule_nav.signals import Placement
from capsule_nav.vectors import normalized

EVERY = "all"


class Displacement(Section):
    """How the simulated stomach differs from the planned one. The seed picks the directions, and the scale's sign."""

    shift: float = Field(0.0, ge=0, le=0.05)
    turn: float = Field(0.0, ge=0, le=0.5)
    scale: float = Field(0.0, ge=0, le=0.3)

    def applied(self, stomach: Stomach, seed: int) -> Stomach:
        rng, centre = np.random.default_rng([seed, len(stomach.faces)]), stomach.mesh.center_mass
        direction, axis = normalized(rng.normal(size=(2, 3)))
        rotation, scale = Rotation.from_rotvec(self.turn * axis).as_matrix(), 1 + self.scale * rng.choice([-1, 1])
        return stomach.moved(Placement(rotation, scale, centre + self.shift * direction - scale * rotation @ centre))


class Variant(Section):
    profile: ProfileName = ScanOptions.profile
    planners: list[PlannerName] = Field([ScanOptions.planner], min_length=1)
    controllers: list[ControllerName] = Field([ScanOptions.controller], min_length=1)
    perception: bool = ScanOptions.perception
    policy: Path | None = None
    abnormality: Abnormality | None = None
    foreseen: bool = True
    actual: Displacement | None = None
    rig: dict[str, Any] = Field({})
    paper: dict[str, float | str | dict[ControllerName, float | str]] = Field({})

    @field_validator("planners", "controllers", mode="before")
    @classmethod
    def _spell_out(cls, names: Any, info: ValidationInfo) -> Any:
        if names == EVERY:
            return [*PlannerName] if info.field_name == "planners" else [*ControllerName]
        return [names] if isinstance(names, str) else names

    @field_validator("paper")
    @classmethod
    def _check_columns(cls, figures: dict[str, Any]) -> dict[str, Any]:
        if unknown := figures.keys() - METRICS.keys():
            raise ValueError(f"unknown column '{min(unknown)}'; choose from {', '.join(METRICS)}")
        return figures


class _VariantFile(Section):
    format_version: Literal[1]
    # The names become folders.
    variants: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$", max_length=60)], Variant]


@dataclass(frozen=True, eq=False)
class Case:
    """One variant with one planner and one controller: a row of the summary."""

    variant: str
    planner: PlannerName
    controller: ControllerName
    profile: ProfileName
    rig: Rig
    paper: dict[str, float | str]
    perception: bool = ScanOptions.perception
    actual: Displacement | None = None
    policy: Path | None = None
    abnormality: Abnormality | None = None
    foreseen: bool = True

    @property
    def names(self) -> dict[str, str]:
        return {"variant": self.variant, "planner": self.planner.value, "controller": self.controller.value}

    @property
    def files(self) -> list[Path]:
        return named_files(self.rig) + ([self.policy] if self.policy else [])

    def options(self, seed: int, here: Here = Path) -> ScanOptions:
        policy = str(here(self.policy)) if self.policy else ScanOptions.policy
        return ScanOptions(seed, self.planner, self.controller, self.profile, policy, self.perception)


def load_cases(
    rig: Rig,
    names: Sequence[str],
    file: Path | None = None,
    planners: Sequence[PlannerName] = (),
    controllers: Sequence[ControllerName] = (),
    perception: bool = True,
    policy: Path | None = None,
) -> list[Case]:
    """Planners, controllers and the policy, where given, replace those that the variants name."""
    variants: dict[str, Variant] = {}
    for path in filter(None, (CONFIG_FOLDER / "variants.yaml", file)):
        variants |= validated(_VariantFile, read_yaml(path), path).variants
    cases = []
    for name in dict.fromkeys(variants if EVERY in names else names):
        if name not in variants:
            raise InputError(f"unknown variant '{name}'; choose from {', '.join(variants)} or {EVERY}")
        variant = variants[name]
        changed = rig.changed(variant.rig, f"variant {name}")
        flown: dict[str, Any] = {
            "perception": perception and variant.perception,
            "policy": policy.resolve() if policy else variant.policy,
            "actual": variant.actual,
            "abnormality": variant.abnormality,
            "foreseen": variant.foreseen,
        }
        pairs = product(planners or variant.planners, controllers or variant.controllers)
        for planner, controller in dict.fromkeys(pairs):
            figures = {
                key: each.get(controller) if isinstance(each, dict) else each for key, each in variant.paper.items()
            }
            paper = {key: figure for key, figure in figures.items() if figure is not None}
            cases.append(Case(name, planner, controller, variant.profile, changed, paper, **flown))
        if not all(path.is_absolute() for path in cases[-1].files):
            raise InputError(f"variant {name}: give the files that it names as absolute paths")
    return cases
