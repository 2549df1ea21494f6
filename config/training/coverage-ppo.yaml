# The shipped policy: PPO on the coverage task. Under `settings` and `network`, names are Stable-Baselines3's.
format_version: 1
steps: 10000000
layers: [256, 128]
activation: relu
learning_rate: 0.0007
schedule: linear
environments: 256
stomachs: 128
network:
  log_std_init: -1.0
settings:
  n_steps: 32
  batch_size: 1024
  n_epochs: 2
  gamma: 0.985
  gae_lambda: 0.88
  clip_range: 0.2
  ent_coef: 0.002
