"""A cohort's buffers are freed when it ends, without waiting for the garbage collector."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.engine.cuda_graphs import Replay
from pipeline.engine.custom_network import Custom
from pipeline.engine.dispatch import train
from pipeline.engine.halving import Halving
from pipeline.engine.job import Job
from pipeline.engine.shard import Shard
from pipeline.engine.soap import Soap
from tests.engine.test_cohort import DATA, NETWORKS, members, recipe, with_batch_norm


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def shards(monkeypatch):
    """A weak reference to each shard, and how many others were alive when it was made."""
    references, others_alive, set_up = [], [], Shard.__post_init__

    def watched(shard):
        others_alive.append(sum(each() is not None for each in references))
        references.append(weakref.ref(shard))
        set_up(shard)

    monkeypatch.setattr(Shard, "__post_init__", watched)
    return references, others_alive


def test_cohorts_that_take_turns_are_never_alive_together(no_collector, shards, monkeypatch):
    monkeypatch.setattr("pipeline.engine.dispatch.WORKING_SET", {"cpu": 1})
    train(DATA, Job(recipe(epochs=2), members()))
    references, others_alive = shards
    assert others_alive == [0, 0, 0]
    assert [each() for each in references] == [None] * 3


def test_a_shard_that_replays_graphs_is_freed_too(no_collector, shards, monkeypatch):
    replays = []

    def without_a_graph(replay, step, *inputs):
        replays.append(weakref.ref(replay))
        return step(*inputs)

    set_up = Shard.__post_init__

    def as_on_a_gpu(shard):
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "is_cuda", True, raising=False)
            set_up(shard)

    monkeypatch.setattr(Replay, "__call__", without_a_graph)
    monkeypatch.setattr(Shard, "__post_init__", as_on_a_gpu)
    train(DATA, Job(recipe(epochs=2), members()))
    assert {each() for each in replays} == {each() for each in shards[0]} == {None}


@pytest.mark.parametrize("network", [*NETWORKS.values(), Custom(3, with_batch_norm)])
def test_no_reference_cycle_holds_a_tensor(network, no_collector):
    cohort = [replace(each, validation=np.arange(55, 60)) for each in members()]
    job = Job(recipe(network=network, optimizer=Soap(), epochs=3), cohort, halving=Halving((1,)))
    train(DATA, job)  # what torch imports on first use leaves cycles of its own
    gc.collect()
    train(DATA, job)
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        gc.collect()
        assert not any(isinstance(each, torch.Tensor) for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
