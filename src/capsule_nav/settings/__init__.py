"""The validated configuration: the rig from `config/rig.yaml`, and the options of one scan."""
