"""What a command meets around it: the console, the environment, file names and side processes."""

import io
import multiprocessing
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest

from pipeline import PipelineError
from pipeline.commands.background import side_process
from pipeline.commands.context import Context
from pipeline.commands.run import run
from pipeline.experiment_file import build_request
from pipeline.present.result import Result
from pipeline.present.terminal import print_result, spell_in_any_encoding
from tests.samples import QUICK, QUICK_OPTIONS, line, save

RUN = ["--target=y", *QUICK_OPTIONS]


@pytest.mark.parametrize(
    ("encoding", "printed"),
    [("cp1252", "-2 ± 1 × é \\u623f"), ("cp437", "-2 ± 1 x é \\u623f"), ("utf-8", "−2 ± 1 × é 房")],
)
def test_any_console_gets_the_summary_with_its_signs(encoding, printed, monkeypatch):
    for name in ("stderr", "stdout"):
        monkeypatch.setattr(sys, name, stream := io.TextIOWrapper(io.BytesIO(), encoding))
    spell_in_any_encoding()
    print_result(Result(verdict="−2 ± 1 × é 房"), as_json=False)
    assert stream.buffer.getvalue().decode(encoding).strip() == printed


def test_the_real_command_exports_and_draws_in_its_side_processes(client):
    """Under Windows' encoding of redirected output, which has no minus sign."""
    command = [sys.executable, "-m", "pipeline", "run", save(line(offset=-5)), *RUN, "--name=m"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert " × x - 3.9" in done.stdout.decode("cp1252").replace("- 4.0", "- 3.9")
    run_id = client.get_model_version_by_alias("m", "champion").run_id
    assert "figures/fit.png" in {each.path for each in client.list_artifacts(run_id, "figures")}


def test_the_model_is_kept_if_a_side_process_is_killed(client):
    def kill(step, done):
        for process in multiprocessing.active_children():
            process.kill()

    request = build_request(Path(save(line())), None, {"target": "y", **QUICK})
    with pytest.raises(PipelineError, match=r"was killed.*is kept in"), side_process(int) as pool:
        run(request, Context(kill, pool))
    assert len(list(Path().glob("kept-model-*/MLmodel"))) == 1


def test_mlflows_own_functions_find_a_runs_model_under_the_usual_path(cli, client):
    uri = f"runs:/{cli('run', save(line()), *RUN, '--json').json['run_id']}/model"
    assert mlflow.pyfunc.load_model(uri).predict(line(1).assign(x=0.5)) == pytest.approx(2, 0.05)
    mlflow.register_model(uri, "by-path")
    assert cli("evaluate", "models:/by-path/1", "table.csv", "--json").json["rows"]["seen"] > 100


def test_the_environment_chooses_the_experiment_unless_an_option_does(cli, client, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    for option, expected in (("--name=m", "team"), ("--experiment=mine", "mine")):
        run = client.get_run(cli("run", save(line()), *RUN, option, "--json").json["run_id"])
        assert client.get_experiment(run.info.experiment_id).name == expected


def test_the_suggested_command_works_for_a_file_whose_name_starts_with_a_dash(cli, client):
    printed = cli("run", *RUN, "--wild-labels=drop", "--", save(line(), "-t.csv")).out
    suggested = next(each for each in printed.splitlines() if " predict " in each)
    assert cli(*shlex.split(suggested)[1:]).status == 0 and "labels" not in suggested
    assert len(Path("predictions.csv").read_text().splitlines()) == 201


def test_a_champion_that_cannot_be_loaded_is_an_error_with_a_way_out(cli, client):
    cli("run", save(line()), *RUN, "--name=m")
    for manifest in list(Path("mlruns").rglob("MLmodel")):
        shutil.rmtree(manifest.parent)
    refused = cli("run", "table.csv", *RUN, "--name=m")
    assert refused.status == 1 and "the champion, models:/m/1, cannot be loaded" in refused.err
    way_out = shlex.split(refused.err.rpartition(": pipeline ")[2])
    assert cli(*way_out, "--json").json["champion_version"] == 2
