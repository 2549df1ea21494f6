import numpy as np
import pytest

pytest.importorskip("gymnasium")

import gymnasium
from gymnasium.utils.env_checker import check_env

from capsule_nav.anatomy.coverage import first_seen, sample_wall
from capsule_nav.anatomy.wall import build_wall
from capsule_nav.arm.kinematics import arm_model, forward, manipulability
from capsule_nav.learning.environment import signed_axes
from capsule_nav.learning.paper_env import PaperEnv
from capsule_nav.learning.tasks import training_stomach
from capsule_nav.sim.dynamics import advance, advance_all, twin_model
from capsule_nav.sim.start import start_states

UP = np.tile([0, 0, 1.0, 0, 0, 0], (8, 1))


@pytest.fixture(scope="module")
def home(rig):
    return training_stomach(rig)


@pytest.fixture(scope="module")
def paper(rig, home):
    return PaperEnv(rig, home, 8)


@pytest.mark.parametrize(("name", "options"), [("Paper", {}), ("Vanilla", {"discrete": True}), ("Coverage", {})])
def test_the_registered_environments_pass_the_checker(name, options):
    check_env(gymnasium.make(f"CapsuleNav/{name}-v0", stomachs=2, **options).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("name", ["Paper", "Coverage"])
def test_the_vector_form_is_native_and_threads_change_nothing(name):
    ends = []
    for threads in (1, 2):
        env = gymnasium.make_vec(f"CapsuleNav/{name}-v0", 6, stomachs=1, threads=threads)
        env.reset(seed=1)
        env.action_space.seed(1)
        ends.append([env.step(env.action_space.sample())[0] for _ in range(10)][-1])
        assert not isinstance(env, gymnasium.vector.SyncVectorEnv)
        assert ends[-1] in env.observation_space
    np.testing.assert_allclose(*ends, atol=1e-5)


def test_twins_side_by_side_move_as_one_does_alone(rig, home):
    model, wall, rng = twin_model(rig), build_wall(home), np.random.default_rng(0)
    batch = start_states(rig, model, wall, rng, 45).view(np.ndarray)
    batch["queue"][:, 0, 1:] = rng.uniform(-0.5, 0.5, (45, 6))
    batch["mass_centre"][::5, 2] += 0.01
    alone, before = batch.copy(), batch["heading"].copy()
    advance_all(model, wall, batch, 0.3)
    for state in alone:
        advance(model, wall, state, 0.3)
    assert np.abs(batch["heading"] - before).max() > 0.1
    np.testing.assert_allclose(batch["mass_centre"], alone["mass_centre"], atol=1e-7)


def test_the_reward_is_algorithm_1(paper):
    observations, coverage, arrived, gains = paper.reset(seed=0)[0], np.zeros(8), np.zeros(8, bool), 0
    for _ in range(60):
        target = observations[:, 18:21]
        observations, rewards, _, _, info = paper.step(np.tile([0, 0, -0.3, 0, 0, 1.0], (8, 1)))
        arrived |= np.linalg.norm(observations[:, 18:21] - target, axis=1) > 0.5
        gain, coverage = 100 * (info["coverage"] - coverage), info["coverage"]
        distance = np.linalg.norm(observations[:, 18:21], axis=1)
        assert rewards == pytest.approx(np.where(gain > 0.03, 20 * gain, -1) - distance + 3 * arrived, abs=1e-4)
        gains += (gain > 0.03).sum()
    assert 0 < gains < 60 * 8


def test_reaching_the_antrum_pays_and_turns_the_target_to_the_fundus(paper, home):
    observations = paper.reset(seed=0)[0]
    assert paper.states["mass_centre"][0] + 0.1 * observations[0, 18:21] == pytest.approx(home.antrum, abs=1e-3)
    near = home.vertices[np.linalg.norm(home.vertices - home.antrum, axis=1) < 0.025].mean(axis=0)
    paper.states["mass_centre"][0] = near
    paper.step(0 * UP)
    paper.states["velocity"][0] = 0, 0, 0.2  # too fast for a sharp frame
    observations, rewards, *_ = paper.step(0 * UP)
    assert paper.states["mass_centre"][0] + 0.1 * observations[0, 18:21] == pytest.approx(home.fundus, abs=1e-3)
    assert rewards[0] == pytest.approx(-1 + 3 - np.linalg.norm(observations[0, 18:21]), abs=1e-4)


def test_without_landmarks_only_coverage_and_the_boundary_count(rig, home):
    env = PaperEnv(rig, home, 8, landmarks=False)
    assert env.reset(seed=0)[0].shape == (8, 18)
    for _ in range(60):
        observations, rewards, terminated, _, info = env.step(UP)
        if terminated.any():
            break
    assert set(rewards[terminated]) == {-51.0}
    assert np.linalg.norm(info["final_obs"][terminated, 9:12], axis=1) == pytest.approx(4.0, abs=0.04)
    assert observations[terminated, 11] == pytest.approx(3.0, abs=0.05)


def test_the_arm_keeps_its_limits_and_coverage_agrees_with_the_scoring(rig, paper, home):
    paper.reset(seed=2)
    rng, flown = np.random.default_rng(0), []
    for action in np.repeat(rng.uniform(-1, 1, (40, 8, 6)) * [0.3, 0.3, 0.3, 1, 1, 1] - 0.3 * UP, 25, axis=0):
        coverage = paper.step_without_restart(action)[4]["coverage"]
        flown.append(paper.states.copy())
    flown = np.array(flown)
    assert rig.epm.clearance < flown["epm"][..., 2].min() - home.top < rig.epm.clearance + 0.01
    assert min(manipulability(forward(arm_model(rig), q)) for q in flown["angles"].reshape(-1, 6)) > 0.04
    wall, points = build_wall(home), sample_wall(home, 4000)
    centres = flown["mass_centre"] - rig.capsule.mass_offset * flown["keel"]
    scored = [
        first_seen(rig, wall, points, flown["time"][:, i], centres[:, i], flown["heading"][:, i]) for i in range(8)
    ]
    assert coverage.mean() == pytest.approx(np.isfinite(scored).mean(), rel=0.06)


def test_dqn_has_one_action_for_each_signed_axis_and_one_to_hold():
    assert signed_axes(2).tolist() == [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]]
