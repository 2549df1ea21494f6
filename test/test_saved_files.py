"""Each file that users bring, as their editors and spreadsheets save it."""

import pickle
import re

import cv2
import numpy as np
import pytest

from capsule_nav.anatomy.point_pairs import COLUMNS, read_point_pairs
from capsule_nav.benchmark.variants import load_cases
from capsule_nav.devices.lens import Lens, write_ideal_calibration
from capsule_nav.errors import InputError
from capsule_nav.magnetics.calibration import load_calibration, nominal_calibration, save_calibration
from capsule_nav.optics import camera_model
from capsule_nav.perception.templates import SHIPPED, load_templates
from capsule_nav.settings.files import read_yaml
from capsule_nav.settings.registration import BenchRegistration, read_registration, write_registration
from capsule_nav.settings.rig import load_rig

RIG = load_rig()
PICTURE = np.random.default_rng(0).integers(0, 255, (RIG.camera.height, RIG.camera.width, 3), np.uint8)
PLACE = BenchRegistration(
    format_version=1,
    stomach_sha256="ab" * 32,
    label=None,
    units="mm",
    rotation=(0, 0, 0.25),
    shift=(0.5, 0, 0),
    residual=0.001,
)


def undistorted(path):
    return Lens(path, camera_model(RIG)).undistort(PICTURE)


def text_file(text):
    return lambda path: path.write_text(text)


# How to write a sample, and how to read it into something that can be compared.
FORMATS = {
    "rig": (text_file("loop:\n  latency: 0.045\narray:\n  rotation: [0.0, 0.0, 0.25]\n"), load_rig),
    "calibration": (
        lambda path: save_calibration(nominal_calibration(RIG), path),
        lambda path: load_calibration(RIG.changed({"array": {"calibration": path}})),
    ),
    "camera": (lambda path: write_ideal_calibration(camera_model(RIG), path), undistorted),
    "registration": (lambda path: write_registration(PLACE, path), read_registration),
    "templates": (text_file(SHIPPED.read_text()), load_templates),
    "variants": (
        text_file("format_version: 1\nvariants:\n  slow:\n    rig:\n      loop:\n        latency: 0.06\n"),
        lambda path: load_cases(RIG, ["slow"], path),
    ),
}
DECIMAL = r"(?<![\w.])(\d+)\.(\d+)(?![\w.])"
SAME = {
    "Notepad's UTF-8": lambda text: ("# Bänk\n" + text).replace("\n", "\r\n").encode("utf-8-sig"),
    "Notepad's Unicode": lambda text: ("# Bänk\n" + text).replace("\n", "\r\n").encode("utf-16"),
    "exponents": lambda text: re.sub(DECIMAL, lambda n: f"{n[1]}{n[2]}e-{len(n[2])}", text).encode(),
    "no-break spaces": lambda text: text.replace(": ", ":\xa0").replace("\n  ", "\n\xa0\xa0").encode(),
    "stray tabs": lambda text: text.replace(": ", ":\t").replace("\n", "\t\n\t\n", 1).encode(),
}
REFUSED = {
    "line 1 is not UTF-8": lambda text: ("# Bänk\n" + text).encode("cp1252"),
    r"line \d+: indent with spaces, not tabs": lambda text: (text + "extra:\n\tname: 1\n").encode(),
    r"line \d+: '\w+' appears twice": lambda text: (text + text).encode(),
    "with a point, not a comma": lambda text: re.sub(DECIMAL, r"\1,\2", text).encode(),
}


@pytest.fixture(params=FORMATS)
def sample(request, tmp_path):
    write, read = FORMATS[request.param]
    write(path := tmp_path / "mön fichier.yaml")
    return path, read


@pytest.mark.parametrize("saving", SAME)
def test_the_result_is_the_same(sample, saving):
    path, read = sample
    clean, content = pickle.dumps(read(path)), SAME[saving](path.read_text())
    assert content != path.read_bytes()
    path.write_bytes(content)
    assert pickle.dumps(read(path)) == clean


@pytest.mark.parametrize("cause", REFUSED)
def test_the_cause_is_named_in_one_line(sample, cause):
    path, read = sample
    path.write_bytes(REFUSED[cause](path.read_text()))
    with pytest.raises(InputError, match=cause) as refusal:
        read(path)
    assert "\n" not in str(refusal.value)


def test_numbers_read_as_people_mean_them(tmp_path):
    (tmp_path / "any.yaml").write_text("rate: 050\nsteps: 1e6\nsmall: -3E-4\nmask: 0x10\nhost: 10.0.0.1\n")
    assert list(read_yaml(tmp_path / "any.yaml").values()) == [50, 1e6, -3e-4, 16, "10.0.0.1"]


@pytest.mark.parametrize("first_line", ["as this OpenCV writes it", "%YAML:1.0"])
def test_a_camera_file_from_opencv_is_as_good_as_one_from_ros(tmp_path, first_line):
    model, ours, theirs = camera_model(RIG), tmp_path / "ros.yaml", tmp_path / "opencv.yml"
    write_ideal_calibration(model, ours)
    storage = cv2.FileStorage(str(theirs), cv2.FILE_STORAGE_WRITE)
    sizes = {"image_width": model.width, "image_height": model.height}
    for name, value in {**sizes, "camera_matrix": model.matrix, "distortion_coefficients": np.zeros((5, 1))}.items():
        storage.write(name, value)
    storage.release()
    if first_line.startswith("%"):
        theirs.write_text(re.sub("^%.*", first_line, theirs.read_text()))
    np.testing.assert_array_equal(undistorted(theirs), undistorted(ours))


@pytest.mark.parametrize(
    ("title", "delimiter", "point", "encoding"),
    [
        ("", ",", ".", "utf-8-sig"),
        ("", ";", ",", "cp1252"),
        ("", "\t", ",", "utf-16"),
        ("Porc, 3 juin\n\n", ";", ".", "utf-8"),
    ],
)
def test_point_pairs_from_a_spreadsheet(tmp_path, title, delimiter, point, encoding):
    rows = [("repère", *COLUMNS), ("à gauche", "1.5", "-2", "3e1", "4", "5", "6.25"), [""] * 7]
    text = title + "".join(delimiter.join(row).replace(".", point) + "\r\n" for row in rows)
    (tmp_path / "points.csv").write_bytes(text.encode(encoding))
    assert np.hstack(read_point_pairs(tmp_path / "points.csv")).tolist() == [[1.5, -2, 30, 4, 5, 6.25]]
