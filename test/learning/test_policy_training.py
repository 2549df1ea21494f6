import json
from functools import cache

import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

from typer.testing import CliRunner

from capsule_nav.anatomy.wall import build_wall
from capsule_nav.cli import app
from capsule_nav.errors import InputError
from capsule_nav.learning import policy_training
from capsule_nav.learning.choices import Algorithm, Task
from capsule_nav.learning.coverage_env import CoverageEnv, generated_courses
from capsule_nav.learning.environment import signed_axes
from capsule_nav.learning.policy_export import exported
from capsule_nav.learning.policy_training import Training, new_model, train_policy
from capsule_nav.learning.recipe import load_recipe
from capsule_nav.learning.sb3_env import Sb3Env
from capsule_nav.learning.training_folder import Status, open_folder, write_status
from capsule_nav.learning.transfer import Trial
from capsule_nav.planning.policy_file import PolicyFile
from capsule_nav.planning.policy_planner import INTERFACE


@pytest.fixture(scope="module")
def courses(rig):
    return generated_courses(rig, 3)


def training(rig, algorithm, task=Task.COVERAGE, **changes):
    return Training(task, algorithm, load_recipe(task, algorithm, **changes), rig, 0)


def test_a_short_training_clearly_beats_random_actions_in_a_new_stomach(rig, courses, tmp_path):
    settings = {"n_steps": 16, "batch_size": 512, "n_epochs": 3, "gamma": 0.9, "gae_lambda": 0.8, "max_grad_norm": 10}
    quick = {"learning_rate": 0.003, "schedule": "constant", "network": {"log_std_init": -1.2}, "settings": settings}
    train_policy(
        training(rig, Algorithm.PPO, steps=80_000, stomachs=2, environments=64, layers=[64], **quick), tmp_path
    )
    policy, env = PolicyFile(tmp_path / "policy.onnx", INTERFACE), CoverageEnv(courses[2:], 16)

    def coverage(act):
        observations = env.reset(seed=0)[0]
        for _ in range(100):
            observations, *_, info = env.step_without_restart(act(observations))
        return info["coverage"].mean()

    env.action_space.seed(0)
    learnt = coverage(lambda observations: policy.act(observations, policy.blank_memory(16))[0])
    assert learnt > coverage(lambda _: env.action_space.sample()) + 0.3
    assert any((tmp_path / "tensorboard").iterdir())


@pytest.mark.parametrize("algorithm", Algorithm)
def test_the_exported_policy_acts_as_the_trained_one(rig, courses, tmp_path, algorithm):
    env = Sb3Env(CoverageEnv(courses, 32, discrete=algorithm == Algorithm.DQN))
    model = new_model(training(rig, algorithm), env)
    for weights in model.policy.parameters():  # a new network's actions are all near zero
        weights.data += 0.08 * weights.data.clone().normal_()
    (tmp_path / "p.onnx").write_bytes(exported(model.policy, algorithm, INTERFACE, {}))
    policy, observations, state = PolicyFile(tmp_path / "p.onnx", INTERFACE), env.reset(), None
    memory = policy.blank_memory(32)
    for _ in range(6):
        expected, state = model.predict(observations, state, deterministic=True)
        actions, memory = policy.act(observations, memory)
        assert actions == pytest.approx(signed_axes(5)[expected] if algorithm == Algorithm.DQN else expected, abs=1e-4)
        assert np.abs(actions).max() > 0.01
        observations = env.step(expected)[0]


@pytest.mark.parametrize("algorithm", [Algorithm.RECURRENT_PPO, Algorithm.DQN])
def test_a_killed_training_goes_on_from_its_checkpoint(rig, tmp_path, monkeypatch, algorithm):
    def kill(share):
        if share > 0.6:
            raise KeyboardInterrupt

    small = {"network": {"lstm_hidden_size": 4}, "settings": {"n_steps": 2, "batch_size": 128, "n_epochs": 1}}
    small = {"settings": {"buffer_size": 2000, "learning_starts": 64}} if algorithm == Algorithm.DQN else small
    asked, shares = training(rig, algorithm, Task.PAPER, steps=1280, environments=64, layers=[8], **small), []
    monkeypatch.setattr(policy_training, "CHECKPOINT_SECONDS", 0.0)
    monkeypatch.setattr(policy_training, "SUMMARY_STEPS", 64)
    with pytest.raises(KeyboardInterrupt):
        train_policy(asked, tmp_path, progress=kill)
    assert not (tmp_path / "policy.onnx").exists()
    status = train_policy(asked, tmp_path, progress=shares.append)
    assert shares[0] > 0.6
    assert status.finished
    assert 1280 <= status.steps < 1280 + 256
    assert train_policy(asked, tmp_path, progress=kill) == status


def test_a_training_from_before_the_rig_gained_a_setting_is_taken_up(rig, tmp_path):
    old, new = (training(rig, Algorithm.PPO).request for _ in range(2))
    del old["rig"]["joystick"]
    write_status(tmp_path, Status(old, steps=7))
    assert open_folder(tmp_path, new).steps == 7


def test_a_folder_with_other_contents_is_left_alone(rig, tmp_path):
    write_status(tmp_path / "run", open_folder(tmp_path / "run", training(rig, Algorithm.PPO).request))
    with pytest.raises(InputError, match="differs in steps"):
        open_folder(tmp_path / "run", training(rig, Algorithm.PPO, steps=5).request)
    with pytest.raises(InputError, match="is not empty"):
        open_folder(tmp_path, {})


@pytest.mark.parametrize(
    ("text", "cause"), [("layer: [8]", "did you mean 'layers'"), ("settings: {gama: 1}", "gama"), ("steps: 0", "steps")]
)
def test_a_bad_recipe_is_refused_by_name_and_claims_no_folder(rig, tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        train_policy(training(rig, Algorithm.SAC, Task.PAPER, path=tmp_path / "mine.yaml"), tmp_path / "run")
    assert open_folder(tmp_path / "run", training(rig, Algorithm.SAC).request).steps == 0


@pytest.mark.parametrize(
    ("trial", "outcome"),
    [
        (Trial(0.97, 0.96, 200.0, False), "success"),
        (Trial(0.9198, 0.6, 142.35, False), "too slow"),
        (Trial(0.6463, 0.5, 200.0, False), "incomplete"),
        (Trial(0.2444, 0.2, 118.19, False), "trapped"),
        (Trial(0.01, 0.01, 0.7, True), "left"),
    ],
)
def test_the_papers_examples_fall_under_its_failure_modes(trial, outcome):
    assert trial.outcome == outcome


def test_the_transfer_study_runs_from_one_command(stomach, tmp_path, monkeypatch):
    monkeypatch.setattr("capsule_nav.cli.study.GENERATED_STOMACHS", 1)
    monkeypatch.setattr("capsule_nav.learning.paper_env.STARTS", 4)
    monkeypatch.setattr("capsule_nav.learning.paper_env.LONGEST_EPISODE", 50)
    monkeypatch.setattr("capsule_nav.learning.paper_env.build_wall", cache(build_wall))
    for module in ("tasks", "transfer"):
        monkeypatch.setattr(f"capsule_nav.learning.{module}.training_stomach", lambda rig: stomach)
    command = ["study", "transfer", "--out", str(tmp_path), "--steps", "64", "--trials", "1", "--jobs", "1"]
    printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    assert "97.3 ± 2.0" in printed
    assert "does not reach" in printed
    runs = json.loads((tmp_path / "transfer.json").read_text())["runs"]
    assert len({(run["task"], run["algorithm"]) for run in runs}) == 6
    assert all(0 < trials[0]["coverage"] < 0.9 for run in runs for trials in run["trials"].values())
    assert "heatmap" in (tmp_path / "transfer.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="already exists"):
        CliRunner().invoke(app, command, catch_exceptions=False)
