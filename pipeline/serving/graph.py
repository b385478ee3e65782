"""Reads a network from a pt2 archive. Copied into each logged model.

`torch.export.load` spends over a second importing the compiler. An archive is JSON and raw
tensors, so the usual kind, a straight line of ATen operators, is rebuilt here in milliseconds.
"""

import io
import json
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import fx

SCHEMA = 8  # the major version of torch's format that the short cut knows
DTYPES = {5: torch.int64, 7: torch.float32, 8: torch.float64, 12: torch.bool}
WEIGHTS = "data/weights/"


def read_network(path: Path) -> torch.nn.Module:
    archive = path.read_bytes()
    try:
        network = _rebuild(read_records(archive))
    except LookupError:  # anything unfamiliar
        with warnings.catch_warnings(action="ignore"):
            return torch.export.load(io.BytesIO(archive)).module()
    network.meta["archive"] = archive
    return network


def read_records(archive: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name.partition("/")[2]: opened.read(name) for name in opened.namelist()}


def weight_entries(records: dict[str, bytes]) -> dict[str, Any]:
    return json.loads(records[f"{WEIGHTS}model_weights_config.json"])["config"]


def _rebuild(records: dict[str, bytes]) -> fx.GraphModule:
    program = json.loads(records["models/model.json"])
    if program["schema_version"]["major"] != SCHEMA or sys.byteorder != "little":
        raise LookupError
    weights = {
        name: _tensor(entry, records[WEIGHTS + entry["path_name"]])
        for name, entry in weight_entries(records).items()
    }
    graph = fx.Graph()
    values: dict[str, fx.Node] = {}
    signature = program["graph_module"]["signature"]
    for spec in sorted(signature["input_specs"], key=lambda spec: "user_input" not in spec):
        ((kind, given),) = spec.items()
        if kind == "user_input":
            values[given["arg"]["as_tensor"]["name"]] = graph.placeholder("matrix")
        elif (name := given[f"{kind}_name"]) in weights:
            values[given["arg"]["name"]] = graph.get_attr(name)
    for node in program["graph_module"]["graph"]["nodes"]:
        if not node["target"].startswith("torch.ops.aten.") or len(node["outputs"]) != 1:
            raise LookupError
        operator, overload = node["target"].split(".")[3:]
        given = [(each, _argument(each["arg"], values)) for each in node["inputs"]]
        ((kind, result),) = node["outputs"][0].items()
        name = result[{"as_tensor": "name", "as_sym_int": "as_name"}[kind]]
        values[name] = graph.call_function(
            getattr(getattr(torch.ops.aten, operator), overload),
            tuple(value for each, value in given if each["kind"] == 1),
            {each["name"]: value for each, value in given if each["kind"] != 1},
        )
    graph.output(_argument(signature["output_specs"][0]["user_output"]["arg"], values))
    return fx.GraphModule(weights, graph)


def _tensor(entry: dict[str, Any], raw: bytes) -> torch.Tensor:
    if entry["use_pickle"]:
        raise LookupError
    meta = entry["tensor_meta"]
    dtype = DTYPES[meta["dtype"]]
    sizes, strides = ([each["as_int"] for each in meta[key]] for key in ("sizes", "strides"))
    flat = torch.frombuffer(bytearray(raw), dtype=dtype) if raw else torch.empty(0, dtype=dtype)
    tensor = flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"]).clone()
    return torch.nn.Parameter(tensor, requires_grad=False) if entry["is_param"] else tensor


def _argument(argument: dict[str, Any], values: dict[str, fx.Node]) -> Any:
    ((kind, value),) = argument.items()
    match kind:
        case "as_int" | "as_ints" | "as_bool" | "as_string":
            return value
        case "as_float":
            return float(value)  # infinity is spelt out
        case "as_none":
            return None
        case "as_scalar_type":
            return DTYPES[value]
        case "as_name":
            return values[value]
        case "as_tensor":
            return values[value["name"]]
        case "as_tensors":
            return [values[each["name"]] for each in value]
        case "as_sym_int" | "as_optional_tensor":
            return _argument(value, values)
        case "as_sym_ints" | "as_optional_tensors":
            return [_argument(each, values) for each in value]
    raise LookupError(kind)
