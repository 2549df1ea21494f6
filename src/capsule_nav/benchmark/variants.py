"""Named conditions from `variants.yaml`, crossed with planners and controllers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from capsule_nav.benchmark.metrics import METRICS
from capsule_nav.errors import InputError
from capsule_nav.settings.files import CONFIG_FOLDER, Section, read_yaml, validated
from capsule_nav.settings.rig import Rig
from capsule_nav.settings.scan import ControllerName, PlannerName, ProfileName, ScanOptions

EVERY = "all"


class Variant(Section):
    profile: ProfileName = ScanOptions.profile
    planners: list[PlannerName] = Field([ScanOptions.planner], min_length=1)
    controllers: list[ControllerName] = Field([ScanOptions.controller], min_length=1)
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

    @property
    def names(self) -> dict[str, str]:
        return {"variant": self.variant, "planner": self.planner.value, "controller": self.controller.value}

    def options(self, seed: int) -> ScanOptions:
        return ScanOptions(seed, self.planner, self.controller, self.profile)


def load_cases(
    rig: Rig,
    names: Sequence[str],
    file: Path | None = None,
    planners: Sequence[PlannerName] = (),
    controllers: Sequence[ControllerName] = (),
) -> list[Case]:
    """Planners and controllers, where given, replace those that the variants name."""
    variants: dict[str, Variant] = {}
    for path in filter(None, (CONFIG_FOLDER / "variants.yaml", file)):
        variants |= validated(_VariantFile, read_yaml(path), path).variants
    cases = []
    for name in dict.fromkeys(variants if EVERY in names else names):
        if name not in variants:
            raise InputError(f"unknown variant '{name}'; choose from {', '.join(variants)} or {EVERY}")
        variant = variants[name]
        changed = rig.changed(variant.rig, f"variant {name}")
        if not all(path.is_absolute() for path in (changed.array.calibration, changed.array.network) if path):
            raise InputError(f"variant {name}: give the array's calibration and network as absolute paths")
        pairs = product(planners or variant.planners, controllers or variant.controllers)
        for planner, controller in dict.fromkeys(pairs):
            figures = {
                key: each.get(controller) if isinstance(each, dict) else each for key, each in variant.paper.items()
            }
            paper = {key: figure for key, figure in figures.items() if figure is not None}
            cases.append(Case(name, planner, controller, variant.profile, changed, paper))
    return cases
