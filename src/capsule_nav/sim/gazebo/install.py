"""Where Gazebo is. It has a conda environment to itself, so that its libraries never meet ours or those of ROS."""

import os
import shlex
import sys
import uuid
from importlib.resources import files
from pathlib import Path

import platformdirs

from capsule_nav.errors import InputError
from capsule_nav.settings.rig import Rig

CONFIG = Path(str(files("capsule_nav") / "config" / "gazebo"))
_GRAPHICS = ("LP_", "MESA_", "LIBGL_", "__EGL_")  # settings of the drivers


def gazebo_prefix() -> Path:
    return Path(os.environ.get("CAPSULE_NAV_GAZEBO") or Path(sys.prefix) / "gazebo").absolute()


def is_installed() -> bool:
    return any(gazebo_prefix().glob("conda-meta/gz-sim9-python-*.json"))


def check_gazebo(rig: Rig, gui: bool = False) -> None:
    """Raises InputError if Gazebo cannot simulate this."""
    if rig.disturbances.peristalsis.depth:
        raise InputError("Gazebo's wall is rigid: set disturbances.peristalsis.depth to 0, or use --backend twin")
    if rig.tether.length is not None:
        raise InputError("Gazebo has no tether: set tether.length to null, or use --backend twin")
    if gui and not os.environ.get("DISPLAY"):
        raise InputError("Gazebo's window needs a display, and DISPLAY is not set")
    if not is_installed():
        create = ["micromamba", "create", "--prefix", str(gazebo_prefix()), "--file", str(CONFIG / "environment.yaml")]
        raise InputError(f"Gazebo is not installed: run `make gazebo` in the checkout, or `{shlex.join(create)}`")


def gazebo_environment(home: Path) -> dict[str, str]:
    """For one simulation, on loopback. Little is inherited, as ROS's setup script points to another Gazebo.

    It has no DISPLAY, so that the camera renders through EGL wherever it runs.
    """
    prefix = gazebo_prefix()
    return {name: value for name, value in os.environ.items() if name.startswith(_GRAPHICS)} | {
        "PATH": f"{prefix / 'bin'}:{os.defpath}",
        "HOME": str(home),  # for its logs
        "XDG_CACHE_HOME": platformdirs.user_cache_dir("capsule_nav"),  # Mesa's compiled shaders
        "LC_ALL": "C.UTF-8",
        "GZ_IP": "127.0.0.1",
        "GZ_PARTITION": uuid.uuid4().hex,
        "OGRE2_RESOURCE_PATH": str(prefix / "lib" / "OGRE-Next"),
    }
