"""Training a depth network, in a folder that it can resume from."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from capsule_nav.errors import InputError
from capsule_nav.learning.choices import Supervision
from capsule_nav.learning.depth_footage import Footage
from capsule_nav.learning.depth_losses import motion_loss, supervised_loss
from capsule_nav.learning.depth_networks import TYPICAL_DEPTH, CompactNet, DepthNet, cone_mask
from capsule_nav.learning.muon import Muon
from capsule_nav.learning.training_folder import Status, write_status, write_whole
from capsule_nav.optics import VIEW_SIZE, Pinhole
from capsule_nav.perception.depth_network import DEPTH_SIZE
from capsule_nav.perception.matching import texture

CHECKPOINT, NETWORK = "checkpoint.pt", "depth.onnx"
BATCH = 24
MUON_RATE, ADAM_RATE, DISPNET_RATE = 0.02, 4e-3, 3e-4
FINE_TUNING = 0.1  # the share of those rates for a network that has been trained before
WARM_UP = 50
SAVE_EVERY = 30.0  # seconds
WARP_SIZES = (VIEW_SIZE // 4, VIEW_SIZE * 2 // 3)  # the coarse one reaches far, the fine one is exact
LEAST_PAIRS, SCALING_PAIRS = 8, 48


@dataclass(frozen=True)
class Lesson:
    footage: Footage
    field_of_view: float
    supervision: Supervision
    steps: int
    seed: int
    is_fine_tuning: bool = False

    def __post_init__(self) -> None:
        needs_pairs = self.is_fine_tuning or self.supervision != Supervision.DEPTH
        if needs_pairs and (count := len(self.footage.pairs)) < LEAST_PAIRS:
            raise InputError(f"only {count} pairs of usable frames show the capsule moving; {LEAST_PAIRS} are needed")


def prepare_torch(seed: int, threads: int) -> None:
    torch.manual_seed(seed)
    torch.set_num_threads(threads)


def _pair_loss(lesson: Lesson, frames: np.ndarray) -> Callable[[Tensor], Tensor]:
    """A function of these frames' depths. `frames` holds the first of each pair, and then the second of each."""
    motions = torch.from_numpy(lesson.footage.motions(frames, np.roll(frames, len(frames) // 2)))
    # The light moves with the camera, so on whole images the losses would favour a wall that seems not to move.
    patterns = [
        np.array([texture(image, size)[..., 0] for image in lesson.footage.images[frames]]) for size in WARP_SIZES
    ]

    def loss(depths: Tensor) -> Tensor:
        total = depths.new_zeros(())
        for size, pattern in zip(WARP_SIZES, patterns, strict=True):
            model, images = Pinhole(size, size, lesson.field_of_view), torch.from_numpy(0.5 + 0.1 * pattern[:, None])
            resized = functional.interpolate(depths, size, mode="bilinear")
            total = total + motion_loss(model, images.to(depths), resized, motions.to(depths))
        return total / len(WARP_SIZES)

    return loss


@torch.no_grad()
def give_metric_scale(network: DepthNet, lesson: Lesson) -> None:
    """Sets the network's unit to that at which the known motions best carry the frames onto each other."""
    pairs = np.random.default_rng(lesson.seed).permutation(lesson.footage.pairs)[:SCALING_PAIRS]
    frames = pairs.T.ravel()
    images = torch.from_numpy(lesson.footage.images[frames]).to(network.unit.device)
    depths = torch.cat([network.eval()(part) for part in images.split(BATCH)])[:, None]
    best = TYPICAL_DEPTH / float(depths[..., cone_mask(DEPTH_SIZE) > 0].median())
    loss = _pair_loss(lesson, frames)
    for reach in (2.5, 1.26, 1.06):
        factors = best * np.geomspace(1 / reach, reach, 9)
        best = factors[np.argmin([float(loss(depths * factor)) for factor in factors])]
    network.unit *= best


def _batch_loss(network: DepthNet, lesson: Lesson, step: int) -> Tensor:
    rng, footage, device = np.random.default_rng([lesson.seed, step]), lesson.footage, network.unit.device
    if lesson.supervision == Supervision.DEPTH:
        frames = rng.integers(len(footage.images), size=BATCH)
    else:
        frames = rng.choice(footage.pairs, BATCH // 2).T.ravel()
    images = torch.from_numpy(footage.images[frames]).to(device)
    # The image is round, so it can be mirrored and transposed. The depth is turned back.
    flips, axes = [axis for axis in (1, 2) if rng.random() < 0.5], (1, int(rng.integers(1, 3)))
    depths = network(images.flip(flips).transpose(*axes).contiguous()).transpose(*axes).flip(flips)[:, None]
    loss = torch.zeros((), device=device)
    if lesson.supervision != Supervision.DEPTH:
        loss = loss + _pair_loss(lesson, frames)(depths)
    if lesson.supervision != Supervision.MOTION and footage.depths is not None:
        loss = loss + supervised_loss(depths, torch.from_numpy(footage.depths[frames, None]).to(device))
    return loss


def _optimizers(network: DepthNet) -> list[torch.optim.Optimizer]:
    if not isinstance(network, CompactNet):
        return [torch.optim.AdamW(network.parameters(), DISPNET_RATE)]
    hidden = {
        name: weight for name, weight in network.named_parameters() if name.startswith(("down", "mid", "up", "nar"))
    }
    matrices = {name: weight for name, weight in hidden.items() if weight.ndim > 1}
    rest = [weight for name, weight in network.named_parameters() if name not in matrices]
    return [Muon(matrices.values(), MUON_RATE, 0.03), torch.optim.AdamW(rest, ADAM_RATE, (0.9, 0.98), weight_decay=0)]


def train_depth(
    network: DepthNet, lesson: Lesson, folder: Path, status: Status, progress: Callable[[float], None]
) -> None:
    """Trains the network in place, from the folder's checkpoint if it has one. A resumed run ends as a whole one."""
    network.to("cuda" if torch.cuda.is_available() else "cpu", memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizers = _optimizers(network)
    parts: list[Any] = [network, *optimizers]
    first = 0
    if (folder / CHECKPOINT).exists():
        first = _restore(folder / CHECKPOINT, parts)
    elif lesson.is_fine_tuning:
        give_metric_scale(network, lesson)
    network.train()
    losses, since, cpu_since = [], time.monotonic(), time.process_time()
    for step in range(first, lesson.steps):
        share = min((step + 1) / WARM_UP, 1.0, 1.5 * (1 - step / lesson.steps))
        loss = _batch_loss(network, lesson, step)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimizer in optimizers:
            rate = optimizer.defaults["lr"] * (FINE_TUNING if lesson.is_fine_tuning else 1.0)
            optimizer.param_groups[0]["lr"] = rate * share
            optimizer.step()
        losses.append(loss.item())
        if time.monotonic() - since >= SAVE_EVERY or step + 1 == lesson.steps:
            _save(folder / CHECKPOINT, step + 1, parts)
            status.steps = step + 1
            status.minutes += (time.monotonic() - since) / 60
            status.cpu_minutes += (time.process_time() - cpu_since) / 60
            status.curve.append([step + 1, float(np.mean(losses))])
            write_status(folder, status)
            losses, since, cpu_since = [], time.monotonic(), time.process_time()
        progress((step + 1) / lesson.steps)
    network.eval()


def _save(path: Path, steps: int, parts: list[Any]) -> None:
    write_whole(path, lambda partial: torch.save([steps, *(part.state_dict() for part in parts)], partial))


def _restore(path: Path, parts: list[Any]) -> int:
    try:
        steps, *states = torch.load(path, map_location="cpu", weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    except Exception as error:  # the unpickler raises whatever the bytes lead it to
        raise InputError(f"{path}: is damaged; delete it to train from the start") from error
    return steps
