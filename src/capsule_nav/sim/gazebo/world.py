"""The files of a Gazebo world that holds what a twin holds."""

from pathlib import Path

import jinja2
import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.anatomy.wall import Wall
from capsule_nav.arm.description import robot_description
from capsule_nav.settings.rig import GRAVITY, Rig
from capsule_nav.signals import TrueState
from capsule_nav.sim.capsule_step import TwinModel
from capsule_nav.sim.gazebo.coupling import frictions_at
from capsule_nav.sim.gazebo.textures import write_band
from capsule_nav.vectors import Array

FRICTION_BANDS = 5  # a Gazebo shape has one friction, so the wall is cut into several


def write_robot(folder: Path, rig: Rig, model: TwinModel, states: Array, camera: bool) -> None:
    (folder / "arm.urdf").write_text(robot_description(rig, part="arm"), "utf-8")
    capsule = robot_description(
        rig,
        part="capsule",
        mass=model.flight.inertia + states["extra_mass"][0],
        mass_offset=model.mass_offset,
        roll_inertia=model.roll_inertia,
        tumble_inertia=model.tumble_inertia,
        camera=camera,
        side=min(rig.camera.width, rig.camera.height),
        field_of_view=rig.camera.field_of_view,
        frame_rate=rig.camera.frame_rate,
    )
    (folder / "capsule.urdf").write_text(capsule, "utf-8")


def write_bands(folder: Path, model: TwinModel, stomach: Stomach, wall: Wall, states: Array) -> list[float]:
    """Returns each band's friction."""
    frictions = np.empty(len(stomach.faces))
    frictions_at(model, wall, states.copy(), np.array(stomach.mesh.triangles_center), frictions)
    bands = np.digitize(frictions, np.histogram_bin_edges(frictions, FRICTION_BANDS)[1:-1])
    chosen = [bands == band for band in np.unique(bands)]
    for index, faces in enumerate(chosen):
        write_band(folder / f"band_{index}.obj", stomach, faces)
    return [float(frictions[faces].mean()) for faces in chosen]


def write_world(folder: Path, start: TrueState, step: float, frictions: list[float], camera: bool, gui: bool) -> None:
    rotation = Rotation.from_matrix(np.column_stack([start.heading, np.cross(start.up, start.heading), start.up]))
    loader = jinja2.PackageLoader("capsule_nav", "config/gazebo")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("world.sdf.jinja")
    values = {"gravity": GRAVITY, "step": step, "capsule_pose": [*start.position, *rotation.as_quat()]}
    text = template.render(values, folder=folder, frictions=frictions, camera=camera, gui=gui)
    (folder / "world.sdf").write_text(text, "utf-8")
