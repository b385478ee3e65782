"""The search by itself, on real cohorts, with no MLflow."""

import math
from dataclasses import replace

import pytest
from optuna.trial import TrialState

from pipeline.engine.workers import LocalWorkers
from pipeline.errors import DivergedError
from pipeline.fitting.ranges import Range
from pipeline.search import tuning
from pipeline.search.space import beyond_edges, spread
from pipeline.search.study import own_study, study_in_memory
from pipeline.search.waves import TrialLog
from tests import samples as tables
from tests.search.records import finished, load_study

RATES = Range(1e-3, 0.3, extends=True)


def search(study=None, rates=RATES, log=None, slots=1, **given):
    given = {"model": "linear", "optimizer": "sgd", "epochs": 16, "trials": 8, "folds": 1} | given
    task = tables.task(tables.line(), **given)
    workers = LocalWorkers(task.prepared.dataset, "cpu")
    workers.slots = slots
    space = {"lr": lambda values: rates}
    study = study or study_in_memory()
    return tuning.tune(task, space, study, workers, log or TrialLog(), lambda done: None)


def rates_of(tuned):
    return [trial.values["lr"] for trial in tuned.trials]


@pytest.mark.parametrize(("trials", "slots"), [(1, 1), (3, 1), (7, 1), (37, 1), (5, 2), (3, 8)])
def test_exactly_so_many_trials_finish(trials, slots):
    tuned = search(trials=trials, slots=slots)
    assert sorted(trial.number for trial in tuned.trials) == list(range(trials))


def test_the_same_seed_gives_the_same_search_and_another_does_not():
    first, again, other = search(seed=1), search(seed=1), search(seed=2)
    assert first.trials == again.trials
    assert rates_of(first) != rates_of(other)


def test_halving_stops_the_worse_trials_early():
    tuned = search(trials=16)
    opening = sorted(tuned.trials[:8], key=lambda trial: trial.scores[1])
    assert [max(trial.scores) for trial in opening[4:]] == [1] * 4
    assert {trial.ending for trial in opening[4:]} == {"pruned"}
    assert (tuned.best.ending, max(tuned.best.scores)) == ("complete", 15)
    assert tuned.best.score == pytest.approx(0.1, rel=0.3)


def test_a_large_search_keeps_a_third_at_each_rung_and_still_finds_the_line():
    tuned = search(trials=36, epochs=900)
    last_epochs = sorted(max(trial.scores) + 1 for trial in tuned.trials[:18])
    assert last_epochs == [33] * 12 + [100] * 4 + [300, 900]
    assert tuned.best.score == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize(("epochs", "first"), [(540, 20), (531, 59)])
def test_a_large_search_prunes_nothing_before_twenty_steps(epochs, first):
    tuned = search(trials=24, epochs=epochs)  # of one step each
    assert min(max(trial.scores) + 1 for trial in tuned.trials if trial.scores) == first


def test_a_trial_is_not_pruned_for_lagging_behind_shorter_ones():
    """After 8 epochs, those of 16 are halfway, while those of 8 have ended at a lower error."""
    task = tables.task(tables.line(), model="linear", optimizer="sgd", schedule="cosine", folds=1)
    study, workers = study_in_memory(), LocalWorkers(task.prepared.dataset, "cpu")
    for trials, epochs, lr in [(3, 8, 0.3), (4, 16, 0.001)]:
        more = replace(task, settings=replace(task.settings, trials=trials))
        space = {"epochs": lambda _: Range(epochs, epochs + 0.1, whole=True)}  # noqa: B023
        space["lr"] = lambda _: Range(lr, 1.1 * lr)  # noqa: B023
        tuning.tune(more, space, study, workers, TrialLog(), float)
    assert study.trials[-1].values["epochs"] == 16 and study.trials[-1].ending == "complete"


def test_a_best_rate_at_the_edge_of_our_range_sends_the_search_further():
    assert search(rates=Range(1e-5, 1e-3, extends=True)).best.values["lr"] > 2e-3


def test_the_range_that_a_user_gave_is_a_limit():
    tuned = search(rates=Range(1e-5, 1e-3))
    assert max(rates_of(tuned)) <= 1e-3
    assert tuned.at_edge


def test_when_all_diverge_it_tries_far_lower_rates():
    tuned = search(rates=Range(10, 100, extends=True))
    assert {trial.ending for trial in tuned.trials[:4]} == {"diverged", "pruned"}
    assert tuned.best.score == pytest.approx(0.1, rel=0.3)
    with pytest.raises(DivergedError, match="every trial diverged"):
        search(rates=Range(10, 100))


def test_the_opening_takes_one_value_from_each_part_of_each_range():
    space = {"a": lambda values: Range(0, 8, log=False), "b": lambda values: Range(1, 256)}
    points = spread(space, 8, seed=3)
    assert sorted(int(point["a"]) for point in points) == list(range(8))
    assert sorted(int(math.log2(point["b"])) for point in points) == list(range(8))


def test_only_a_best_value_with_nothing_beyond_it_is_at_an_edge():
    space = {"lr": lambda values: Range(1, 100, extends=True)}
    tried = [{"lr": 1.5}, {"lr": 10}, {"lr": 90}]
    assert beyond_edges(space, tried, tried[1], 2) == []
    assert [point["lr"] < 1 for point in beyond_edges(space, tried, tried[0], 2)] == [True] * 2
    assert [point["lr"] > 100 for point in beyond_edges(space, tried, tried[2], 2)] == [True] * 2


@pytest.mark.parametrize("storage", ["optuna.journal", "sqlite:///optuna.db"])
def test_an_interrupted_wave_runs_again_and_a_finished_one_does_not(storage):
    class Interrupt(TrialLog):
        def record(self, number, outcome):
            if number == 5:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), own_study(storage, "s", {}) as study:
        search(study, log=Interrupt())
    before = load_study("s", storage).trials
    assert [trial.state == TrialState.FAIL for trial in before] == [False] * 4 + [True] * 4
    with own_study(storage, "s", {}) as study:
        tuned = search(study)
    assert tuned.reused == 4
    assert rates_of(tuned) == [trial.params["lr"] for trial in before]
    assert len(finished(load_study("s", storage))) == 8


def test_optuna_gets_a_short_falling_curve_that_ends_at_the_score():
    with own_study("optuna.journal", "s", {}) as study:
        search(study, Range(1e-3, 0.3), epochs=200)
    stored = load_study("s")
    assert 8 <= len(stored.best_trial.intermediate_values) <= 12
    for trial in stored.trials:
        curve = [score for _, score in sorted(trial.intermediate_values.items())]
        assert len(curve) > 2
        assert curve == pytest.approx(sorted(curve, reverse=True))
        assert curve[-1] == trial.value
