"""The project as it is installed or launched from outside the checkout."""

import json
import os
import shutil
import site
import subprocess
import zipfile
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from mlflow import MlflowClient

from tests.samples import QUICK, houses, line, save
from tests.slow.terminal import ROOT, activated, call, serving

pytestmark = pytest.mark.slow
QUICK_PARAMETERS = [f"-P{name}={value}" for name, value in QUICK.items() if name != "lr"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree's files: `mlflow run` and builds write into their source."""
    folder = tmp_path_factory.mktemp("source") / "project.git"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = "-c user.name=test -c user.email=test@example.com"
    script = f"git init -q -b main && git add -A && git {author} commit -qm copy"
    subprocess.check_call(script, shell=True, cwd=folder)
    return folder


def top_runs(experiment):
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return [run for run in runs if "mlflow.parentRunId" not in run.data.tags]


def check_installed(programs, clone):
    env = activated(programs)
    where = call("python", "-c", "import pipeline; print(pipeline.__file__)", env=env)
    assert Path(where.strip()).is_relative_to(programs.parent)
    demonstration = json.loads(call("pipeline", "run", "--json", env=env))
    assert demonstration["metrics"]["truth_mae"] < 0.1
    for study, count in (("feature_scaling", 4), ("linear_fit", 4), ("biased_noise", 2)):
        file = shutil.copy(clone / "experiments" / f"{study}.toml", ".")
        result = json.loads(call("pipeline", "run", "--config", file, "--json", env=env))
        assert len(result["variants"]) == count
    assert len(list(Path("mlruns/biased_noise").glob("*/artifacts/figures/epochs.png"))) == 2


def test_a_wheel_in_a_new_environment_that_has_only_what_it_declares(clone):
    call("python", "-m", "build", "--wheel", "--outdir", "dist", clone)
    (wheel,) = Path("dist").iterdir()
    assert "pipeline/py.typed" in zipfile.ZipFile(wheel).namelist()
    call("python", "-m", "venv", "env")
    programs, pins = Path("env/bin").absolute(), clone / "constraints.txt"
    (torch,) = [pin for pin in pins.read_text().split() if pin.startswith("torch==")]
    for wanted in (torch, wheel):
        call(programs / "pip", "install", "--quiet", "--constraint", pins, wanted)
    check_installed(programs, clone)
    assert "\nray==" not in call(programs / "pip", "freeze")


def test_a_model_is_served_from_its_own_requirements_which_bring_no_torch():
    trained = call("pipeline", "train", save(houses()), "--target=price", "--name=houses", "--json")
    uri = json.loads(trained)["model_uri"]
    call("mlflow", "artifacts", "download", "--artifact-uri", uri, "--dst-path=model")
    call("python", "-m", "venv", "env")
    programs = Path("env/bin").absolute()
    call(programs / "pip", "install", "--quiet", "--no-compile", "-r", "model/requirements.txt")
    assert "torch" not in call(programs / "pip", "freeze")

    command = ("mlflow", "models", "serve", "--model-uri=model", "--env-manager=local")
    with serving(*command, env=activated(programs, PYTHONPATH="")) as url:
        rows = b"area,garden,side,age\n120,true,north,\n"
        request = Request(f"{url}/invocations", rows, {"Content-Type": "text/csv"})
        with urlopen(request) as answer:
            assert json.load(answer)["predictions"] == pytest.approx([3 * 120 + 20 + 50], abs=10)


def test_a_git_url(clone):
    call("python", "-m", "venv", "env")
    programs = Path("env/bin").absolute()
    call(programs / "pip", "install", "--quiet", "--no-deps", f"git+{clone.as_uri()}")
    # The dependencies are borrowed, since the wheel's test has installed them afresh.
    next(Path("env").glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        site.getsitepackages()[0]
    )
    check_installed(programs, clone)


@pytest.mark.parametrize("as_url", [False, True])
def test_mlflow_run_leaves_one_run_in_the_callers_store(clone, as_url):
    Path("my data").mkdir()
    data = save(line(), "my data/a line.csv")
    given = [f"-Pdata={data}", "-Ptarget=y", "-Plr=1e-1", "-Pshuffle=False", *QUICK_PARAMETERS]
    project = clone.as_uri() if as_url else clone
    call("mlflow", "run", project, "--env-manager=local", "--experiment-name=launched", *given)
    (run,) = top_runs("launched")
    assert (run.info.status, run.data.tags["kind"]) == ("FINISHED", "run")
    assert run.info.run_name.endswith("(y in a line)")
    assert float(run.data.params["lr"]) == 0.1 and run.data.metrics["test_rmse"] < 0.15
    assert not list(clone.glob("ml[fr]*"))


def test_mlflow_run_resolves_a_config_as_the_command_does(clone):
    save(line())
    Path("study.toml").write_text(
        'data = "table.csv"\ntarget = "y"\nmodel = "linear"\nseed = 3\ntrials = 4'
    )
    call(
        "mlflow",
        "run",
        clone,
        "--env-manager=local",
        "--experiment-name=study",
        "-Pconfig=study.toml",
    )
    call("pipeline", "run", "--config", "study.toml")
    direct, launched = top_runs("study")
    assert direct.data.params.items() <= launched.data.params.items()
    assert direct.data.metrics == launched.data.metrics


def test_each_stage_is_an_entry_point(clone):
    def launch(stage, *parameters):
        options = ["--env-manager=local", f"--experiment-name={stage}", f"--entry-point={stage}"]
        call("mlflow", "run", clone, *options, *(f"-P{each}" for each in parameters))
        (run,) = top_runs(stage)
        assert (run.info.status, run.data.tags["stage"]) == ("FINISHED", stage)
        return f"runs:/{run.info.run_id}"

    data = "data=noisy/data.csv"
    launch("generate", "folder=noisy", "rows=300", "noise_mean=4")
    scaled = launch("scale", data, "target=y", "model=linear")
    trained = launch("train", data, f"from={launch('tune', data, f'from={scaled}', 'trials=4')}")
    corrected = launch("correct", f"model={trained}", "data=noisy/reference.csv")
    launch("evaluate", f"model={corrected}", "data=noisy/truth.csv", "max_rmse=0.05")
    launch("register", f"model={corrected}", "name=line")
    launch("predict", "model=models:/line@champion", data, "output=out.csv", "carry=true")
    assert Path("out.csv").read_text().startswith("x,y,prediction\n")


def test_mlflow_run_builds_an_environment_of_its_own(clone):
    # uv does not read pip's settings, so it is told where pip finds local wheels.
    local = (
        {"UV_FIND_LINKS": os.environ["PIP_FIND_LINKS"]} if "PIP_FIND_LINKS" in os.environ else {}
    )
    env = activated(
        MLFLOW_ENV_ROOT=str(Path("envs").absolute()),
        UV_NO_CACHE="1",
        **local,
    )
    given = [f"-Pdata={save(line())}", "-Ptarget=y", "-Plr=0.2", *QUICK_PARAMETERS]
    call("mlflow", "run", clone, "--env-manager=uv", "--experiment-name=isolated", *given, env=env)
    (run,) = top_runs("isolated")
    assert run.info.status == "FINISHED" and run.data.metrics["test_rmse"] < 0.15
    assert list(Path("envs").glob("**/site-packages/optuna"))
