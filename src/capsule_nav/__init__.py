"""Autonomous stomach examination with a magnetically flown camera capsule. docs/api.md describes these names."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# onnxruntime otherwise starts to report usage to its maker as soon as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "OBSERVATION",
    "Controller",
    "InputError",
    "PlacedStomach",
    "Plan",
    "Planner",
    "PlugInError",
    "Policy",
    "Problem",
    "Rig",
    "Run",
    "Score",
    "generate_stomach",
    "load_rig",
    "load_stomach",
    "plan",
    "scan",
    "score",
]

if TYPE_CHECKING:
    from capsule_nav.api import (
        OBSERVATION,
        Controller,
        InputError,
        PlacedStomach,
        Plan,
        Planner,
        PlugInError,
        Policy,
        Problem,
        Rig,
        Run,
        Score,
        generate_stomach,
        load_rig,
        load_stomach,
        plan,
        scan,
        score,
    )
else:

    def __getattr__(name: str) -> object:
        """The API's libraries take seconds to import, which the command line's help must not wait for."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("capsule_nav.api"), name)

    def __dir__() -> list[str]:
        return __all__
