"""The rig's settings and their ranges. `config/rig.yaml` holds the defaults and says what each one means."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, model_validator

from capsule_nav.settings.files import CONFIG_FOLDER, Section, overlaid, read_yaml, validated

GRAVITY = 9.81
DENSITY = {"water": 1000.0, "air": 1.2}
VISCOSITY = {"water": 1.0e-3, "air": 1.8e-5}

Coordinate = Annotated[float, Field(ge=-2, le=2)]
Seconds = Annotated[float, Field(ge=0, le=3600)]
Point = tuple[Coordinate, Coordinate, Coordinate]
FluxDensity = Annotated[float, Field(ge=-1e-3, le=1e-3)]

FILE_SETTINGS = (
    ("array", "calibration"),
    ("array", "network"),
    ("loop", "critics"),
    ("camera", "templates"),
    ("camera", "depth_network"),
    ("bench", "registration"),
    ("disturbances", "true_bench"),
    ("devices", "camera_calibration"),
)


class Arm(Section):
    d1: float = Field(gt=0, le=1)
    a2: float = Field(lt=0, ge=-1)
    a3: float = Field(lt=0, ge=-1)
    d4: float = Field(gt=0, le=1)
    d5: float = Field(gt=0, le=1)
    d6: float = Field(gt=0, le=1)
    joint_range: float = Field(ge=4.5, le=6.2832)
    joint_speed: float = Field(ge=0.5, le=3.1416)
    joint_acceleration: float = Field(ge=5, le=40)
    min_manipulability: float = Field(ge=0.001, le=1)


class Epm(Section):
    moment: float = Field(ge=10, le=2000)
    edge: float = Field(ge=0.01, le=0.2)
    mount_distance: float = Field(ge=0.02, le=0.5)
    max_speed: float = Field(ge=0.2, le=3)
    clearance: float = Field(ge=0.02, le=0.5)
    wrist_clearance: float = Field(ge=0.02, le=0.5)


class Capsule(Section):
    diameter: float = Field(ge=0.005, le=0.025)
    length: float = Field(ge=0.01, le=0.06)
    mass: float = Field(ge=0.001, le=0.05)
    volume: float = Field(gt=0, le=3e-5)
    moment: float = Field(ge=0.05, le=5)
    mass_offset: float = Field(ge=0, le=0.003)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.length < self.diameter:
            raise ValueError("length must be at least the diameter")
        return self

    @property
    def radius(self) -> float:
        return self.diameter / 2

    @property
    def half_length(self) -> float:
        return self.length / 2

    @property
    def cylinder_length(self) -> float:
        """Of the cylinder of equal volume."""
        return self.length - 2 * self.radius / 3

    def tumble_inertia(self, mass: float) -> float:
        return mass * (3 * self.radius**2 + self.cylinder_length**2) / 12


class Tether(Section):
    length: float | None = Field(ge=0.06, le=3)
    entry: Point | None
    stiffness: float = Field(ge=0.1, le=1000)
    twist_stiffness: float = Field(ge=0, le=1e-4)
    damping: float = Field(ge=0, le=2e-6)
    twist_limit: float = Field(ge=3.14, le=100)


class Wall(Section):
    friction: float = Field(ge=0, le=1)
    friction_spread: float = Field(ge=0, le=0.5)
    max_pull: float = Field(gt=0, le=5)
    max_penetration: float = Field(gt=0, le=0.01)


class Camera(Section):
    field_of_view: float = Field(ge=0.7, le=2.9)
    width: int = Field(ge=96, le=1280)
    height: int = Field(ge=96, le=720)
    frame_rate: float = Field(ge=1, le=60)
    range: float = Field(ge=0.015, le=0.1)
    sharp_speed: float = Field(ge=0.005, le=0.5)
    sharp_turn_rate: float = Field(ge=0.2, le=10)
    pose_tolerance: float = Field(ge=0.0001, le=0.05)
    templates: Path | None
    depth_network: Path | None


class Loop(Section):
    rate: float = Field(ge=25, le=100)
    latency: float = Field(ge=0, le=0.1)
    critics: Path | None

    @property
    def period(self) -> float:
        return 1 / self.rate


class Bench(Section):
    stomach_position: Point
    start_distance: float = Field(ge=0.2, le=0.6)
    registration: Path | None


class Devices(Section):
    robot_address: str | None = Field(min_length=1)
    robot_model: Literal["ur5", "ur5e"]
    payload_mass: float = Field(ge=0.1, le=5)
    payload_centre: Point
    serial_port: str = Field(min_length=1)
    serial_baud: int = Field(ge=9600, le=12_000_000)
    camera_source: int | str | None
    camera_calibration: Path | None
    camera_delay: float = Field(ge=0, le=0.5)

    @field_serializer("camera_source", when_used="json")
    def _without_password(self, source: int | str | None) -> int | str | None:
        """Run folders, bags and reports hold the rig, and get passed around."""
        return re.sub(r"(?<=://).*@|\?.*", "", source) if isinstance(source, str) and "://" in source else source


class Box(Section):
    low: Point
    high: Point

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if any(low >= high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("low must be less than high in x, y and z")
        return self


class Safety(Section):
    stale_after: float = Field(ge=0.03, le=2)
    clearance: float = Field(ge=0, le=0.2)
    array_field: float = Field(ge=1e-4, le=1)
    transit_speed: float = Field(ge=0.05, le=1)
    transit_epm_speed: float = Field(ge=0.02, le=0.25)
    obstacles: dict[str, Box] = Field(max_length=32)


class JoystickAxes(Section):
    forward: int = Field(ge=0, le=63)
    left: int = Field(ge=0, le=63)
    up: int = Field(ge=0, le=63)
    yaw: int = Field(ge=0, le=63)
    pitch: int = Field(ge=0, le=63)


class JoystickLayout(Section):
    dead_man: int = Field(ge=0, le=63)
    axes: JoystickAxes
    inverted: tuple[Literal["forward", "left", "up", "yaw", "pitch"], ...]
    dead_band: float = Field(ge=0, le=0.5)
    timeout: float = Field(ge=0.05, le=1)


class SensorArray(Section):
    rows: int = Field(ge=1, le=16)
    columns: int = Field(ge=1, le=16)
    pitch: float = Field(ge=0.003, le=0.2)
    sensors: tuple[Point, ...] | None = Field(max_length=256)
    position: Point | None
    rotation: tuple[float, float, float]
    depth: float = Field(ge=0, le=0.2)
    rate: float = Field(ge=25, le=1000)
    sensor_rate: float = Field(ge=25, le=1000)
    full_scale: float = Field(ge=1e-4, le=0.1)
    resolution: float = Field(gt=0, le=1e-5)
    noise: float = Field(gt=0, le=2e-5)
    earth_field: tuple[FluxDensity, FluxDensity, FluxDensity]
    calibration: Path | None
    network: Path | None

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        if self.count < 6:
            raise ValueError(f"at least 6 sensors are needed, not {self.count}")
        return self

    @property
    def count(self) -> int:
        return self.rows * self.columns if self.sensors is None else len(self.sensors)


class HiddenErrors(Section):
    epm_position: float = Field(ge=0, le=0.01)
    epm_angle: float = Field(ge=0, le=0.1)
    epm_moment: float = Field(ge=0, le=0.1)
    capsule_mass: float = Field(ge=0, le=0.1)
    array_clock: float = Field(ge=0, le=0.02)
    sensor_gain: float = Field(ge=0, le=0.1)
    sensor_offset: float = Field(ge=0, le=3e-4)


class Peristalsis(Section):
    depth: float = Field(ge=0, le=0.015)
    period: float = Field(ge=5, le=120)
    speed: float = Field(ge=0.001, le=0.02)


class Disturbances(Section):
    field: float = Field(ge=0, le=0.2)
    position_noise: float = Field(ge=0, le=0.01)
    heading_noise: float = Field(ge=0, le=0.2)
    latency_jitter: float = Field(ge=0, le=0.05)
    dropped_frames: float = Field(ge=0, le=1)
    dead_sensors: tuple[Annotated[int, Field(ge=0)], ...]
    capsule_mass: float = Field(ge=-0.3, le=0.3)
    epm_moment: float = Field(ge=-0.3, le=0.3)
    bubbles: int = Field(ge=0, le=500)
    markers: int = Field(ge=0, le=100)
    tissue_markers: int = Field(ge=0, le=100)
    occlusions: tuple[tuple[Seconds, Seconds], ...] = Field(max_length=100)
    true_bench: Path | None
    peristalsis: Peristalsis


class Profile(Section):
    speed: float = Field(ge=0.005, le=0.2)
    turn_rate: float = Field(ge=0.2, le=2 * math.pi)
    bounded_pull: bool


class Profiles(Section):
    fast: Profile
    gentle: Profile


class Rig(Section):
    format_version: Literal[1]
    arm: Arm
    epm: Epm
    capsule: Capsule
    tether: Tether
    medium: Literal["water", "air"]
    wall: Wall
    camera: Camera
    loop: Loop
    bench: Bench
    devices: Devices
    safety: Safety
    joystick: JoystickLayout
    array: SensorArray
    hidden_errors: HiddenErrors
    disturbances: Disturbances
    profiles: Profiles

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        if self.capsule.mass <= 1.1 * self.density * self.capsule.volume:
            raise ValueError(f"capsule.mass: the capsule must sink in {self.medium} to hover under a magnet")
        if any(index >= self.array.count for index in self.disturbances.dead_sensors):
            raise ValueError(f"disturbances.dead_sensors: the array has sensors 0 to {self.array.count - 1}")
        return self

    @property
    def density(self) -> float:
        return DENSITY[self.medium]

    def as_simulated(self) -> "Rig":
        """For the simulator alone: the bench as it really is, which the calibration only estimates."""
        truth = self.disturbances.true_bench
        return self.changed({"array": {"calibration": truth}}) if truth else self

    def changed(self, changes: dict[str, Any], source: object = "settings") -> "Rig":
        """A validated copy, e.g. `rig.changed({"loop": {"latency": 0.06}})`."""
        return validated(Rig, overlaid(self.model_dump(), changes), source)


def load_rig(path: Path | None = None, base: Rig | None = None) -> Rig:
    """The default rig, or `base`, with the settings of a user's file laid over it."""
    defaults = CONFIG_FOLDER / "rig.yaml"
    rig = base or validated(Rig, read_yaml(defaults), defaults)
    if path is None:
        return rig
    given = read_yaml(path)
    rig = rig.changed(given, path)
    for section, name in FILE_SETTINGS:
        if name in given.get(section, {}) and (file := getattr(getattr(rig, section), name)):
            rig = rig.changed({section: {name: (path.parent / file.expanduser()).resolve()}})
    return rig
