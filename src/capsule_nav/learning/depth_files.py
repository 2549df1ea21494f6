"""Depth networks to and from files: our ONNX format, and Endo-SfMLearner's checkpoints."""

import json
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from capsule_nav.errors import InputError
from capsule_nav.learning.choices import Architecture
from capsule_nav.learning.depth_networks import CompactNet, DepthNet
from capsule_nav.learning.dispnet import DispNet
from capsule_nav.learning.onnx_export import onnx_bytes
from capsule_nav.optics import VIEW_SIZE
from capsule_nav.perception.depth_network import DepthNetwork, depth_metadata

NETWORKS: dict[str, type[CompactNet | DispNet]] = {Architecture.COMPACT: CompactNet, Architecture.DISPNET: DispNet}


def exported(network: DepthNet, field_of_view: float, is_metric: bool, training: dict[str, Any]) -> bytes:
    """Moves the network to the CPU. `training` says how it was made, and is kept in the file."""
    (architecture,) = (name for name, kind in NETWORKS.items() if isinstance(network, kind))
    metadata = depth_metadata(architecture, field_of_view, is_metric) | {"training": json.dumps(training)}
    image = torch.zeros(1, VIEW_SIZE, VIEW_SIZE, 3, dtype=torch.uint8)
    # Unfolded, the weights keep their names and can be trained further. onnxruntime folds them as it loads.
    return onnx_bytes(network.cpu().eval(), {"image": image}, ["depth"], metadata, do_constant_folding=False)


def read_network(path: Path) -> DepthNet:
    """The network that `exported` wrote."""
    architecture = DepthNetwork(path).architecture
    if architecture not in NETWORKS:
        raise InputError(f"{path}: its architecture, {architecture}, is none of {', '.join(NETWORKS)}")
    graph = onnx.load(path, format="protobuf").graph
    weights = {entry.name: torch.tensor(onnx.numpy_helper.to_array(entry)) for entry in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:  # equal tensors are stored once
            weights[node.output[0]] = weights[node.input[0]]
    return _filled(NETWORKS[architecture](), weights, path)


def read_checkpoint(path: Path) -> DepthNet:
    """Endo-SfMLearner's DispResNet-18, in its own unit of length. No code in the file is run."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'is cut short'}") from error
    except Exception as error:  # the unpickler raises whatever the bytes lead it to
        raise InputError(f"{path}: not a PyTorch checkpoint that holds weights alone") from error
    weights = checkpoint.get("state_dict") if isinstance(checkpoint, dict) else None
    if not isinstance(weights, dict):
        raise InputError(f"{path}: has no state_dict, so it is no checkpoint of Endo-SfMLearner")
    return _filled(DispNet(), {**weights, "unit": torch.tensor(1.0)}, path)


def _filled(network: DepthNet, weights: dict[str, Any], path: Path) -> DepthNet:
    for name, own in network.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        given = weights.get(name)
        if not isinstance(given, Tensor) or given.shape != own.shape:
            raise InputError(f"{path}: has no {name} of shape {tuple(own.shape)}, as {type(network).__name__} needs")
        if not given.isfinite().all():
            raise InputError(f"{path}: {name} is not finite")
        own.copy_(given)
    if "encoder.encoder.layer1.2.conv1.weight" in weights:  # ResNet-34 has every tensor of ResNet-18, and more
        raise InputError(f"{path}: its encoder is deeper than ResNet-18")
    return network.eval()
