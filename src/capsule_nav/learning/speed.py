"""How fast an environment steps."""

import time

from capsule_nav.learning.environment import BatchEnv


def steps_per_second(env: BatchEnv, seconds: float) -> tuple[float, float]:
    """Under random actions and with its restarts: by the clock, and for each second of CPU time."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(101)]
    env.step(actions[0])  # compiles
    began, cpu, calls = time.perf_counter(), time.process_time(), 0
    while time.perf_counter() < began + seconds:
        env.step(actions[calls % len(actions)])
        calls += 1
    steps = calls * env.num_envs
    return steps / (time.perf_counter() - began), steps / (time.process_time() - cpu)
