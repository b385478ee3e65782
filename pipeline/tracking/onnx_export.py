"""A torch module as an ONNX graph, kept only if ONNX Runtime then predicts what the module does.

torch has two exporters. The tracing one takes a tenth of a second, but knows fewer operators, and
writes its failures to standard output: it is for the built-in networks, with which it is tested.
The one that converts a `torch.export` program takes four seconds, and is for all others.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import Message
from torch import nn
from torch.export import ExportedProgram

from pipeline.serving.runtimes import INPUT, OUTPUT, UNCORRECTED, OnnxNetwork, TorchNetwork

OPSET = 18
FLOAT32 = onnx.TensorProto.FLOAT
TRACED = "torch.onnx.export(dynamo=False)"
CONVERTED = "torch.onnx.export(dynamo=True)"
TOLERANCE = 1e-4  # of the predictions' standard deviation
ROUNDING = 1e-6  # of a prediction: the two runtimes add their float32 numbers in different orders
BROADCASTING = ("Add", "Sub", "Mul", "Div", "Min", "Max")
SHORT = range(2, 33)  # lengths of a weight's last axis


def trace_module(module: nn.Module, rows: np.ndarray) -> bytes | None:
    def export() -> onnx.ModelProto:
        file = io.BytesIO()
        torch.onnx.export(
            module,
            (torch.from_numpy(rows[:2]),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "row"}, OUTPUT: {0: "row"}},
        )
        return onnx.load_from_string(file.getvalue())

    return _checked(export, TRACED, module, rows)


def convert_program(program: ExportedProgram, module: nn.Module, rows: np.ndarray) -> bytes | None:
    """`program` is the export of `module`."""

    def export() -> onnx.ModelProto:
        converted = torch.onnx.export(
            program,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "row"},),
            custom_translation_table={torch.ops.aten.scalar_tensor.default: _exact_scalar},
            optimize=False,  # ONNX Runtime does that when it loads the graph
            verbose=False,
        )
        assert converted
        return converted.model_proto

    return _checked(export, CONVERTED, module, rows)


def was_traced(graph: bytes) -> bool:
    return onnx.load_from_string(graph).producer_name == TRACED


def _exact_scalar(
    value: Any, dtype: int = FLOAT32, layout: str = "", device: str = "", pin_memory: bool = False
) -> Any:
    """The exporter's own translation rounds a float to float32, and so a large target's mean."""
    from onnxscript import ir, opset18

    if isinstance(value, float):
        value = opset18.Constant(value=ir.tensor(np.array(value)))  # type: ignore[arg-type]
    return opset18.Cast(value, to=dtype)


def _checked(
    export: Callable[[], onnx.ModelProto], producer: str, module: nn.Module, rows: np.ndarray
) -> bytes | None:
    """The exported graph's bytes, or None if it cannot be made, cannot be run, or is wrong."""
    try:
        proto = export()
        _drop_notes(proto)
        _add_uncorrected_output(proto.graph)
        _expand_short_weights(proto.graph)
        proto.producer_name = producer
        graph = proto.SerializeToString()
        served, trained = OnnxNetwork(graph, OUTPUT), TorchNetwork(module)
        atol = TOLERANCE * np.nanstd(trained(rows))
        for batch in (rows, rows[:1]):  # neither is of the size that was traced
            np.testing.assert_allclose(served(batch), trained(batch), ROUNDING, atol)
    except Exception:  # the exporters and ONNX Runtime have no base class for their errors
        return None
    return graph


def _add_uncorrected_output(graph: onnx.GraphProto) -> None:
    """The module ends in `where(corrects, corrected, uncorrected)`."""
    switch = next(node for node in reversed(graph.node) if node.op_type == "Where")
    graph.node.append(onnx.helper.make_node("Identity", [switch.input[2]], [UNCORRECTED]))
    graph.output.append(onnx.helper.make_value_info(UNCORRECTED, graph.output[0].type))


def _expand_short_weights(graph: onnx.GraphProto) -> None:
    """Repeat each weight that has a value a feature for every row, before it meets the rows.

    ONNX Runtime broadcasts row by row, which for 8 features takes four times as long.
    """
    short = {each.name for each in graph.initializer if each.dims and each.dims[-1] in SHORT}
    nodes = []
    for node in graph.node:
        if len(node.input) == 1 and node.input[0] in short:  # a weight's copy, or its logarithm
            short.update(node.output)
        elif node.op_type in BROADCASTING and len(node.input) == 2 and node.input[1] in short:
            shape, expanded = f"{node.output[0]}.shape", f"{node.output[0]}.weight"
            nodes.append(onnx.helper.make_node("Shape", [node.input[0]], [shape]))
            nodes.append(onnx.helper.make_node("Expand", [node.input[1], shape], [expanded]))
            node.input[1] = expanded
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)


def _drop_notes(message: Message) -> None:
    """At every depth. They hold stack traces, and so paths of this machine."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                _drop_notes(part)
