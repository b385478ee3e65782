"""Writes a network as a pt2 archive. It imports no MLflow, so a side process can run it."""

import copy
import io
from contextlib import redirect_stderr
from pathlib import Path

import torch
from torch import Tensor, nn

from pipeline.errors import PipelineError
from pipeline.serving.correction import Correction
from pipeline.serving.encoding import features
from pipeline.serving.loader import ARCHIVE
from pipeline.serving.model import Model
from pipeline.serving.runtimes import StoredNetwork, TorchNetwork, load_pt2
from pipeline.tracking.quiet import quietly

EXAMPLE_ROWS = 3  # an example of one row would fix the batch size


def export_model(model: Model, folder: Path) -> str:
    """Write the network's files into the folder, and name the runtime that will serve them."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ARCHIVE).write_bytes(_export(_corrected(model), len(features(model.plan))))
    return "torch"


def check_exportable(model: Model) -> None:
    """Refuse a user's network that could not be saved, before any time goes into training it."""
    _export(_corrected(model), len(features(model.plan)))


def can_travel(model: Model) -> bool:
    """Whether another process can unpickle it. A user's class may not exist there."""
    if not isinstance(model.network, TorchNetwork):
        return True
    classes = map(type, model.network.module.modules())
    return all(each.__module__.startswith("pipeline.") for each in classes)


def warm_up() -> None:
    """Pay for the imports that a first export needs."""
    _export(nn.Linear(2, 1), 2)


class _Corrected(nn.Module):
    """What the files hold: the encoded (row, feature) matrix in, corrected (row, 1) out."""

    def __init__(self, network: nn.Module, old: Correction, new: Correction) -> None:
        """`old` is the correction that `network` already makes."""
        super().__init__()
        self.network, self.old, self.new = network, old, new

    def forward(self, matrix: Tensor) -> Tensor:
        return self.new.apply(self.old.undo(self.network(matrix).flatten()))[:, None]


def _corrected(model: Model) -> nn.Module:
    network = model.network
    if isinstance(network, StoredNetwork):
        return _Corrected(load_pt2(network.pt2), network.correction, model.correction)
    assert isinstance(network, TorchNetwork)
    return _Corrected(_standalone(network.module), Correction(), model.correction)


def _standalone(network: nn.Module) -> nn.Module:
    """A copy on the CPU, in evaluation mode. A view would save all of the tensor under it."""
    network = copy.deepcopy(network).cpu().requires_grad_(False)
    for module in network.modules():
        module.training = False  # a loaded graph raises on eval()
    for tensor in (*network.parameters(), *network.buffers()):
        tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
    return network


def _export(network: nn.Module, inputs: int) -> bytes:
    example = torch.zeros(EXAMPLE_ROWS, inputs)  # stored in the archive, so never real rows
    archive = io.BytesIO()
    with quietly():
        try:
            with redirect_stderr(io.StringIO()):  # a failure prints the whole graph
                rows = {0: torch.export.Dim.DYNAMIC}
                program = torch.export.export(network, (example,), dynamic_shapes=(rows,))
        except Exception as error:
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise PipelineError(
                f"torch.export cannot save the network ({reason[:200]}). "
                "Its forward must take any number of rows, and not branch on their values."
            ) from error
        for module in program.graph_module.modules():
            if isinstance(module, torch.fx.GraphModule):
                _clean(module)
        torch.export.save(program, archive)
    return archive.getvalue()


def _clean(module: torch.fx.GraphModule) -> None:
    """Drop the paths of source files, and the assertions that tie a cast to the CPU."""
    for node in list(module.graph.nodes):
        node.meta.pop("stack_trace", None)
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            module.graph.erase_node(node)
    module.recompile()
