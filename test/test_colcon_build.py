import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from capsule_nav.bags import topics
from capsule_nav.nodes.viewer import PROGRAMS

ROOT = Path(__file__).parents[1]
COLCON = shutil.which("colcon", path=f"{sys.prefix}/colcon/bin:{os.environ['PATH']}")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if COLCON is None:
        pytest.skip("no colcon: make install-colcon")
    workspace = tmp_path_factory.mktemp("workspace")
    subprocess.run([COLCON, "build", "--paths", ROOT], cwd=workspace, check=True)
    return workspace / "install" / "capsule_nav"


def sourced(prefix, *command):
    """With our Python environment active, and then the workspace."""
    environment = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    script = ["bash", "-c", 'source "$0" && "$@"', prefix.parent / "setup.bash", *command]
    return subprocess.run(script, cwd=prefix, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("folder", ["bin", "lib/capsule_nav"])
def test_the_installed_executables_start(prefix, folder):
    assert "scan" in sourced(prefix, prefix / folder / "capsule-nav", "--help")


def test_ros_finds_the_installed_package(prefix):
    code = "import ament_index_python as a, capsule_nav as c; print(a.get_package_prefix(c.__name__), c.__file__)"
    found, module = sourced(prefix, "python3", "-c", code).split()
    assert Path(found) == prefix
    assert Path(module).is_relative_to(prefix)


def test_every_file_of_the_package_is_installed(prefix):
    def names(folder):
        walk = os.walk(folder, followlinks=True)
        return {Path(at, name).relative_to(folder) for at, _, files in walk for name in files if ".pyc" not in name}

    assert names(next(prefix.glob("lib/python*/*-packages/capsule_nav"))) == names(ROOT / "src" / "capsule_nav")
    assert names(prefix / "share/capsule_nav/launch") == names(ROOT / "launch") - {Path("capsule-nav")}


def test_the_manifest_lists_every_ros_package_in_use():
    listed = {element.text for element in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    types = {topic.type.split("/")[0] for topic in vars(topics).values() if isinstance(topic, topics.Topic)}
    assert types | {"rclpy", "std_srvs", *PROGRAMS} <= listed
