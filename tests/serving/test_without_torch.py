"""The commands that only use a model do not import torch."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.samples import QUICK_OPTIONS, line, save

COMMANDS = """
from pipeline.cli.main import invoke
model = "models:/line/1"
assert invoke(["predict", model, "new.csv", "--coverage=0.9", "--explain", "--output=out.csv"]) == 0
assert invoke(["evaluate", model, "new.csv", "--max-rmse=0.15"]) == 0
assert invoke(["register", model, "--name=line", "--data=new.csv"]) == 0
"""


def test_predict_evaluate_and_register_work_where_torch_cannot_be_imported(cli, client):
    assert cli("train", save(line()), "--target=y", "--name=line", *QUICK_OPTIONS).status == 0
    new = line(seed=1)
    save(new, "new.csv")
    Path("torch.py").write_text("raise ImportError")  # found first, by the side process too
    path = os.pathsep.join([str(Path.cwd()), *sys.path])
    subprocess.check_call([sys.executable, "-c", COMMANDS], env=os.environ | {"PYTHONPATH": path})
    predicted = pd.read_csv("out.csv")["prediction"].to_numpy()
    assert predicted == pytest.approx(2 * new["x"].to_numpy() + 1, abs=0.06)
