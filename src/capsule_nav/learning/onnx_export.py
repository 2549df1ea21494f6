"""From a torch module to the bytes of an ONNX file."""

import io
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn


def onnx_bytes(
    network: nn.Module, examples: dict[str, Tensor], outputs: list[str], metadata: dict[str, str], **options: Any
) -> bytes:
    """`examples` has one tensor for each input, by name. `options` go to `torch.onnx.export`."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the newer exporter needs onnxscript besides; an LSTM's state is an input
        torch.onnx.export(
            network,
            tuple(examples.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=outputs,
            opset_version=17,
            dynamo=False,
            **options,
        )
    model = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()
