"""Saves, logs and loads the whole model.

MLflow and torch are imported where they are used, so that loading a folder pays for neither.
"""

import hashlib
import json
import platform
import re
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from importlib import metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import yaml

from pipeline.errors import PipelineError
from pipeline.serving.encoding import stored_plan
from pipeline.serving.loader import DATA, DESCRIPTION, FORMAT, ONNX, read_model
from pipeline.serving.model import Model
from pipeline.tracking.example import write_example
from pipeline.tracking.failures import StoreError
from pipeline.tracking.quiet import quietly
from pipeline.tracking.signature import build_signature

if TYPE_CHECKING:
    from pipeline.tracking.runs import Run

REQUIRED = ("mlflow", "numpy", "pandas")  # and the network's runtime
# MLflow refuses these signs in a logged model's name.
NAMEABLE = str.maketrans({".": "·", "/": " ", ":": " ", "%": "", '"': "", "'": ""})


def save_model(model: Model, folder: Path, exported: Path | None = None) -> None:
    """Write a complete MLflow model. `exported` is the folder that `export_model` has filled."""
    from pipeline.tracking.export import export_model

    data = folder / DATA
    if exported:
        shutil.copytree(exported, data, dirs_exist_ok=True)
    else:
        export_model(model, data)
    model = replace(model, plan=stored_plan(model.plan))
    stored = {
        "format": FORMAT,
        "plan": model.plan,
        "intervals": asdict(model.intervals),
        "facts": model.facts,
        "correction": asdict(model.correction),
        "uncertainty": model.uncertainty and asdict(model.uncertainty),
    }
    (data / DESCRIPTION).write_text(json.dumps(stored))
    _write_requirements(folder, "onnxruntime" if (data / ONNX).exists() else "torch")
    _write_manifest(model, folder, _write_code(folder / "code"))  # last: it marks a whole model


def log_model(
    run: "Run", folder: Path, params: Mapping[str, Any] = {}, tags: Mapping[str, Any] = {}
) -> str:
    """Upload a saved model as an output of the run, under the run's name, and give its URI."""
    from pipeline.tracking.runs import as_text, source_tags

    store, client = run.store, run.store.client
    manifest = _manifest(folder, str(folder))
    # Tells this model from the run's others, should the request have to be repeated.
    mark = {"upload": uuid.uuid4().hex}

    def make() -> Any:
        marked = as_text({**source_tags(), **tags, **mark})
        name = run.name.translate(NAMEABLE)[:250] or "model"
        return client.create_logged_model(run.experiment_id, name, run.id, marked, as_text(params))

    def find() -> Any:
        condition = f"tags.upload = '{mark['upload']}'"
        return next(iter(client.search_logged_models([run.experiment_id], condition)), None)

    model_id = store.create(make, find).model_id

    with TemporaryDirectory() as staging:
        try:
            compiled = shutil.ignore_patterns("__pycache__")  # holds paths of this machine
            shutil.copytree(folder, staging, ignore=compiled, dirs_exist_ok=True)
            linked = {**manifest, "model_id": model_id, "run_id": run.id}
            Path(staging, "MLmodel").write_text(yaml.safe_dump(linked))
            store.call(client.log_model_artifacts, model_id, staging)
            run.log_output(model_id)
            store.call(client.finalize_logged_model, model_id, "READY")
        except BaseException:
            with suppress(StoreError):
                store.call_once(client.finalize_logged_model, model_id, "FAILED")
            raise
        # MLflow finds runs:/ID/model by a logged model's name, or else among the run's files.
        store.call(client.log_artifacts, run.id, staging, "model")
    return f"models:/{model_id}"


def load_model(folder: Path, uri: str) -> Model:
    """`uri` names it in an error. Runs this project's code, never the model's own copy."""
    _manifest(folder, uri)
    try:
        with quietly():
            return read_model(folder / DATA)
    except NotImplementedError as error:
        raise PipelineError(
            f"{uri} comes from a newer version ({error}). Upgrade regression-pipeline."
        ) from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # ONNX Runtime has no base class for its errors
        raise PipelineError(f"the files of {uri} are damaged. Train it again.") from error


def _manifest(folder: Path, uri: str) -> dict[str, Any]:
    try:
        manifest = yaml.safe_load((folder / "MLmodel").read_bytes())
    except (OSError, yaml.YAMLError):
        raise PipelineError(
            f"{uri} has no readable MLmodel file. Check that it is a model, with all its files."
        ) from None
    with suppress(KeyError, TypeError):
        loader = manifest["flavors"]["python_function"]["loader_module"]
        if re.fullmatch(r"pipeline_model_\w+(\.tracking)?\.loader", loader):
            return manifest
    raise PipelineError(f"{uri} was not made by pipeline. Load it with mlflow.pyfunc.load_model.")


def _write_code(folder: Path) -> str:
    """Copy the serving code under a name of its own, so that two versions load in one process."""
    files = sorted(resources.files("pipeline.serving").iterdir(), key=lambda file: file.name)
    sources = {file.name: file.read_bytes() for file in files if file.name.endswith(".py")}
    package = f"pipeline_model_{hashlib.sha256(b''.join(sources.values())).hexdigest()[:16]}"
    (folder / package).mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        (folder / package / name).write_bytes(source)
    return package


def _write_requirements(folder: Path, runtime: str) -> None:
    # A local label, such as +cpu, is on no public index.
    pins = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in (*REQUIRED, runtime)]
    python = platform.python_version()
    virtual = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": pins}],
    }
    (folder / "requirements.txt").write_text("\n".join(pins) + "\n")
    (folder / "python_env.yaml").write_text(yaml.safe_dump(virtual))
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda))


def _write_manifest(model: Model, folder: Path, package: str) -> None:
    import mlflow.models
    import torch

    with quietly():
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        manifest = mlflow.models.Model(signature=build_signature(model.plan), model_size_bytes=size)
        manifest.saved_input_example_info = write_example(model.plan, folder)
        manifest.add_flavor("pytorch", model_data=DATA, pytorch_version=str(torch.__version__))
        if (folder / DATA / ONNX).exists():
            version = metadata.version("onnx")
            manifest.add_flavor("onnx", data=f"{DATA}/{ONNX}", onnx_version=version)
        manifest.add_flavor(
            "python_function",
            loader_module=f"{package}.loader",
            code="code",
            data=DATA,
            env={"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
            python_version=platform.python_version(),
        )
        manifest.save(str(folder / "MLmodel"))
