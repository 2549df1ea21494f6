"""The names that a training is chosen by. Light enough for the command line to import."""

from enum import StrEnum


class Task(StrEnum):
    COVERAGE = "coverage"  # ours, and the only one whose policies a scan can use
    PAPER = "paper"
    VANILLA = "vanilla"  # the paper's, without landmarks


class Algorithm(StrEnum):
    PPO = "ppo"
    RECURRENT_PPO = "recurrent-ppo"
    SAC = "sac"
    DQN = "dqn"


class Architecture(StrEnum):
    COMPACT = "compact"
    DISPNET = "dispnet"


class Supervision(StrEnum):
    DEPTH = "depth"  # the renderer's true depth
    MOTION = "motion"  # the paper's self-supervised losses, between frames of known pose
    BOTH = "both"
