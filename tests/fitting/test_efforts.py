"""What each --effort trains, and how the finalists of a search are blended."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from pipeline import workflow
from pipeline.engine.workers import LocalWorkers
from pipeline.fitting.blending import cross_fitted, select_shares, train_finalists
from pipeline.fitting.growth import AMPLE_EPOCHS, with_ample_epochs
from pipeline.fitting.kind import Length
from pipeline.fitting.predicting import predict_rows
from pipeline.fitting.training import train_model
from pipeline.models.mlp import Mlp
from pipeline.present.findings.of_fit import describe_fit
from pipeline.search.study import Trial
from pipeline.search.thorough import choose_finalists
from pipeline.search.tuning import search_space
from pipeline.task import Handoff
from pipeline.tracking.export import can_travel
from tests.samples import fit, line, task


def wavy(rows, noise=0.1):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2, rows))
    y = np.sin(4 * x[0]) * np.cos(3 * x[1]) + rng.normal(0, noise, rows)
    return pd.DataFrame({"a": x[0], "b": x[1], "y": y})


def blended(made, finalists):
    workers = LocalWorkers(made.prepared.dataset, "cpu")
    return train_finalists(made.kind, made.settings, made.prepared, finalists, workers, float)


def test_quick_trains_three_narrow_members_and_searches_only_when_asked():
    found = workflow.fit(task(wavy(1500), effort="quick", epochs=2))
    assert found.tuned is None and found.trained.resolved.hidden == (32, 32)
    assert found.trained.outcomes[0].weights["frequency"].shape == (2, 4, 1)
    assert len(found.trained.members) == 3
    assert len(found.trained.held_out) == pytest.approx(0.6 * 1200, rel=0.05)
    assert set(search_space(task(wavy(100), effort="quick", trials=4))) == {"lr", "frequency_scale"}


@pytest.mark.parametrize(
    ("rows", "given", "members"),
    [
        (200, {"effort": "quick"}, 5),  # the intervals need every row
        (2000, {"effort": "quick", "folds": 4}, 4),
        (200, {"effort": "thorough"}, 10),
        (200, {"effort": "thorough", "folds": 5}, 5),
    ],
)
def test_the_number_of_members_follows_the_effort_unless_it_is_given(rows, given, members):
    split = task(line(rows), **given).prepared.split
    assert len(split.folds) == members
    assert sorted(np.concatenate([fold.validation for fold in split.folds])) == list(split.rows)
    assert list(split.test) == list(task(line(rows)).prepared.split.test)


def test_thorough_searches_only_what_the_user_left_open():
    def searched(**given):
        return set(search_space(task(line(), effort="thorough", **given)))

    assert searched() == {"width", "epochs", "weight_decay", "frequency_scale", "lr"}
    assert searched(hidden=(8,), epochs=3, weight_decay=0.0, lr=0.1) == {"frequency_scale"}
    assert searched(model="linear") == {"epochs", "weight_decay", "lr"}


def test_selection_finds_the_shares_that_cancel_the_errors_and_drops_the_useless():
    rng = np.random.default_rng(0)
    # Independent errors are best weighted by 1 / variance: here as 4 to 1, and next to nothing.
    errors = rng.normal(size=(3, 20_000)) * np.array([[1], [2], [30]])
    shares = select_shares(errors, lambda mean: np.mean(mean**2))
    assert shares.tolist() == [0.8, 0.2, 0]


def test_a_blends_held_out_error_is_not_flattered_by_the_choice_of_shares():
    """Six finalists with independent errors of 1: no blend of them is better than 1/6."""
    rng, rows = np.random.default_rng(0), np.arange(20)

    def score(rows, errors):
        return errors @ errors

    chosen_here, honest = [], []
    for errors in rng.normal(size=(60, 6, len(rows))):
        chosen_here.append(select_shares(errors, partial(score, rows)) @ errors)
        honest.append(cross_fitted(errors, rows, rows, score))
    assert np.mean(np.square(chosen_here)) < 0.9 / 6 < 1 / 6 < np.mean(np.square(honest)) < 1.5 / 6
    one_group = cross_fitted(errors, rows, np.zeros(len(rows)), score)
    np.testing.assert_array_equal(one_group, errors[0])


def test_finalists_are_the_best_complete_trials_that_the_work_allows():
    made = task(wavy(300), effort="thorough")
    short, long = search_space(made)["epochs"]({}).options

    def trial(number, epochs, ending="complete"):
        return Trial(number, {"epochs": epochs, "width": 64}, ending, 1.0 + number, {}, None)

    trials = [trial(0, long), trial(1, short, "pruned"), trial(2, short), trial(3, long)]
    trials += [trial(number, short) for number in range(4, 12)]
    # Twelve trials allow 5.4 usual trainings: 2.5 + 1, then no room for 2.5 more, but for 1.
    chosen = choose_finalists(made, trials[::-1], trials[0])
    assert [each.number for each in chosen] == [0, 2, 4]
    assert choose_finalists(task(wavy(300)), trials, trials[0]) == trials[:1]


def test_a_blend_is_the_weighted_mean_of_its_finalists_and_beats_each():
    made = task(wavy(600), model="mlp", folds=3, epochs=15, lr=0.03)
    finalists = [{"width": 12}, {"width": 16}, {"width": 12}]
    prepared, blend = made.prepared, blended(made, finalists)
    workers, test = LocalWorkers(prepared.dataset, "cpu"), prepared.split.test
    parts = [
        train_model(made.kind, made.settings, prepared, values, workers, turn=turn)
        for turn, values in enumerate(finalists)
    ]
    each = np.stack([predict_rows(part.model, prepared.matrix, test) for part in parts])
    assert not np.allclose(each[0], each[2])  # equal values, but other seeds
    mixed = predict_rows(blend.model, prepared.matrix, test)
    shares = np.linalg.lstsq(each.T, mixed)[0].round(6)
    assert sorted(shares[shares > 0], reverse=True) == [share for _, share in blend.blend]
    assert can_travel(blend.model)  # to the side process, which exports it
    held_out = np.stack([part.held_out_prediction for part in parts])
    actual = prepared.target[blend.held_out]

    def squared_error(rows, prediction):
        return np.sum((prediction - prepared.target[rows]) ** 2)

    units = prepared.split.units[blend.held_out]
    expected = cross_fitted(held_out, blend.held_out, units, squared_error)
    np.testing.assert_allclose(blend.held_out_prediction, expected, atol=1e-9)
    assert np.std(blend.held_out_prediction - actual) > np.std(shares @ held_out - actual)
    assert np.var(blend.held_out_prediction - actual) < np.var(held_out - actual, 1).min()


def fit_finalists(frame, finalists, **given):
    made = task(frame, model="mlp", folds=2, epochs=5, **given)
    return workflow.fit(replace(made, searches=False, handoff=Handoff().with_finalists(finalists)))


def test_the_settings_on_record_are_those_of_the_largest_part_of_the_blend():
    said = describe_fit(fit_finalists(line(), [{"lr": 1e-9}, {"lr": 0.02}]))
    largest = said.details["ensemble"][0]
    assert largest["share"] > 0.9 and largest["values"]["lr"] == said.params["lr"] == 0.02


def test_under_time_the_blend_that_was_scored_is_the_one_refitted():
    frame = wavy(600).assign(day=np.arange(600))[["day", "a", "b", "y"]]
    found = fit_finalists(frame, [{"lr": 0.02}] * 5, time="day")  # each with its own seeds
    assert len(found.trained.blend) > 1 and found.shipped.trained.blend == found.trained.blend


def test_finalists_that_the_users_options_make_equal_are_trained_once():
    finalists = [{"lr": 0.1, "width": 8}, {"lr": 0.2, "width": 8}, {"lr": 0.3, "width": 4}]
    handed = Handoff({"target": "y", "model": "mlp"}).with_finalists(finalists)
    made = task(line(), model="mlp", lr=0.01).continuing(handed, {})
    assert made.handoff.finalists == [{"width": 8}, {"width": 4}]
    made = task(line(), model="linear", lr=0.01).continuing(handed, {})
    assert made.handoff.finalists == [{}]  # a blend of lines would not be the equation shown


@pytest.mark.parametrize(
    ("rows", "given"),
    [
        (200, {"effort": "quick"}),
        (6, {"effort": "thorough"}),
        (200, {"validation_fraction": 0.0}),
    ],
)
def test_the_folds_on_record_are_the_networks_that_were_trained(rows, given):
    trained = fit(line(rows), model="linear", epochs=1, **given).trained
    assert trained.resolved.values()["folds"] == len(trained.members)


def test_a_stall_under_quick_is_not_sent_to_a_search_that_quick_skips():
    [note] = describe_fit(fit(line(), model="linear", epochs=1, effort="quick")).notes
    assert "stalled" in note and "--trials" in note


def test_a_runner_up_that_diverges_is_left_out():
    made = task(line(), model="mlp", optimizer="sgd", folds=2, epochs=5)
    blend = blended(made, [{"lr": 0.05}, {"lr": 1e6}, {"lr": 0.06}])
    assert 1e6 not in [values["lr"] for values, _ in blend.blend]
    assert np.isfinite(blend.held_out_prediction).all()


def test_a_blend_under_ones_own_loss_keeps_that_loss_aim(tmp_path):
    """Squared error would prefer the finalist that has not yet reached the 90% quantile."""
    (tmp_path / "upper_tenth.py").write_text(
        "def loss(prediction, target):\n"
        "    return (0.9 * (target - prediction)).maximum(0.1 * (prediction - target))\n"
    )
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["x", "y"])
    made = task(frame, model="mlp", hidden=(4,), folds=2, epochs=20, loss="upper_tenth:loss")
    blend = blended(made, [{"lr": 0.02}, {"lr": 1e-6}])
    above = made.prepared.target[blend.held_out] > blend.held_out_prediction
    assert above.mean() == pytest.approx(0.1, abs=0.03)


class FewSteps(Mlp):
    """A limit on the steps that a table of thousands of rows reaches, as millions do ours."""

    def length(self, optimizer, rows):
        return Length(20, 1, 200)


@pytest.mark.parametrize(
    ("noise", "given", "grows"),
    [(0.05, {}, True), (20, {}, False), (0.05, {"effort": "quick"}, False)],
)
def test_a_long_table_gets_more_passes_only_while_its_error_is_falling(noise, given, grows):
    made = replace(task(wavy(12_000, noise), batch_size=32, **given), kind=FewSteps("mlp"))
    workers = LocalWorkers(made.prepared.dataset, "cpu")
    values = with_ample_epochs(made.kind, made.settings, made.prepared, {}, workers)
    assert values == ({"epochs": AMPLE_EPOCHS} if grows else {})


def test_under_time_the_refit_keeps_the_number_of_passes_that_was_scored(monkeypatch):
    verdicts = iter([0.0, math.inf])  # the first pilots find no gain; any later ones would

    def decide(kind, settings, prepared, values, workers):
        monkeypatch.setattr("pipeline.fitting.growth.STILL_FALLING", next(verdicts))
        return with_ample_epochs(kind, settings, prepared, values, workers)

    monkeypatch.setattr(workflow, "with_ample_epochs", decide)
    frame = wavy(6000).assign(day=np.arange(6000))[["day", "a", "b", "y"]]
    made = task(frame, batch_size=32, time="day", folds=1)
    found = workflow.fit(replace(made, kind=FewSteps("mlp"), searches=False))
    assert found.trained.resolved.epochs == found.shipped.trained.resolved.epochs < AMPLE_EPOCHS


def test_quick_refits_three_members_under_time():
    frame = line(400).assign(day=np.arange(400))[["day", "x", "y"]]
    found = fit(frame, effort="quick", time="day", epochs=2)
    assert len(found.shipped.trained.members) == 3


@pytest.mark.slow
def test_more_effort_buys_less_error_and_the_intervals_still_hold():
    frame, errors = wavy(5000, noise=0.002), {}  # so little that fine detail decides
    for effort in ("quick", "thorough"):
        found = workflow.fit(task(frame, effort=effort, test_fraction=0.9))
        errors[effort] = found.scored.own.rmse
        assert found.scored.coverage.share == pytest.approx(0.9, abs=0.04)
    assert errors["thorough"] < 0.9 * errors["quick"] < 0.05


@pytest.mark.slow
def test_a_long_table_keeps_inputs_that_matter_only_together():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (12, 250_000))
    y = 3 * np.sin(6 * x[0] * x[1]) + 5 * np.exp(-8 * (x[2] ** 2 + x[3] ** 2))
    y += 6 * x[4] * x[5] * x[6] + rng.normal(size=len(y))  # the product's deviation is 1.15
    frame = pd.DataFrame(x.T).add_prefix("x").assign(y=y)
    assert fit(frame, folds=1, epochs=8, frequency_scale=3.0).scored.own.rmse < 1.05
