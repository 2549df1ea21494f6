# SAC as in the paper's Table 1, without its memory. Under `settings`, names are Stable-Baselines3's.
format_version: 1
steps: 3000000            # Max Steps
minutes: 15               # ours: stop then, if the steps are not done
layers: [128, 128]        # Num Layers, Hidden Units
learning_rate: 0.0005
schedule: linear
environments: 64          # ours: one update for each step of all of them
settings:
  buffer_size: 512000
  batch_size: 1024
  gamma: 0.99
  tau: 0.005
  learning_starts: 4096   # ours
