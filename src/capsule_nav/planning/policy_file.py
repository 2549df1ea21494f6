"""A trained policy as an ONNX file, which says what it observes and what its actions mean."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsule_nav.errors import InputError
from capsule_nav.onnx_files import open_network
from capsule_nav.vectors import Array

FORMAT_VERSION = "1"


class Interface(NamedTuple):
    task: str
    observation: dict[str, int]  # each part's name and size, in order
    actions: tuple[str, ...]

    def metadata(self) -> dict[str, str]:
        parts = [f"{name}[{size}]" for name, size in self.observation.items()]
        return {
            "policy_format": FORMAT_VERSION,
            "task": self.task,
            "observation": " ".join(parts),
            "actions": " ".join(self.actions),
        }


class PolicyFile:
    """Raises InputError unless the file is a policy with this interface."""

    def __init__(self, path: Path, interface: Interface) -> None:
        self._session = open_network(path)
        found = self._session.get_modelmeta().custom_metadata_map
        if found.get("policy_format") != FORMAT_VERSION:
            raise InputError(f"{path}: not a policy of format {FORMAT_VERSION}; see `capsule-nav train policy`")
        for key, needed in interface.metadata().items():
            if found.get(key) != needed:
                raise InputError(f"{path}: its {key} is {found.get(key)!r}, and {needed!r} is needed")
        self.training = json.loads(found.get("training", "{}"))

    def blank_memory(self, count: int) -> Array:
        """What `count` episodes remember at their start. Only a recurrent policy makes use of it."""
        return np.zeros((count, self._session.get_inputs()[1].shape[1]), np.float32)

    def act(self, observations: Array, memory: Array) -> tuple[Array, Array]:
        """The most likely actions, and the memory for the next call."""
        actions, memory = self._session.run(None, {"observation": observations, "memory": memory})
        return actions, memory
