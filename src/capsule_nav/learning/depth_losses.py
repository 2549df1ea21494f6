"""The paper's self-supervised losses, equations 8 to 13, and a supervised one for rendered depth.

Images are (n, channels, size, size) from 0 to 1. Depths, disparities and masks have one channel.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from capsule_nav.learning.depth_networks import TYPICAL_DEPTH, cone_mask
from capsule_nav.optics import Pinhole, pixel_rays

# The paper gives no values for λ₁ of equation 10, or for α, β and γ of equation 13.
SSIM_WEIGHT = 2.0
PHOTOMETRIC_WEIGHT, SMOOTHNESS_WEIGHT, GEOMETRY_WEIGHT = 1.0, 1e-3, 0.5
NEAREST = 1e-4
WORKING_RANGE = 0.06  # beyond it, depth matters less


class Warp(NamedTuple):
    """Another frame, as seen from each pixel of this one."""

    image: Tensor
    depth: Tensor  # the other frame's own, there
    carried_depth: Tensor  # this frame's depth, in the other's optical frame
    valid: Tensor  # 1 where both frames see the point within their cones


def warp(model: Pinhole, depth: Tensor, motion: Tensor, other_image: Tensor, other_depth: Tensor) -> Warp:
    """`motion` is (n, 3, 4), and takes points from this optical frame to the other, in metres."""
    points = torch.tensor(pixel_rays(model)).to(depth) * depth[:, 0, ..., None]
    points = torch.einsum("nij,nhwj->nhwi", motion[..., :3], points) + motion[:, None, None, :, 3]
    ahead = points[..., 2:].clamp(min=NEAREST)
    grid = points[..., :2] / ahead * (2 * model.focal / model.width)
    both = torch.cat([other_image, other_depth], dim=1)
    sampled = functional.grid_sample(both, grid, padding_mode="border", align_corners=False)
    rim = 1 - 4 / model.width  # SSIM's window and the interpolation reach this far
    own = torch.tensor(pixel_rays(model)[..., :2]).to(depth) * (2 * model.focal / model.width)
    valid = (own.norm(dim=-1) < rim) & (grid.norm(dim=-1) < rim) & (points[..., 2] > NEAREST)
    return Warp(sampled[:, :-1], sampled[:, -1:], ahead[:, None, ..., 0], valid[:, None].to(depth))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over each image's pixels."""
    return (values * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True).clamp(min=1e-6)


def _pooled(values: Tensor, weights: Tensor) -> Tensor:
    """Over all pixels of all images."""
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1e-6)


def disparity_difference(warped: Tensor, other: Tensor) -> Tensor:
    """Equation 8. Depths give the same result as their disparities."""
    return (warped - other).abs() / (warped + other)


def geometry_loss(difference: Tensor, valid: Tensor) -> Tensor:
    """Equation 9."""
    return _pooled(difference, valid)


def brightness_aligned(warped: Tensor, image: Tensor, valid: Tensor) -> Tensor:
    """Equation 11: a · warped + c, which has the image's mean and variance in each channel."""
    warped_mean, mean = _mean(warped, valid), _mean(image, valid)
    gain = ((_mean((image - mean) ** 2, valid) + 1e-8) / (_mean((warped - warped_mean) ** 2, valid) + 1e-8)).sqrt()
    return gain * (warped - warped_mean) + mean


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Of the 3 x 3 window about each pixel."""
    moments = torch.cat([first, second, first**2 + second**2, first * second], dim=1)
    means = functional.avg_pool2d(functional.pad(moments, (1, 1, 1, 1), mode="reflect"), 3, 1)
    a, b, squares, product = means.chunk(4, dim=1)
    luminance = (2 * a * b + 0.01**2) / (a**2 + b**2 + 0.01**2)
    return luminance * (2 * (product - a * b) + 0.03**2) / (squares - a**2 - b**2 + 0.03**2)


def photometric_loss(warped: Tensor, image: Tensor, valid: Tensor, difference: Tensor) -> Tensor:
    """Equation 10, with the mask M of equation 11, which discounts what one frame hides from the other."""
    aligned = brightness_aligned(warped, image, valid)
    error = (aligned - image).abs() + SSIM_WEIGHT * (1 - ssim(aligned, image)) / 2
    return _pooled(error * (1 - difference.detach()), valid)


def smoothness_loss(disparity: Tensor, image: Tensor) -> Tensor:
    """Equation 12: a sum over each image's pixels, averaged over the images."""
    terms = (
        (torch.exp(-image.diff(dim=axis).abs().mean(1, keepdim=True)) * disparity.diff(dim=axis)).square().sum()
        for axis in (2, 3)
    )
    return (next(terms) + next(terms)) / len(image)


def total_loss(photometric: Tensor, smoothness: Tensor, geometry: Tensor) -> Tensor:
    """Equation 13."""
    return PHOTOMETRIC_WEIGHT * photometric + SMOOTHNESS_WEIGHT * smoothness + GEOMETRY_WEIGHT * geometry


def motion_loss(model: Pinhole, images: Tensor, depths: Tensor, motions: Tensor) -> Tensor:
    """Equation 13 for pairs of frames, both ways: each of the first half pairs with its like in the second.

    The motions are metric, so the depth that minimises this is too.
    """
    half = len(images) // 2
    seen = warp(model, depths, motions, images.roll(half, 0), depths.roll(half, 0))
    difference = disparity_difference(seen.carried_depth, seen.depth)
    # Over its mean, or a depth that grew without end would be ever smoother.
    disparity = 1 / depths / _mean(1 / depths, cone_mask(model.width).to(depths)[None, None])
    return total_loss(
        photometric_loss(seen.image, images, seen.valid, difference),
        smoothness_loss(disparity, images),
        geometry_loss(difference, seen.valid),
    )


def supervised_loss(depth: Tensor, truth: Tensor) -> Tensor:
    """`truth` is 0 where unknown. Shape counts for more than scale, which parallax gives in flight."""
    known = (truth > 0).to(depth)
    truth = torch.where(truth > 0, truth, TYPICAL_DEPTH)
    # Errors count in millimetres within the working range, and fade beyond it.
    weights = known * (truth / TYPICAL_DEPTH).clamp(min=0.5) * (WORKING_RANGE / truth).clamp(max=1.0) ** 3
    error = torch.log(depth / truth)
    scale = _mean(error, weights)
    shape = error - scale
    loss = _pooled(shape.abs() + 2 * shape.square(), weights) + 0.3 * scale.abs().mean()
    for gap in (1, 4):
        for axis in (2, 3):
            loss = loss + _pooled((error - error.roll(gap, axis)).abs(), weights * known.roll(gap, axis)) / gap**0.5
    return loss
