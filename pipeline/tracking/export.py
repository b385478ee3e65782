"""Writes a model's network as two files: model.pt2 for PyTorch, and model.onnx to serve from.

Both take the encoded (row, feature) matrix and give corrected (row, 1) predictions. This module
imports no MLflow, so that a side process can run it. The main one has no use for `onnx`, so that is
imported where it is used.
"""

import copy
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from pipeline.engine.networks import float32_by_default
from pipeline.errors import PipelineError
from pipeline.serving.correction import Correction
from pipeline.serving.encoding import features
from pipeline.serving.loader import ONNX, PT2
from pipeline.serving.model import Model
from pipeline.serving.runtimes import StoredNetwork, TorchNetwork, load_uncorrected
from pipeline.tracking.quiet import quietly

EXAMPLE_ROWS = 3  # an example of one row would fix the batch size
TRIAL_ROWS = 256

_ONE_AT_A_TIME = threading.Lock()  # torch's exporters keep their state in globals


def export_model(model: Model, folder: Path) -> str:
    """Write the network's files, and name the runtime that will serve them: onnx or torch."""
    from pipeline.tracking.onnx_export import convert_program, trace_module

    with _exporting():
        module = _corrected(model)
        rows = _made_up_rows(model, module)
        program = _export(module, rows.shape[1])
        graph = trace_module(module, rows) if _is_built_in(model) else None
        graph = graph or convert_program(program, module, rows)
        archive = _archive(program)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PT2).write_bytes(archive)
    if graph is None:
        (folder / ONNX).unlink(missing_ok=True)
        return "torch"
    (folder / ONNX).write_bytes(graph)
    return "onnx"


def check_exportable(model: Model) -> None:
    """Refuse a user's network that could not be saved, before any time goes into training it."""
    with _exporting():
        _export(_corrected(model), len(features(model.plan)))


def can_travel(model: Model) -> bool:
    """Whether another process can unpickle it. A user's class may not exist there."""
    return isinstance(model.network, StoredNetwork) or _is_built_in(model)


def warm_up() -> None:
    """Pay for the imports that a first export needs."""
    from pipeline.tracking.onnx_export import trace_module

    with _exporting():
        module = _Corrected(nn.Linear(2, 1), 0, Correction())
        _archive(_export(module, 2))
        trace_module(module, np.zeros((EXAMPLE_ROWS, 2), np.float32))


@contextmanager
def _exporting() -> Iterator[None]:
    with _ONE_AT_A_TIME, quietly(), float32_by_default():
        yield


class _Corrected(nn.Module):
    """A network and its correction, which can be switched off to make room for another."""

    corrects: Tensor
    by: Tensor

    def __init__(self, network: nn.Module, spare_inputs: int, correction: Correction) -> None:
        super().__init__()
        self.network, self.spare_inputs, self.correction = network, spare_inputs, correction
        self.register_buffer("corrects", torch.tensor([True]))
        self.register_buffer("by", torch.tensor(correction.by, dtype=torch.float64))

    def forward(self, matrix: Tensor) -> Tensor:
        correction, features = self.correction, None
        if count := len(correction.by):
            matrix, features = matrix[:, :-count], matrix[:, -count:].double()
            correction = replace(correction, by=self.by)  # type: ignore[arg-type]
        if self.spare_inputs:
            matrix = nn.functional.pad(matrix, (0, self.spare_inputs))
        # A call would run a loaded graph's hook, whose check of the shape cannot be traced.
        predicted = self.network.forward(matrix).flatten()
        corrected = correction.apply(predicted, features)
        return torch.where(self.corrects, corrected[:, None], predicted[:, None])

    def train(self, mode: bool = True) -> "_Corrected":
        """Stay in evaluation mode. Exporters call this, and a loaded graph would raise."""
        for module in self.modules():
            module.training = False
        return self


def _corrected(model: Model) -> nn.Module:
    network = model.network
    if isinstance(network, StoredNetwork):
        module, spare_inputs = load_uncorrected(network.pt2), network.spare_inputs
    else:
        assert isinstance(network, TorchNetwork)
        module, spare_inputs = _standalone(network.module), 0
    return _Corrected(module, spare_inputs, model.correction).eval().requires_grad_(False)


def _standalone(module: nn.Module) -> nn.Module:
    """A copy on the CPU. A view would save all of the tensor under it, so each gets its own."""
    module = copy.deepcopy(module).cpu()
    for tensor in (*module.parameters(), *module.buffers()):
        tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
    return module


def _is_built_in(model: Model) -> bool:
    """Whether the network is known to hold nothing of a user's."""
    network = model.network
    if isinstance(network, StoredNetwork):
        from pipeline.tracking.onnx_export import was_traced

        return network.onnx is not None and was_traced(network.onnx)
    assert isinstance(network, TorchNetwork)
    classes = {type(each) for each in network.module.modules()} - {nn.ModuleList}
    return all(each.__module__.startswith("pipeline.") for each in classes)


def _made_up_rows(model: Model, module: nn.Module) -> np.ndarray:
    """Rows to try the ONNX graph on: numbers spread as the scaler found them, flags and codes."""
    # The ensemble's own buffers have the shortest paths; a user's module may reuse their names.
    buffers = sorted(module.named_buffers(), key=lambda named: -len(named[0]))
    scaler = {path.rpartition(".")[2]: tensor for path, tensor in buffers}
    inputs = features(model.plan)
    numeric = np.array([feature.numeric for feature in inputs])
    choices = [feature.codes or 2 for feature in inputs]
    rng, shape = np.random.default_rng(0), (TRIAL_ROWS, len(numeric))
    shift, scale = (np.resize(scaler[name].numpy(), len(numeric)) for name in ("shift", "scale"))
    numbers = shift + scale * rng.normal(size=shape)  # any number will do for the correction's
    return np.where(numeric, numbers, rng.integers(choices, size=shape)).astype(np.float32)


def _export(module: nn.Module, inputs: int) -> ExportedProgram:
    example = torch.zeros(EXAMPLE_ROWS, inputs)
    try:
        with redirect_stderr(io.StringIO()):  # a failure prints the whole graph
            any_rows = {0: torch.export.Dim.DYNAMIC}
            return torch.export.export(module, (example,), dynamic_shapes=(any_rows,))
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise PipelineError(
            f"torch.export cannot save the network ({reason[:200]}). "
            "Its forward must take any number of rows, and not branch on their values."
        ) from error


def _archive(program: ExportedProgram) -> bytes:
    """The bytes of a pt2 file, without what belongs to this machine."""
    program.example_inputs = None  # they would be saved as a pickle
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            _clean(module)
    archive = io.BytesIO()
    torch.export.save(program, archive)
    return archive.getvalue()


def _clean(module: torch.fx.GraphModule) -> None:
    """Drop the paths of source files, and the assertions that tie a cast to the CPU."""
    for node in list(module.graph.nodes):
        node.meta.pop("stack_trace", None)
        if str(node.target).endswith("assert_tensor_metadata.default"):
            module.graph.erase_node(node)
    module.recompile()
