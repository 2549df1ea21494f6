import numpy as np
import pytest

from capsule_nav.control.adp import LEVEL, SHIPPED_CRITICS, STATES, TRUST, Learner, load_adp, save_critics
from capsule_nav.control.policy_iteration import Problem, best_actor
from capsule_nav.errors import InputError
from capsule_nav.runs.adp_training import train_adp
from capsule_nav.studies.adp_study import Plant, learn, riccati_gains, true_cost, vertical_hover


def random_plant():
    rng = np.random.default_rng(3)
    a = rng.normal(size=(4, 4))
    a *= 0.95 / np.abs(np.linalg.eigvals(a)).max()
    return Plant(a, rng.normal(size=(4, 2)), Problem(np.ones(6), actions=2, discount=0.97), np.zeros((2, 4)))


def servo_plant(gain):
    """The level loop, in the controller's units, with the EPM answering `gain` times as much as on the default rig."""
    a = np.diag([1, 1, 1, 0, 0.5])
    a[0, 1], a[0, 2], a[1, 2], a[2, 3], a[2, 4] = 0.2, 0.02, 0.2, 0.14 * gain, 0.05
    return Plant(a, np.array([[0], [0.02 * gain], [0.18 * gain], [1], [0]]), LEVEL, np.zeros((1, STATES)))


def shipped():
    return load_adp(SHIPPED_CRITICS, np.random.default_rng(0)).learners[0]


@pytest.mark.parametrize("plant", [vertical_hover(), random_plant()])
@pytest.mark.parametrize(("noise", "tolerance"), [(0.0, 1e-3), (0.005, 0.03)])
def test_it_converges_to_the_riccati_solution_of_a_plant_it_is_not_given(plant, noise, tolerance):
    actors, best = list(learn(plant, np.random.default_rng(0), 7, noise)), riccati_gains(plant)
    costs = [true_cost(plant, gains) for gains in actors]
    assert costs[0] > 1.3 * costs[-1]
    assert (np.diff(costs) < tolerance * costs[-1]).all()
    assert np.linalg.norm(actors[-1] - best) < tolerance * np.linalg.norm(best)


def test_in_the_twin_the_cost_falls(rig):
    first, _, last = train_adp(rig, seed=5, iterations=3, stomachs=1)
    assert last.cost < 0.7 * first.cost
    assert last.tracking_mse < 0.5 * first.tracking_mse


def test_during_a_scan_it_adapts_to_a_plant_that_has_changed():
    learner, plant, rng = shipped(), servo_plant(0.6), np.random.default_rng(0)
    before, state = true_cost(plant, learner.gains), np.zeros(STATES)
    for _ in range(3000):
        action = rng.normal(-learner.gains @ state, 0.3)
        reached = plant.a @ state + plant.b @ action + rng.normal(0, [0.05, 0.05, 0.02, 0, 0.1])
        learner.remember(np.concatenate([state, action, reached]))
        state = reached
    best = true_cost(plant, riccati_gains(plant))
    assert true_cost(plant, learner.gains) - best < 0.5 * (before - best)


@pytest.mark.parametrize("garbage", [5.0, np.nan])
def test_no_data_takes_the_actor_out_of_its_trust_region(garbage):
    learner = shipped()
    trained = learner.gains.copy()
    for transition in np.random.default_rng(0).normal(size=(1000, 2 * STATES + 1)):
        learner.remember(garbage * transition)
    assert (np.abs(learner.gains - trained) <= TRUST * np.abs(trained) + 1e-12).all()


@pytest.mark.parametrize("gain", [0.7, 1.0, 1.3])
def test_every_corner_of_the_trust_region_is_stable(gain):
    plant, trained = servo_plant(gain), shipped().gains
    for corner in np.ndindex((2,) * STATES):
        gains = trained * (1 + TRUST * (2 * np.array(corner) - 1))
        assert np.abs(np.linalg.eigvals(plant.a - plant.b @ gains)).max() < 1


def test_a_critic_that_is_no_cost_gives_no_actor_and_its_file_is_refused(tmp_path):
    assert best_actor(LEVEL, -np.eye(STATES + 1)) is None
    save_critics(tmp_path / "adp.yaml", -np.eye(STATES + 1), -np.eye(STATES + 1))
    with pytest.raises(InputError, match="no valid cost"):
        load_adp(tmp_path / "adp.yaml", np.random.default_rng(0))


def test_without_a_trained_critic_a_learner_only_records():
    learner = Learner(LEVEL, np.ones((1, STATES)))
    for transition in np.ones((200, 2 * STATES + 1)):
        learner.remember(transition)
    assert len(learner.transitions) == 200
    assert (learner.gains == 1).all()
