import numpy as np
import onnxruntime
import pytest
from typer.testing import CliRunner

from capsule_nav.cli.train import app
from capsule_nav.errors import InputError
from capsule_nav.localization.pose_network import SHIPPED_NETWORK, PoseNetwork
from capsule_nav.magnetics.calibration import nominal_calibration
from capsule_nav.settings.rig import load_rig

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")

from capsule_nav.learning.pose_examples import pose_examples  # noqa: E402
from capsule_nav.learning.pose_training import exported, train_network  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


def test_training_learns_and_the_export_gives_the_same_answers(rig):
    images, poses = pose_examples(rig, np.random.default_rng(0), 2100, lambda: None)
    network = train_network(images[:2000], poses[:2000], 100, 0, lambda: None)
    with torch.no_grad():
        guesses = network(torch.from_numpy(images[2000:])).numpy()
    errors = np.abs(guesses - poses[2000:]).mean(axis=0)
    assert (errors < 0.7 * np.abs(poses - poses.mean(axis=0)).mean(axis=0)).all()
    session = onnxruntime.InferenceSession(exported(network, images, nominal_calibration(rig).sensors))
    answers = [session.run(None, {"field": image[None]})[0][0] for image in images[2000:]]
    np.testing.assert_allclose(answers, guesses, atol=1e-5)


def test_command_trains_for_the_users_layout_and_repeats_with_its_seed(rig, tmp_path):
    settings = tmp_path / "rig.yaml"
    settings.write_text("array: {rows: 3, columns: 4}")

    def train(name):
        arguments = ["pose", "--out", tmp_path / name, "--rig", settings, "--examples", 100, "--steps", 20]
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return (tmp_path / name).read_bytes()

    assert train("first.onnx") == train("second.onnx")
    assert PoseNetwork(tmp_path / "first.onnx", nominal_calibration(load_rig(settings))).suits_layout
    assert not PoseNetwork(tmp_path / "first.onnx", nominal_calibration(rig)).suits_layout
    with pytest.raises(InputError, match="already exists"):
        train("first.onnx")


def test_shipped_network_suits_the_default_rig_and_other_files_are_refused(rig, tmp_path):
    assert PoseNetwork(SHIPPED_NETWORK, nominal_calibration(rig)).suits_layout
    (tmp_path / "notes.onnx").write_text("notes")
    with pytest.raises(InputError, match="not a readable ONNX model"):
        PoseNetwork(tmp_path / "notes.onnx", nominal_calibration(rig))
