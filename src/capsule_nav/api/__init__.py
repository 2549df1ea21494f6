"""The Python API. Import its names from `capsule_nav` itself, which lists them."""

# ruff: noqa: F401
from capsule_nav.api.plug_ins import OBSERVATION, Controller, Planner, Policy
from capsule_nav.api.problem import Problem
from capsule_nav.api.scans import Plan, Run, plan, scan, score
from capsule_nav.api.stomachs import PlacedStomach, generate_stomach, load_rig, load_stomach
from capsule_nav.errors import InputError, PlugInError
from capsule_nav.runs.scoring import Score
from capsule_nav.settings.rig import Rig
