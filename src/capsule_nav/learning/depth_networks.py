"""What the depth networks have in common, and the compact one that is shipped."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from capsule_nav.optics import VIEW_SIZE, Pinhole, in_cone
from capsule_nav.perception.depth_network import DEPTH_SIZE, STRIDE

TYPICAL_DEPTH = 0.022
WIDTHS = (16, 32, 48, 80)  # at 48, 24, 12 and 6 pixels


def cone_mask(size: int) -> Tensor:
    """(size, size) of 0 and 1. The cone is the square's inscribed circle, whatever the field of view."""
    return torch.tensor(in_cone(Pinhole(size, size, 1.0)), dtype=torch.float32)


class DepthNet(nn.Module):
    """From (n, VIEW_SIZE, VIEW_SIZE, 3) bytes, blue first, to (n, DEPTH_SIZE, DEPTH_SIZE) depth."""

    cone: Tensor
    unit: Tensor  # metres in one unit of the layers' output

    def __init__(self, unit: float) -> None:
        super().__init__()
        self.register_buffer("cone", cone_mask(VIEW_SIZE), persistent=False)
        self.register_buffer("unit", torch.tensor(unit))

    def unscaled_depth(self, image: Tensor) -> Tensor:
        """From (n, 3, rows, columns) of 0 to 255, to (n, 1, DEPTH_SIZE, DEPTH_SIZE)."""
        raise NotImplementedError

    def forward(self, image: Tensor) -> Tensor:
        return self.unit * self.unscaled_depth(image.permute(0, 3, 1, 2).float())[:, 0]


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (size - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = _convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


class CompactNet(DepthNet):
    """A U-Net on the image's logarithm less its mean, which exposure and white balance leave as it is."""

    off_axis: Tensor

    def __init__(self) -> None:
        super().__init__(TYPICAL_DEPTH)
        finest, coarsest = WIDTHS[0], WIDTHS[-1]
        steps = list(pairwise(WIDTHS))
        self.stem = nn.Conv2d(3, finest, STRIDE, STRIDE)
        self.place = nn.Parameter(torch.zeros(1, finest, 1, 1))
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(a, b, 4 if a == finest else 3, 2), _Residual(b)) for a, b in steps
        )
        self.middle = _Residual(coarsest)
        self.context = nn.Sequential(nn.Linear(coarsest, coarsest), nn.ReLU(), nn.Linear(coarsest, coarsest + 1))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in steps)
        self.up = nn.ModuleList(_Residual(a) for a, _ in steps)
        self.head = nn.Conv2d(finest, 1, 1)
        nn.init.zeros_(self.head.weight)
        across = torch.linspace(-1, 1, DEPTH_SIZE) ** 2
        self.register_buffer("off_axis", across + across[:, None] - 0.5, persistent=False)

    def unscaled_depth(self, image: Tensor) -> Tensor:
        light = torch.log(image + 6.0) * self.cone
        light = light - light.mean((2, 3), keepdim=True) * (self.cone / self.cone.mean())
        stem = self.stem(light)
        levels = [functional.leaky_relu(stem + self.place * self.off_axis, 0.3)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        context = self.context(features.mean((2, 3)))[..., None, None]
        features = self.middle(features + context[:, 1:])
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            features = up(levels.pop() + functional.interpolate(narrow(features), scale_factor=2.0, mode="bilinear"))
        return torch.exp((0.3 * self.head(features) + 0.1 * context[:, :1]).clamp(-math.log(20), math.log(10)))
