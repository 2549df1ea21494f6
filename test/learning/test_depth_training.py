import os

import numpy as np
import pytest
import torch
import typer
from typer.testing import CliRunner

from capsule_nav.cli import train_depth as commands
from capsule_nav.errors import InputError
from capsule_nav.learning import depth_footage, depth_training
from capsule_nav.learning.choices import Supervision
from capsule_nav.learning.depth_files import exported, read_checkpoint, read_network
from capsule_nav.learning.depth_losses import supervised_loss
from capsule_nav.learning.depth_networks import CompactNet
from capsule_nav.learning.depth_training import Lesson, train_depth
from capsule_nav.learning.dispnet import DispNet
from capsule_nav.learning.training_folder import Status
from capsule_nav.optics import LensPose, View
from capsule_nav.perception.depth_network import SHIPPED_NETWORK, DepthNetwork

app = typer.Typer()
app.command()(commands.depth)
app.command()(commands.import_depth)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    torch.set_num_threads(1)
    monkeypatch.setattr(depth_training, "BATCH", 4)
    monkeypatch.setattr(depth_training, "WARM_UP", 2)
    monkeypatch.setattr(depth_training, "SCALING_PAIRS", 8)


@pytest.fixture(scope="module")
def footage(rig):
    return depth_footage.rendered_footage(rig, 32, 0, lambda share: None)


@torch.no_grad()
def scale_of(network, footage):
    depths = network.cpu()(torch.from_numpy(footage.images)).numpy()
    return np.median(depths[footage.depths > 0] / footage.depths[footage.depths > 0])


def test_compact_network_learns_and_its_file_gives_the_same_depth_and_weights(rig, footage, tmp_path):
    torch.manual_seed(0)
    network, images, truth = CompactNet(), torch.from_numpy(footage.images), torch.from_numpy(footage.depths[:, None])
    before = supervised_loss(network(images)[:, None], truth)
    lesson = Lesson(footage, rig.camera.field_of_view, Supervision.DEPTH, 50, 0)
    train_depth(network, lesson, tmp_path, Status({}), lambda share: None)
    (tmp_path / "depth.onnx").write_bytes(exported(network, lesson.field_of_view, True, {}))
    with torch.no_grad():
        depths = network(images)
        torch.testing.assert_close(read_network(tmp_path / "depth.onnx")(images[:2]), depths[:2])
    assert supervised_loss(depths[:, None], truth) < 0.75 * before
    np.testing.assert_allclose(DepthNetwork(tmp_path / "depth.onnx").predict(footage.images[0]), depths[0], rtol=1e-4)


def test_a_bags_poses_give_a_relative_network_its_metric_scale(rig, footage, tmp_path, monkeypatch):
    network = read_network(SHIPPED_NETWORK)
    network.unit *= 37
    (tmp_path / "relative.onnx").write_bytes(exported(network, rig.camera.field_of_view, False, {}))
    lenses = [LensPose(pose[:3, 3], pose[:3, :3]) for pose in footage.poses]
    views = [View(*parts, 0.02) for parts in zip(footage.times, footage.images, lenses, strict=True)]
    monkeypatch.setattr("capsule_nav.bags.views.bag_views", lambda path, rig_file: iter(views))
    monkeypatch.setattr("capsule_nav.bags.views.bag_rig", lambda path, rig_file: rig)
    run("depth", "--bag", "bag", "--start", tmp_path / "relative.onnx", "--steps", 0, "--out", tmp_path / "out")
    assert DepthNetwork(tmp_path / "out/depth.onnx").is_metric
    assert scale_of(read_network(tmp_path / "out/depth.onnx"), footage) == pytest.approx(1, abs=0.15)


def test_footage_of_a_still_capsule_or_of_nothing_is_refused(footage):
    still = depth_footage.Footage(footage.images, footage.times, footage.poses[[0] * len(footage.poses)])
    for useless in (still, depth_footage.footage_of([])):
        with pytest.raises(InputError, match="only 0 pairs"):
            Lesson(useless, 1.8, Supervision.MOTION, 1, 0)


def test_a_killed_training_resumes_to_the_same_file(footage, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # a GPU does not repeat to the bit
    monkeypatch.setattr(depth_footage, "rendered_footage", lambda *arguments: footage)
    monkeypatch.setattr(depth_training, "SAVE_EVERY", 0.0)
    arguments, batch_loss, taken = (
        ["depth", "--steps", 4, "--supervision", "both", "--out"],
        depth_training._batch_loss,
        [],
    )
    run(*arguments, tmp_path / "whole")

    def dying_once(network, lesson, step):
        taken.append(step)
        if len(taken) == 3:
            raise MemoryError
        return batch_loss(network, lesson, step)

    monkeypatch.setattr(depth_training, "_batch_loss", dying_once)
    with pytest.raises(MemoryError):
        run(*arguments, tmp_path / "killed")
    run(*arguments, tmp_path / "killed")
    assert taken == [0, 1, 2, 2, 3]
    assert (tmp_path / "killed/depth.onnx").read_bytes() == (tmp_path / "whole/depth.onnx").read_bytes()
    with pytest.raises(InputError, match="differs in seed"):
        run(*arguments, tmp_path / "killed", "--seed", 1)


def test_endo_sfmlearner_checkpoint_is_imported_as_relative_depth(footage, tmp_path):
    torch.manual_seed(0)
    network = DispNet().eval()
    weights = {name: value for name, value in network.state_dict().items() if name != "unit"}
    # torchvision's ResNet-18 has 11,689,512 parameters, of which 513,000 are its classifier's.
    assert sum(weight.numel() for weight in network.encoder.parameters()) == 11_689_512 - 513_000
    assert weights["encoder.encoder.layer4.0.downsample.0.weight"].shape == (512, 256, 1, 1)
    stages = [weights[f"decoder.decoder.{index}.conv.conv.weight"].shape[1] for index in range(10)]
    assert stages == [512, 512, 256, 256, 128, 128, 64, 96, 32, 16]
    unused = {"encoder.encoder.fc.bias": torch.zeros(1000), "decoder.decoder.13.conv.bias": torch.zeros(1)}
    torch.save({"epoch": 3, "state_dict": weights | unused}, tmp_path / "dispnet.pth.tar")

    run("import-depth", tmp_path / "dispnet.pth.tar", "--out", tmp_path / "endo.onnx")
    imported, image, seen = DepthNetwork(tmp_path / "endo.onnx"), torch.from_numpy(footage.images[:1]), []
    assert not imported.is_metric
    again = read_network(tmp_path / "endo.onnx")
    again.encoder.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    with torch.no_grad():
        np.testing.assert_allclose(imported.predict(footage.images[0]), (network(image) / network.unit)[0], rtol=1e-4)
        again.decoder.decoder[10].conv.weight.zero_()
        again.decoder.decoder[10].conv.bias.zero_()
        blue = torch.tensor([255, 0, 0], dtype=torch.uint8).expand_as(image)
        assert again(blue).numpy() == pytest.approx(1 / 5.01)
    assert seen[0][0, :, 80, 80].tolist() == pytest.approx([-2, -2, 0.55 / 0.225])


def test_checkpoints_that_run_code_or_lack_weights_are_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content, message in [
        ({"state_dict": MakesAFolder()}, "weights alone"),
        ([1, 2], "no state_dict"),
        ({"state_dict": {"encoder.encoder.conv1.weight": torch.zeros(64, 6, 7, 7)}}, "no encoder.encoder.conv1.weight"),
    ]:
        torch.save(content, tmp_path / "file.pth")
        with pytest.raises(InputError, match=message):
            read_checkpoint(tmp_path / "file.pth")
    assert not (tmp_path / "made").exists()
