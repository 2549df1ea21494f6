"""The ONNX file that turns one view into depth, and what it must say about itself."""

import math
from pathlib import Path

from capsule_nav.errors import InputError
from capsule_nav.onnx_files import open_network
from capsule_nav.optics import VIEW_SIZE
from capsule_nav.vectors import Array

SHIPPED_NETWORK = Path(__file__).parents[1] / "models" / "depth.onnx"
FORMAT_VERSION = "1"
STRIDE = 3  # odd, so that each pixel of depth has a pixel of the view at its centre
DEPTH_SIZE = VIEW_SIZE // STRIDE
FIELD_TOLERANCE = math.radians(2.0)


def depth_metadata(architecture: str, field_of_view: float, is_metric: bool) -> dict[str, str]:
    return {
        "format_version": FORMAT_VERSION,
        "architecture": architecture,
        "field_of_view": repr(field_of_view),
        "scale": "metric" if is_metric else "relative",
    }


class DepthNetwork:
    def __init__(self, path: Path) -> None:
        self._path, self._session = path, open_network(path)
        metadata = self._session.get_modelmeta().custom_metadata_map
        ports = [(port.name, port.shape) for port in self._session.get_inputs() + self._session.get_outputs()]
        try:
            version, self.architecture = metadata["format_version"], metadata["architecture"]
            self.field_of_view, self.is_metric = float(metadata["field_of_view"]), metadata["scale"] == "metric"
        except (KeyError, ValueError) as error:
            raise InputError(f"{path}: not a depth network; see `capsule-nav train depth`") from error
        if version != FORMAT_VERSION:
            raise InputError(f"{path}: has format_version {version}, and this release reads {FORMAT_VERSION}")
        if ports != [("image", [1, VIEW_SIZE, VIEW_SIZE, 3]), ("depth", [1, DEPTH_SIZE, DEPTH_SIZE])]:
            raise InputError(f"{path}: does not turn an image of {VIEW_SIZE} pixels into a depth of {DEPTH_SIZE}")

    def suits(self, field_of_view: float) -> bool:
        return abs(self.field_of_view - field_of_view) <= FIELD_TOLERANCE

    def check_fit_to_scan(self, field_of_view: float) -> None:
        remedy = f"train it with `capsule-nav train depth --start {self._path}`"
        if not self.is_metric:
            raise InputError(f"{self._path}: its scale is relative, not metric; {remedy}")
        if not self.suits(field_of_view):
            raise InputError(
                f"{self._path}: was made for a field of view of {math.degrees(self.field_of_view):.0f}°, and "
                f"camera.field_of_view is {math.degrees(field_of_view):.0f}°; {remedy}"
            )

    def predict(self, image: Array) -> Array:
        """From a view's image to (DEPTH_SIZE, DEPTH_SIZE) depth, which means nothing outside the cone."""
        return self._session.run(None, {"image": image[None]})[0][0]
