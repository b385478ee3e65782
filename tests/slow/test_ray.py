"""Cohorts on a Ray cluster of two one-core nodes, on loopback."""

import importlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import torch

from pipeline.environment import environment
from pipeline.search.ray_head import ON_LOOPBACK, quiet_head
from tests import samples as tables
from tests.search.records import (
    all_runs,
    assert_in_step,
    assert_predicts,
    load_study,
    options,
    run_with,
    statuses,
)
from tests.slow.conftest import LONGEST_WAIT, LOOPBACK, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")]

LAYERS = """
import torch

class Line(torch.nn.Linear):
    pass
"""

# On a worker, it signs in with its node and process, and does `then` before it trains.
NETWORK = """
import os, pathlib, signal, sys, time
import ray
from {name}_layers import Line

FOLDER = pathlib.Path({folder!r})

def build(inputs):
    if os.getpid() != {driver}:
        import pipeline
        libraries = sorted({{"mlflow", "optuna"}} & set(sys.modules))
        node = ray.get_runtime_context().get_node_id()
        (FOLDER / f"{{node}}.{{os.getpid()}}").write_text(f"{{pipeline.__file__}} {{libraries}}")
        {then}
    return Line(inputs, 1)
"""
MEET = """for _ in range(1800):
            if len({path.stem for path in FOLDER.iterdir()}) == 2:
                break
            time.sleep(0.1)
        else:
            raise TimeoutError("the other node never came")"""
DIE_ONCE = """try:
            (FOLDER / "died").touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass"""


@pytest.fixture(scope="module", autouse=True)
def on_loopback():
    with environment(**ON_LOOPBACK, RAY_AUTH_TOKEN=secrets.token_hex()):
        yield


@pytest.fixture(scope="module")
def nodes():
    from ray.cluster_utils import Cluster

    started = Cluster()
    try:
        with environment(**quiet_head()):
            started.add_node(num_cpus=1, include_dashboard=False)
            started.add_node(num_cpus=1, dashboard_agent_listen_port=0)
        yield started
    finally:
        started.shutdown()


@pytest.fixture
def cluster(nodes):
    assert nodes.address.startswith(LOOPBACK)
    return nodes.address


@pytest.fixture
def data():
    return tables.save(tables.line())


@pytest.fixture
def signatures(tmp_path):
    (folder := tmp_path / "signatures").mkdir()
    return folder


@pytest.fixture
def own_network(signatures, monkeypatch, request):
    """Two modules that exist only in the driver's memory."""

    def write(then):
        name, folder = f"net_{request.node.name}", Path("own").absolute()
        folder.mkdir()
        source = NETWORK.format(name=name, folder=str(signatures), driver=os.getpid(), then=then)
        (folder / f"{name}.py").write_text(source)
        (folder / f"{name}_layers.py").write_text(LAYERS)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            importlib.import_module(name)
        folder.rename("gone")
        return f"{name}:build"

    return write


def test_a_search_on_ray_finds_what_one_here_finds(cluster, data, cli, client):
    there = cli("run", data, *options(ray=cluster, study="there", name="line"), "--json").json
    study = load_study("there")
    assert_in_step(study, client, 6)
    assert_predicts("models:/line@champion")
    here = cli("train", data, "--from", f"runs:/{there['run_id']}", "--json").json
    assert here["metrics"]["test_rmse"] == pytest.approx(there["metrics"]["test_rmse"], rel=1e-5)


def test_a_thorough_search_and_its_finalists_run_on_ray(cluster, data, cli, client):
    given = options(ray=cluster, effort="thorough", model="mlp", folds=2, trials=12, name="line")
    result = cli("run", data, *given, "--json").json
    assert_in_step(load_study(result["study"]), client, 12)
    assert sum(part["share"] for part in result["ensemble"]) == pytest.approx(1)
    assert_predicts("models:/line@champion")


def test_two_nodes_train_at_once_a_network_whose_module_they_lack(
    cluster, data, cli, client, own_network, signatures
):
    result = cli("run", data, *options(ray=cluster, model=own_network(MEET)), "--json").json
    assert_in_step(load_study(result["study"]), client, 6)
    assert_predicts(result["model_uri"])
    assert len({path.stem for path in signatures.iterdir()}) == 2
    for path in signatures.iterdir():
        package, libraries = path.read_text().split(" ", 1)
        assert "runtime_resources" in package  # the driver's copy, not one that was installed
        assert libraries == "[]"


def test_a_users_loss_travels_to_nodes_that_lack_its_module(
    cluster, data, cli, client, monkeypatch
):
    (folder := Path("own").absolute()).mkdir()
    (folder / "far_loss.py").write_text("def squared(p, y):\n    return (p - y) ** 2")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(folder)
        importlib.import_module("far_loss")
    folder.rename("gone")
    result = cli("run", data, *options(ray=cluster, loss="far_loss:squared"), "--json").json
    assert_predicts(result["model_uri"])


def test_a_killed_worker_costs_only_its_wave(cluster, data, cli, client, own_network, signatures):
    result = cli("tune", data, *options(ray=cluster, model=own_network(DIE_ONCE)), "--json").json
    assert (signatures / "died").exists()
    study = load_study(result["study"])
    assert len(study.trials) == 6
    assert_in_step(study, client, 6)


def test_a_task_that_fails_is_reported_in_one_line(cluster, data, cli, client, own_network):
    outcome = cli("tune", data, *options(ray=cluster, model=own_network("import absent_here")))
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert "No module named 'absent_here'" in outcome.err
    assert set(statuses(client, "trial")) == {"KILLED"}


def test_variants_share_one_connection(cluster, data, cli, client, monkeypatch):
    import ray

    connect, connections = ray.init, []
    monkeypatch.setattr(ray, "init", lambda *a, **k: connections.append(connect(*a, **k)))
    Path("study.toml").write_text('optimizer = ["sgd", "adam"]')
    result = cli("run", data, "--config=study.toml", *options(ray=cluster), "--json").json
    assert (len(result["variants"]), len(connections)) == (2, 1)
    assert not ray.is_initialized()


def test_a_cluster_that_will_not_do_is_refused_before_any_run(cluster, data, cli, client):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        for command, given, message in [
            ("run", {"ray": f"{LOOPBACK}:{closed.getsockname()[1]}"}, "Connection refused"),
            ("tune", {"ray": "locl"}, "names no host and port"),
            ("run", {"ray": cluster, "device": "cuda"}, "found no GPU"),
        ]:
            outcome = cli(command, data, *options(**given))
            assert outcome.status == 1
            assert message in outcome.err
    assert not all_runs(client)
    assert not Path("optuna.journal").exists()


@pytest.fixture
def cluster_with_a_useless_gpu(nodes):
    """A third node declares a GPU, which torch cannot use."""
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    with environment(**quiet_head()):
        node = nodes.add_node(num_cpus=1, num_gpus=1, dashboard_agent_listen_port=0)
    yield nodes.address
    nodes.remove_node(node)


def test_a_gpu_task_has_a_new_process_and_only_auto_falls_back_on_the_cpu(
    cluster_with_a_useless_gpu, data, cli, client, own_network, signatures
):
    given = {"ray": cluster_with_a_useless_gpu, "model": own_network("pass"), "trials": 2}
    refused = cli("tune", data, *options(**given, device="cuda", study="refused"))
    assert (refused.status, refused.err.count("\n")) == (1, 1)
    assert "could not train on the GPU" in refused.err
    for signature in signatures.iterdir():
        signature.unlink()

    with pytest.MonkeyPatch.context() as patch:  # the driver takes every job for a large one
        patch.setattr("pipeline.search.cluster.choose_device", lambda wanted, job: "cuda")
        result = cli("tune", data, *options(**given), "--json").json
    assert len(load_study(result["study"]).trials) == 2
    assert len(list(signatures.iterdir())) == 2  # a user's network trains a trial a job


def test_the_search_goes_on_without_a_node_that_died(nodes, data, client, own_network, signatures):
    """It comes last of the tests on this cluster."""
    (second,) = nodes.worker_nodes

    def remove_it_while_it_trains():
        wait_until(lambda: any(signatures.glob(f"{second.node_id}.*")))
        nodes.remove_node(second, allow_graceful=False)

    hang = f"time.sleep({LONGEST_WAIT} if node == {second.node_id!r} else 0)"
    given = {"ray": nodes.address, "model": own_network(f"{MEET}\n        {hang}")}
    (removing := threading.Thread(target=remove_it_while_it_trains)).start()
    study = load_study(run_with(lambda label, done: None, data, **given).study)
    removing.join()
    assert not nodes.worker_nodes
    assert len(study.trials) == 6
    assert_in_step(study, client, 6)


def test_a_local_cluster_stops_with_its_driver_and_the_search_goes_on(data, start, client):
    command = ["tune", data, *options(ray="local", epochs=300), "--json"]
    process, journal = start(*command), Path("optuna.journal")
    wait_until(lambda: journal.exists() and journal.read_text().count("mlflow_run_id") > 3)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGTERM)
    _, err = process.communicate(timeout=LONGEST_WAIT)
    assert (process.returncode, err.count("\n")) == (128 + signal.SIGTERM, 1), err
    assert statuses(client, "stage") == {"KILLED": 1}
    wait_until(lambda: not any(map(is_running, family)))

    out, err = start(*command).communicate(timeout=LONGEST_WAIT)
    assert err == ""
    assert_in_step(load_study(json.loads(out)["study"]), client, 6)


def test_one_process_can_start_a_local_cluster_twice(data, client, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    fit = f"pipeline.run({data!r}, 'y', ray='local', **{tables.QUICK})"
    script = f"import pipeline; {fit}; {fit}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=LONGEST_WAIT)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert statuses(client, "run") == {"FINISHED": 2}


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
