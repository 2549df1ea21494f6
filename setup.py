from pathlib import Path

from setuptools import setup

SHARE = "share/capsule_nav"

setup(
    python_requires=">=3.11",
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/capsule_nav"]),
        (SHARE, ["package.xml"]),
        ("lib/capsule_nav", ["launch/capsule-nav"]),
        (f"{SHARE}/launch", sorted(map(str, Path("launch").glob("*.launch.py")))),
        (f"{SHARE}/config", sorted(map(str, Path("config").glob("*.yaml")))),
    ],
)
