# PPO as in the paper's Table 1. Under `settings`, names are Stable-Baselines3's and comments give the table's.
format_version: 1
steps: 3000000            # Max Steps
layers: [128, 128]        # Num Layers, Hidden Units
learning_rate: 0.001
schedule: linear
environments: 64
settings:
  n_steps: 64             # times `environments`: Buffer Size 4096
  batch_size: 1024
  n_epochs: 5
  gamma: 0.99
  gae_lambda: 0.95        # Lambda
  clip_range: 0.2         # Epsilon
  ent_coef: 0.005         # Beta
  max_grad_norm: 1.0e+9   # the table clips no gradients
