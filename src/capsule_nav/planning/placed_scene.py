"""The planner's scene, where perception has found the stomach and with the hover floor that weighing has shown."""

from dataclasses import dataclass, field, replace

from capsule_nav.errors import InputError
from capsule_nav.planning.scene import Scene
from capsule_nav.signals import Placement, Registration


@dataclass(frozen=True)
class PlacedScene:
    planned: Scene
    scene: Scene
    revision: int = 0
    placement: Placement = field(default_factory=Placement)
    floor_rise: float = 0.0
    padding: float = 0.0  # on the stomach's top

    @property
    def top(self) -> float:
        return self.scene.stomach.top + self.padding

    def registered(self, registration: Registration) -> "PlacedScene | None":
        """None if the arm cannot work above the stomach there."""
        try:
            scene = self.planned.moved(registration.placement, registration.top)
        except InputError:
            return None
        padding = registration.top - scene.stomach.top
        placed = PlacedScene(self.planned, scene, registration.revision, registration.placement, padding=padding)
        return placed.with_floor_raised(self.floor_rise)

    def starting_at(self, yaw: float) -> "PlacedScene":
        return replace(self, planned=self.planned.starting_at(yaw), scene=self.scene.starting_at(yaw))

    def with_floor_raised(self, rise: float) -> "PlacedScene":
        limits = self.scene.limits._replace(level_floor=self.scene.limits.level_floor + rise)
        return replace(self, scene=replace(self.scene, limits=limits), floor_rise=self.floor_rise + rise)
