"""A learner's settings, from config/training/ and a user's changes."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from capsule_nav.learning.choices import Algorithm, Task
from capsule_nav.settings.files import CONFIG_FOLDER, Section, overlaid, read_yaml, validated


class Recipe(Section):
    format_version: Literal[1]
    steps: int = Field(ge=1)
    minutes: float | None = Field(default=None, gt=0)  # stop then, if the steps are not done
    layers: list[PositiveInt]
    activation: Literal["swish", "relu", "tanh"] = "swish"
    learning_rate: float = Field(gt=0, le=1)
    schedule: Literal["linear", "constant"]
    environments: int = Field(ge=1, le=16384)
    stomachs: int = Field(default=64, ge=1, le=4096)  # for the coverage task
    # For the paper's tasks. Its steps cost more than its boundary does, so a final boundary teaches the EPM to flee.
    boundary_is_final: bool = False
    network: dict[str, bool | int | float] = Field(default_factory=dict)  # the policy's keyword arguments
    settings: dict[str, bool | int | float]  # the algorithm's


def load_recipe(task: Task, algorithm: Algorithm, path: Path | None = None, **changes: Any) -> Recipe:
    """The task's own recipe or else the paper's, under a user's file, under the changes that are not None."""
    own = CONFIG_FOLDER / "training" / f"{task}-{algorithm}.yaml"
    values = read_yaml(own if own.exists() else own.with_name(f"{algorithm}.yaml"))
    values = overlaid(values, read_yaml(path) if path else {})
    return validated(Recipe, values | {key: value for key, value in changes.items() if value is not None}, path or "")
