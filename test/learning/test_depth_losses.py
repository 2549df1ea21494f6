import math

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from capsule_nav.learning import depth_losses as losses
from capsule_nav.learning.muon import orthogonalized
from capsule_nav.optics import Pinhole, pixel_rays

SIZE = 40
MODEL = Pinhole(SIZE, SIZE, math.pi / 2)  # a focal length of 20 pixels
EVERYWHERE = torch.ones(1, 1, SIZE, SIZE)


def noise(seed):
    return torch.rand(1, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(seed))


def shifted(x=0.0, z=0.0):
    return torch.tensor([[[1.0, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, z]]])


def test_equations_8_and_9_average_the_relative_difference_over_valid_pixels():
    warped, other = torch.tensor([[3.0, 2.0, 1.0]]), torch.tensor([[1.0, 2.0, 9.0]])
    difference = losses.disparity_difference(warped, other)
    assert difference[0].tolist() == pytest.approx([0.5, 0.0, 0.8])
    torch.testing.assert_close(losses.disparity_difference(1 / warped, 1 / other), difference)
    assert losses.geometry_loss(difference, torch.tensor([[1.0, 1.0, 0.0]])) == pytest.approx(0.25)


def test_equation_11_undoes_a_gain_and_an_offset_whatever_the_invalid_pixels_hold():
    image, valid = noise(0), EVERYWHERE.clone()
    warped = 0.5 * image + 0.2
    warped[..., :5], valid[..., :5] = 1.0, 0.0
    torch.testing.assert_close(losses.brightness_aligned(warped, image, valid)[..., 5:], image[..., 5:])


def test_ssim_is_that_of_scikit_image():
    first, second = noise(0), (noise(0) + noise(1)) / 2
    options = {"win_size": 3, "data_range": 1, "use_sample_covariance": False, "full": True, "channel_axis": 0}
    expected = structural_similarity(first[0].numpy(), second[0].numpy(), **options)[1]
    np.testing.assert_allclose(losses.ssim(first, second)[0, :, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=1e-4)


def test_equation_10_on_stripes_against_their_negative():
    image = torch.tensor([0.25, 0.75]).repeat(1, 3, SIZE, SIZE // 2)
    # Each window has means of 5/12 and 7/12, variances of 1/18, and the opposite of that as covariance.
    ssim = (70 / 144 + 1e-4) / (74 / 144 + 1e-4) * (9e-4 - 1 / 9) / (9e-4 + 1 / 9)
    expected = 0.5 + losses.SSIM_WEIGHT * (1 - ssim) / 2
    assert losses.photometric_loss(1 - image, image, EVERYWHERE, 0 * EVERYWHERE) == pytest.approx(expected, 1e-4)
    assert losses.photometric_loss(1 - image, image, EVERYWHERE, EVERYWHERE / 4) == pytest.approx(0.75 * expected, 1e-4)
    assert losses.photometric_loss(image / 2, image, EVERYWHERE, 0 * EVERYWHERE) == pytest.approx(0, abs=1e-5)


def test_equation_12_forgives_a_step_where_the_image_has_one():
    step = torch.zeros(1, 1, SIZE, SIZE)
    step[..., 20:] = 1
    assert losses.smoothness_loss(3 * step, EVERYWHERE) == pytest.approx(SIZE * 9)
    assert losses.smoothness_loss(3 * step.mT, step.mT) == pytest.approx(SIZE * 9 / math.e**2)
    assert losses.smoothness_loss(EVERYWHERE, noise(0)) == 0


def test_equation_13_weighs_the_three():
    assert losses.total_loss(2.0, 3000.0, 10.0) == pytest.approx(2 + 3 + 5)


def test_warp_moves_a_flat_wall_by_its_parallax_and_carries_its_depth():
    image, depth = noise(0), 0.02 * EVERYWHERE
    aside = losses.warp(MODEL, depth, shifted(x=0.003), image, depth)
    assert 0.4 < aside.valid.mean() < math.pi / 4
    torch.testing.assert_close(aside.image * aside.valid, image.roll(-3, 3) * aside.valid, atol=1e-4, rtol=0)
    torch.testing.assert_close(losses.warp(MODEL, depth, shifted(z=0.005), image, depth).carried_depth, depth + 0.005)
    assert not losses.warp(MODEL, depth, shifted(z=-0.03), image, depth).valid.any()


def test_whole_loss_is_least_at_the_metric_depth():
    def photograph(place):
        x, y, _ = (0.02 * torch.tensor(pixel_rays(MODEL), dtype=torch.float32)).unbind(-1)
        return (0.5 + 0.2 * torch.sin(500 * (x + place)) + 0.2 * torch.sin(700 * y)).expand(1, 3, -1, -1)

    images, motions = torch.cat([photograph(0), 0.8 * photograph(0.004)]), torch.cat([shifted(-0.004), shifted(0.004)])
    depths = [0.016, 0.019, 0.02, 0.021, 0.025]
    values = [losses.motion_loss(MODEL, images, torch.full((2, 1, SIZE, SIZE), depth), motions) for depth in depths]
    assert values[0] > values[1] > values[2] < values[3] < values[4]


def test_supervised_loss_ignores_unknown_pixels_and_minds_shape_more_than_scale():
    truth = 0.02 * EVERYWHERE
    truth[..., :4] = 0
    assert losses.supervised_loss(torch.where(truth > 0, truth, 5.0), truth) == 0
    assert losses.supervised_loss(0.02 * math.exp(0.1) * EVERYWHERE, truth) == pytest.approx(0.03, 1e-3)
    assert losses.supervised_loss(0.02 * torch.exp(0.1 * (noise(0)[:, :1] - 0.5).sign()), truth) > 0.1


def test_muon_evens_out_the_singular_values():
    matrix = torch.diag(torch.tensor([9.0, 1.0, 0.1])).repeat(2, 1)
    assert torch.linalg.svdvals(orthogonalized(matrix)).tolist() == pytest.approx([1, 1, 1], abs=0.35)
