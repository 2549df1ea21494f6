"""A small residual network from field image to pose, after AMagPoseNet (Su et al., 2023), and its export."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from capsule_nav.learning.onnx_export import onnx_bytes
from capsule_nav.localization.pose_network import network_metadata
from capsule_nav.vectors import Array

FEATURES, WIDTH = 24, 192
BATCH = 256
LEARNING_RATE = 4e-3
POSITION_SCALE = 0.05  # an error of this many metres costs as much as one radian


class _Residual(nn.Sequential):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return input + super().forward(input)


class PoseNet(nn.Module):
    def __init__(self, rows: int, columns: int, centre: Array) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, FEATURES, 3, padding=1),
            _Residual(nn.SiLU(), nn.Conv2d(FEATURES, FEATURES, 3, padding=1)),
            nn.SiLU(),
            nn.Flatten(),
            nn.Linear(FEATURES * rows * columns, WIDTH),
            *(_Residual(nn.LayerNorm(WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH)) for _ in range(3)),
            nn.SiLU(),
            nn.Linear(WIDTH, 6),
        )
        self.scales = torch.tensor([POSITION_SCALE] * 3 + [1.0] * 3)
        self.centre = torch.tensor(centre, dtype=torch.float32)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.centre + self.scales * self.layers(images)


def train_network(images: Array, poses: Array, steps: int, seed: int, advance: Callable[[], None]) -> PoseNet:
    torch.manual_seed(seed)
    network = PoseNet(images.shape[2], images.shape[3], poses.mean(axis=0))
    inputs, targets = torch.from_numpy(images), torch.from_numpy(poses.astype(np.float32))
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (BATCH,))
        loss = ((network(inputs[batch]) - targets[batch]) / network.scales).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        advance()
    return network.eval()


def exported(network: PoseNet, images: Array, sensors: Array) -> bytes:
    """The ONNX model, for one image shaped like these, marked with the layout that it was trained for."""
    return onnx_bytes(network, {"field": torch.from_numpy(images[:1])}, ["pose"], network_metadata(sensors))
