"""How a run's rig differs from the default one, on which published figures and outside checks rest."""

from collections.abc import Iterator
from typing import Any

from capsule_nav.settings.rig import Rig, load_rig

# An outside check of a run folder assumes the default bodies and camera, and a rigid wall.
_ASSUMED = (
    "arm.",
    "epm.",
    "capsule.",
    "tether.length",
    "wall.max_",
    "camera.field_of_view",
    "camera.range",
    "camera.sharp_",
    "disturbances.capsule_mass",
    "disturbances.epm_moment",
    "disturbances.peristalsis.depth",
)


def changed_settings(rig: Rig) -> dict[str, tuple[Any, Any]]:
    """By dotted name: the value in this rig, and the default."""
    ours, defaults = (dict(_leaves(each.model_dump(mode="json"))) for each in (rig, load_rig()))
    return {name: (value, defaults.get(name)) for name, value in ours.items() if value != defaults.get(name)}


def self_scored_because(rig: Rig) -> list[str]:
    """The settings that only this product's own scoring takes into account."""
    return [name for name in changed_settings(rig) if name.startswith(_ASSUMED)]


def _leaves(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
