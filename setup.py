from pathlib import Path
from xml.etree import ElementTree

from setuptools import setup

SHARE = "share/capsule_nav"
MANIFEST = ElementTree.parse("package.xml")


def files(folder: str, pattern: str) -> list[str]:
    return sorted(map(str, Path(folder).glob(pattern)))


setup(
    version=MANIFEST.findtext("version"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.11",
    # colcon would tie the command to its own Python, which lacks our libraries.
    options={"build_scripts": {"executable": "/usr/bin/env python3"}},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/capsule_nav"]),
        (SHARE, ["package.xml"]),
        ("lib/capsule_nav", ["launch/capsule-nav"]),
        (f"{SHARE}/launch", files("launch", "*.launch.py")),
        (f"{SHARE}/config", files("config", "*.*")),
        (f"{SHARE}/config/gazebo", files("config/gazebo", "*.*")),
    ],
)
