"""Writes a network as a pt2 archive. It imports no MLflow, so a side process can run it."""

import copy
import io
import zipfile
from contextlib import redirect_stderr
from pathlib import Path

import torch
from torch import nn

from pipeline.errors import PipelineError
from pipeline.serving.graph import WEIGHTS, read_records, weight_entries
from pipeline.tracking.quiet import quietly

EXAMPLE_ROWS = 3  # an example of one row would fix the batch size


def export_network(network: nn.Module, inputs: int, path: Path) -> None:
    """Save a network from float32 (row, `inputs`) to (row, 1), for any number of rows."""
    if isinstance(network, torch.fx.GraphModule) and "archive" in network.meta:
        path.write_bytes(_with_weights(network.meta["archive"], network))
    else:
        path.write_bytes(_export(_standalone(network), inputs))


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


def _with_weights(archive: bytes, network: nn.Module) -> bytes:
    """The archive that a network came from, with the values that it has now: nothing is traced."""
    records = read_records(archive)
    entries = weight_entries(records)
    for name, tensor in network.state_dict().items():
        records[WEIGHTS + entries[name]["path_name"]] = tensor.cpu().numpy().tobytes()
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as opened:
        for name, record in records.items():
            opened.writestr(f"archive/{name}", record)
    return written.getvalue()
