"""DispNet, as in the paper: a ResNet-18 encoder and a decoder with skips.

The parameters have the names that Endo-SfMLearner's checkpoints give them, and so torchvision's in the encoder.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from capsule_nav.learning.depth_networks import TYPICAL_DEPTH, DepthNet
from capsule_nav.perception.depth_network import DEPTH_SIZE

WORKING_SIZE = 160  # the encoder halves it five times
ENCODED, DECODED = (64, 64, 128, 256, 512), (16, 32, 64, 128, 256)  # channels, finest first
MEAN, SPREAD = 0.45, 0.225
DISPARITY_RANGE, LEAST_DISPARITY = 10.0, 0.01


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, features: Tensor) -> Tensor:
        return (self.downsample(features) + self.bn2(self.conv2(self.bn1(self.conv1(features)).relu()))).relu()


class _ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, ENCODED[0], 7, 2, 3, bias=False), nn.BatchNorm2d(ENCODED[0])
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_BasicBlock(inputs, outputs), _BasicBlock(outputs, outputs))
            for inputs, outputs in pairwise(ENCODED)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = [self.bn1(self.conv1(image)).relu()]
        levels.append(self.layer1(functional.max_pool2d(levels[0], 3, 2, 1)))
        for layer in (self.layer2, self.layer3, self.layer4):
            levels.append(layer(levels[-1]))
        return levels


def _named(name: str, module: nn.Module) -> nn.Sequential:
    """The module, one name deeper."""
    outer = nn.Sequential()
    outer.add_module(name, module)
    return outer


def _mirrored(inputs: int, outputs: int) -> nn.Sequential:
    return _named("conv", nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect"))


class _Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.decoder = nn.ModuleList()
        for inputs, skipped, outputs in zip(
            [ENCODED[-1], *DECODED[:0:-1]], [*ENCODED[-2::-1], 0], DECODED[::-1], strict=True
        ):
            self.decoder.append(_named("conv", _mirrored(inputs, outputs)))
            self.decoder.append(_named("conv", _mirrored(outputs + skipped, outputs)))
        self.decoder.append(_mirrored(DECODED[0], 1))  # a checkpoint's three coarser outputs follow; they are not used

    def forward(self, levels: list[Tensor]) -> Tensor:
        features = levels.pop()
        for stage in range(len(DECODED)):
            features = functional.interpolate(functional.elu(self.decoder[2 * stage](features)), scale_factor=2.0)
            if levels:
                features = torch.cat([features, levels.pop()], dim=1)
            features = functional.elu(self.decoder[2 * stage + 1](features))
        return DISPARITY_RANGE * self.decoder[-1](features).sigmoid() + LEAST_DISPARITY


class DispNet(DepthNet):
    def __init__(self) -> None:
        super().__init__(TYPICAL_DEPTH * DISPARITY_RANGE / 4)
        self.encoder, self.decoder = _named("encoder", _ResNet18()), _Decoder()

    def unscaled_depth(self, image: Tensor) -> Tensor:
        red_first = functional.interpolate(image.flip(1) * self.cone, WORKING_SIZE, mode="bilinear")
        disparity = self.decoder(self.encoder((red_first / 255 - MEAN) / SPREAD))
        return 1 / functional.interpolate(disparity, DEPTH_SIZE, mode="bilinear")
