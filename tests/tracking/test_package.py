"""The logged model: whole, portable, and free of the user's rows and paths."""

import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pytest
import torch

import pipeline
from pipeline.serving.encoding import encode
from pipeline.tracking.package import load_model
from tests.samples import QUICK_OPTIONS, houses, line, save

WITHOUT_THE_PROJECT = """
import json, sys
sys.modules["pipeline"] = None  # any import of it now fails
import mlflow, numpy, pandas
rows = pandas.read_csv("both.csv")
outputs = [mlflow.pyfunc.load_model(folder).predict(rows) for folder in sys.argv[1:]]
assert "torch" not in sys.modules
import torch
outputs.append(mlflow.pytorch.load_model(sys.argv[1])(torch.tensor(numpy.load("x.npy"))))
print(json.dumps([each.flatten().tolist() for each in outputs]))
"""


@pytest.fixture
def logged(cli, client):
    def log(frame, *options):
        result = cli("train", save(frame), "--target", frame.columns[-1], *options, "--json").json
        folder = mlflow.artifacts.download_artifacts(result["model_uri"], dst_path=result["run_id"])
        return Path(folder)

    return log


def test_two_models_load_side_by_side_in_both_flavors_without_the_project(logged):
    folders = [logged(houses(), "--epochs", 5), logged(line(), *QUICK_OPTIONS)]
    rows = houses(6, seed=1).assign(x=np.linspace(0, 1, 6))
    first = load_model(folders[0], "the first")
    save(rows, "both.csv")
    np.save("x.npy", encode(first.plan, rows))
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_PROJECT, *folders])
    prices, heights, from_matrix = json.loads(printed)
    np.testing.assert_allclose([prices, from_matrix], [first.predict(rows)] * 2, atol=1e-3)
    np.testing.assert_allclose(heights, 2 * rows["x"] + 1, atol=0.06)


def unpacked(name, content):
    """A file and, if it is an archive, all that it holds at any depth."""
    yield name, content
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for inner in archive.namelist():
                yield from unpacked(f"{name}/{inner}", archive.read(inner))


def is_pickle(content):
    """Since protocol 2, which is torch's, a pickle starts with its number and ends with STOP."""
    return re.fullmatch(rb"\x80[\x02-\x05].*\.", content, re.DOTALL) is not None


def test_the_search_for_pickles_finds_one_in_an_archive_within_an_archive():
    program = torch.export.export(torch.nn.Linear(2, 1), (torch.zeros(3, 2),))
    torch.export.save(program, "plain.pt2")  # its example inputs are pickled
    assert any(is_pickle(each) for _, each in unpacked("", Path("plain.pt2").read_bytes()))


def test_a_model_holds_no_pickle_no_path_and_no_row(logged):
    frame = houses()
    folder = logged(frame, "--epochs", 2)
    files = [path for path in folder.rglob("*") if path.is_file()]
    contents = dict(each for path in files for each in unpacked(str(path), path.read_bytes()))
    assert not [name for name in contents if is_pickle(contents[name]) or name.endswith(".pyc")]
    places = [Path.cwd(), Path(pipeline.__file__).parent, Path(torch.__file__).parent]
    secrets = [*map(str, places), *(repr(price)[:10] for price in frame["price"])]
    assert not [each for each in secrets if each.encode() in b"".join(contents.values())]

    pins = (folder / "requirements.txt").read_text().split()
    assert f"onnxruntime=={onnxruntime.__version__}" in pins
    for name in ("requirements.txt", "conda.yaml", "python_env.yaml"):
        assert "torch" not in (folder / name).read_text()
    assert mlflow.onnx.load_model(str(folder)).graph.output[0].name == "prediction"
    assert all("==" in pin and "+" not in pin for pin in pins)
    signature = mlflow.models.get_model_info(str(folder)).signature
    assert set(signature.inputs.input_names()) == {"area", "garden", "side", "age"}


def test_a_newer_format_and_a_damaged_model_are_refused(cli, logged):
    folder = logged(line(), *QUICK_OPTIONS)
    description = folder / "data/model.json"
    (folder / "data/model.onnx").write_bytes(b"cut short")
    assert "damaged" in cli("predict", folder, "table.csv").err
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format": 99}))
    assert "Upgrade" in cli("predict", folder, "table.csv").err
    description.write_text("{")
    assert "damaged" in cli("predict", folder, "table.csv").err
