# Gazebo Ionic with its Python bindings, for `micromamba create --file`. Harmonic's builds have none for gz-transport.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - gz-sim9
  - gz-sim9-python
  - gz-math8-python
  - gz-msgs11-python
  - gz-transport14-python
  - sdformat15-python
