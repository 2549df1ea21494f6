"""From a Stable-Baselines3 model to the ONNX file that `PolicyFile` runs."""

import json
from typing import Any

import torch
from torch import Tensor, nn

from capsule_nav.learning.choices import Algorithm
from capsule_nav.learning.environment import signed_axes
from capsule_nav.learning.onnx_export import onnx_bytes
from capsule_nav.planning.policy_file import Interface


class _Actor(nn.Module):
    """Whatever the algorithm: observations and memory in, the most likely continuous actions and memory out."""

    def __init__(self, policy: Any, algorithm: Algorithm, axes: int) -> None:
        super().__init__()
        self.policy, self.algorithm, self.choices = policy, algorithm, torch.from_numpy(signed_axes(axes))
        self.memory_size = 2 * policy.lstm_actor.hidden_size if algorithm == Algorithm.RECURRENT_PPO else 1

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        policy = self.policy
        if self.algorithm == Algorithm.DQN:
            return self.choices[policy.q_net.q_net(observation).argmax(dim=1)], memory * 0
        if self.algorithm == Algorithm.SAC:
            return policy.actor.mu(policy.actor.latent_pi(observation)).tanh(), memory * 0
        if self.algorithm == Algorithm.RECURRENT_PPO:
            outputs, state = policy.lstm_actor(observation[None], memory[None].chunk(2, dim=2))
            observation, memory = outputs[0], torch.cat(state, dim=2)[0]
        else:
            memory = memory * 0
        return policy.action_net(policy.mlp_extractor.forward_actor(observation)).clamp(-1.0, 1.0), memory


def exported(policy: nn.Module, algorithm: Algorithm, interface: Interface, training: dict[str, Any]) -> bytes:
    """Moves the policy to the CPU. `training` says how it was made, and is kept in the file."""
    actor = _Actor(policy.cpu(), algorithm, len(interface.actions)).eval()
    observation, memory = torch.zeros(1, sum(interface.observation.values())), torch.zeros(1, actor.memory_size)
    inputs, outputs = {"observation": observation, "memory": memory}, ["action", "next_memory"]
    metadata = interface.metadata() | {"training": json.dumps(training)}
    batched = {name: {0: "batch"} for name in [*inputs, *outputs]}
    return onnx_bytes(actor, inputs, outputs, metadata, dynamic_axes=batched)
