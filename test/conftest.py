import os
import signal
from pathlib import Path

import numpy as np
import pytest
import trimesh
from hypothesis import settings

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.settings.rig import load_rig

# A shell ignores Ctrl-C in what it starts in the background, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def rig():
    return load_rig()


@pytest.fixture(scope="session")
def shared():
    """The folder of patients' data beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no shared data beside the checkout")
    return folder


@pytest.fixture(scope="session")
def stomach(rig):
    return generate_stomach(2, rig)


@pytest.fixture(scope="session")
def wall(stomach):
    return build_wall(stomach)


@pytest.fixture(scope="session")
def ball(rig):
    """Makes a spherical stomach that lies on the bench."""

    def make(radius, rig=rig):
        mesh = trimesh.creation.icosphere(4, radius).apply_translation(
            np.add(rig.bench.stomach_position, [0, 0, radius])
        )
        return Stomach.from_mesh(mesh.vertices, mesh.faces)

    return make
