# DQN as in the paper's Table 1. Under `settings`, names are Stable-Baselines3's.
format_version: 1
steps: 3000000            # Max Steps
minutes: 15               # ours: stop then, if the steps are not done
layers: [128, 128]        # Num Layers, Hidden Units
learning_rate: 0.0003
schedule: constant
environments: 32          # ours: one update for each step of all of them
settings:
  buffer_size: 50000
  batch_size: 64
  gamma: 0.99
  tau: 0.005
  target_update_interval: 32   # after every update, as Tau implies
  train_freq: 1
  exploration_initial_eps: 0.8
  exploration_final_eps: 0.05
  exploration_fraction: 0.5    # ours: the table gives no length
  learning_starts: 4096        # ours
