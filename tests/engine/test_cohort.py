"""Each member of a cohort against the same model, trained alone with torch.optim."""

import math
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest
import torch
from torch import nn

from pipeline.engine.custom_loss import CustomLoss
from pipeline.engine.custom_network import Custom
from pipeline.engine.dispatch import train
from pipeline.engine.halving import Halving
from pipeline.engine.job import Dataset, Job, Member, Recipe
from pipeline.engine.levels import Coded, Decoded
from pipeline.engine.losses import Loss
from pipeline.engine.networks import Network, Perceptron
from pipeline.engine.optimizers import Adagrad, Adam, AdamW, Schedule, Sgd
from pipeline.engine.scalers import Scaler, TargetScale
from pipeline.engine.shard import Shard
from pipeline.engine.soap import EARLY_TURNS, INERTIA, MEMORY, TURN_EVERY, Soap
from pipeline.engine.tabular_network import Tabular
from tests.samples import labelled

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = X @ [1.0, -2.0, 0.5] + np.sin(3 * X[:, 0])
DATA = Dataset(X, Y, TargetScale())
UNSCALED = Scaler("none", np.zeros(3), np.ones(3))
NO_ROWS = np.arange(0)
NETWORKS = {
    "linear": Perceptron(3),
    "no bias": Perceptron(3, bias=False),
    "mlp": Perceptron(3, (7, 5)),
    "tabular": Tabular(3, numeric=(0, 2), hidden=(6, 6)),
}


def prefitted(rows):
    return NETWORKS["tabular"].prefitted(torch.tensor(X[rows]), labelled(Y[rows]), Loss())


def members(**shared):
    """Three that differ in rate, seed, rows and number of rows."""
    rows = [np.arange(40), np.arange(22, 60), np.arange(5, 42)]
    return [
        Member(rows=own, validation=NO_ROWS, seed=seed, lr=lr, prefitted=prefitted(own), **shared)
        for own, seed, lr in zip(rows, [1, 2, 3], [0.002, 0.01, 0.005], strict=True)
    ]


def recipe(**changes):
    plain = {"network": NETWORKS["mlp"], "optimizer": Adam(), "epochs": 25, "batch_size": 10}
    metric = "rmse" if changes.get("loss", Loss()).kind == "mse" else None
    return Recipe(scaler=UNSCALED, metric=metric, **plain | changes)


def plain_forward(network, weights, x):
    """One model, in ordinary two-dimensional PyTorch."""
    if isinstance(network, Tabular):
        return network({name: w[None] for name, w in weights.items()}, x[None])[0]
    for layer in range(len(network.hidden) + 1):
        bias = weights[f"bias{layer}"][0] if network.bias else None
        x = nn.functional.linear(x.relu() if layer else x, weights[f"weight{layer}"].T, bias)
    return x[:, 0]


def alone(recipe, member, optimizer, scheduler=None, each_step=False, loss=None):
    initial = recipe.network.initial(member.seed, member.frequency_scale)
    weights = {
        name: w.detach().double().requires_grad_(w.requires_grad)
        for name, w in (initial | member.prefitted).items()
    }
    optimizer = optimizer([w for w in weights.values() if w.requires_grad], lr=member.lr)
    scheduler = scheduler and scheduler(optimizer)
    rng, x, y = np.random.default_rng(member.seed), torch.tensor(X), torch.tensor(Y)
    for _ in range(recipe.epochs):
        order = rng.permutation(member.rows) if recipe.shuffle else member.rows
        for rows in torch.tensor(order).split(recipe.batch_size or len(order)):
            optimizer.zero_grad()
            output = plain_forward(recipe.network, weights, x[rows])
            (loss or nn.MSELoss())(output, y[rows]).backward()
            optimizer.step()
            if each_step:
                scheduler.step()
        if scheduler and not each_step:
            scheduler.step()
    return weights


def assert_each_as_alone(recipe, members, optimizer=torch.optim.Adam, **reference):
    for member, outcome in zip(members, train(DATA, Job(recipe, members)), strict=True):
        expected = alone(recipe, member, optimizer, **reference)
        torch.testing.assert_close(outcome.weights, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("ours", "shared", "theirs", "options"),
    [
        (Sgd(), {}, torch.optim.SGD, {}),
        (Sgd(dampening=0.3), {"momentum": 0.9}, torch.optim.SGD, {"dampening": 0.3}),
        (
            Sgd(nesterov=True),
            {"momentum": 0.5, "weight_decay": 0.1},
            torch.optim.SGD,
            {"nesterov": True},
        ),
        (Adam(), {}, torch.optim.Adam, {}),
        (Adam((0.9, 0.95)), {"weight_decay": 0.01}, torch.optim.Adam, {"betas": (0.9, 0.95)}),
        (AdamW(), {"weight_decay": 0.3}, torch.optim.AdamW, {}),
        (Adagrad(), {"weight_decay": 0.01}, torch.optim.Adagrad, {}),
    ],
)
def test_optimizers(network, ours, shared, theirs, options):
    assert_each_as_alone(
        recipe(network=NETWORKS[network], optimizer=ours),
        members(**shared),
        lambda weights, lr: theirs(weights, lr=lr, **shared, **options),
    )


class PlainSoap(torch.optim.Optimizer):
    """One tensor at a time, with the mean gradient kept in the weights' own coordinates."""

    def __init__(self, weights, lr, weight_decay=0.0, longest_side=Soap.longest_side):
        super().__init__(weights, {"lr": lr})
        self.decay, self.longest_side, self.steps = weight_decay, longest_side, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        [group] = self.param_groups
        for weight in group["params"]:
            is_matrix = weight.ndim == 2 and min(weight.shape) > 1
            gradient = weight.grad if is_matrix else weight.grad.reshape(1, -1)
            own = self.state[weight]
            if not own:
                own["axes"] = [torch.eye(size).double() for size in gradient.shape]
                own |= {"mean": 0, "square": 0, "covariances": [0, 0]}
            left, right = own["axes"]
            own["mean"] = 0.9 * own["mean"] + 0.1 * gradient
            own["square"] = 0.95 * own["square"] + 0.05 * (left.T @ gradient @ right) ** 2
            mean = left.T @ own["mean"] @ right / (1 - 0.9**self.steps)
            deviation = (own["square"] / (1 - 0.95**self.steps)).sqrt() + 1e-8
            weight *= 1 - group["lr"] * self.decay * is_matrix
            weight -= group["lr"] * (left @ (mean / deviation) @ right.T).view_as(weight)
            for side, product in enumerate([gradient @ gradient.T, gradient.T @ gradient]):
                covariance = own["covariances"][side] = MEMORY * own["covariances"][side] + product
                due = self.steps in EARLY_TURNS or self.steps % TURN_EVERY == 0
                if due and is_matrix and len(product) <= self.longest_side:
                    pull = covariance / (covariance.diag().mean() + 1e-30)
                    axes = own["axes"][side]
                    own["axes"][side] = torch.linalg.qr(pull @ axes + INERTIA * axes).Q


class ShortSoap(Soap):
    longest_side = 6


# Not ReLU: a dead unit has no gradient, and rounding then decides where its axis goes.
@pytest.mark.parametrize("network", ["linear", "tabular"])
@pytest.mark.parametrize(("ours", "decay"), [(Soap, 0.0), (ShortSoap, 0.5)])
def test_soap(network, ours, decay):
    assert_each_as_alone(
        recipe(network=NETWORKS[network], optimizer=ours(), schedule=Schedule("cosine")),
        members(weight_decay=decay),
        lambda weights, lr: PlainSoap(weights, lr, decay, ours.longest_side),
        scheduler=lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 100),
        each_step=True,
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "each_step"),
    [
        (Schedule("step", 0.5, 7), lambda o: torch.optim.lr_scheduler.StepLR(o, 7, 0.5), False),
        (
            Schedule("exponential", 0.9),
            lambda o: torch.optim.lr_scheduler.ExponentialLR(o, 0.9),
            False,
        ),
        (Schedule("cosine"), lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 100), True),
    ],
)
def test_schedules(ours, theirs, each_step):
    assert_each_as_alone(recipe(schedule=ours), members(), scheduler=theirs, each_step=each_step)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Loss("mae"), nn.L1Loss()),
        (Loss("huber", delta=0.4), nn.HuberLoss(delta=0.4)),
        (Loss("mse", summed=True), nn.MSELoss(reduction="sum")),
    ],
)
def test_losses(ours, theirs):
    chosen = recipe(loss=ours, optimizer=Sgd(), network=NETWORKS["linear"])
    assert_each_as_alone(chosen, members(), torch.optim.SGD, loss=theirs)
    output, target = torch.tensor(X[:, 0]), torch.tensor(Y)
    values = ours.value(output, target)
    assert (values.sum() if ours.summed else values.mean()) == pytest.approx(theirs(output, target))


@pytest.mark.parametrize(
    "batching",
    [
        {"batch_size": 0, "epochs": 100},
        {"batch_size": 1, "epochs": 3, "shuffle": False},
        {"batch_size": 1, "epochs": 3},
        {"batch_size": 13, "epochs": 25},  # 40 rows leave a last batch of one; 38 make a batch less
    ],
)
def test_batch_sizes(batching):
    assert_each_as_alone(recipe(**batching), members())


def test_adamw_decays_by_the_scheduled_rate():
    assert_each_as_alone(
        recipe(optimizer=AdamW(), schedule=Schedule("step", 0.5, 5)),
        members(weight_decay=0.3),
        lambda weights, lr: torch.optim.AdamW(weights, lr=lr, weight_decay=0.3),
        scheduler=lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.5),
    )


@pytest.mark.parametrize("reduces", [False, True])
def test_a_users_loss_is_given_the_targets_own_units(reduces):
    def relative(prediction, target):
        each = (prediction / target - 1).square()
        return each.mean() if reduces else each

    own = CustomLoss(
        function=relative, target_scale=TargetScale(100, 7), reduces=reduces, unit=0.01
    )
    assert_each_as_alone(
        recipe(loss=own, optimizer=Sgd(), epochs=5),
        members(),
        torch.optim.SGD,
        loss=lambda output, y: relative(7 * output + 100, 7 * y + 100).mean() / 0.01,
    )


def test_members_that_share_rows_and_seed():
    first = members()[0]
    assert_each_as_alone(recipe(), [replace(first, lr=lr) for lr in (0.001, 0.02)])


def test_a_diverging_member_leaves_the_others_untouched():
    cohort = members()
    cohort[1] = replace(cohort[1], lr=1e6)
    chosen = recipe(optimizer=Sgd())
    outcomes = train(DATA, Job(chosen, cohort))
    assert [outcome.ending for outcome in outcomes] == ["complete", "diverged", "complete"]
    for place in (0, 2):
        expected = alone(chosen, cohort[place], torch.optim.SGD)
        torch.testing.assert_close(outcomes[place].weights, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("optimizer", [Adam(), Soap()])
def test_halving_prunes_the_worst_and_leaves_the_others_untouched(optimizer):
    chosen = recipe(optimizer=optimizer)
    first = replace(members()[0], validation=np.arange(40, 60))
    cohort = [replace(first, lr=lr) for lr in (1e-6, 1e-2, 1e-5, 3e-3)]
    outcomes = train(DATA, Job(chosen, cohort, halving=Halving(rungs=(4, 12))))
    assert [outcome.ending for outcome in outcomes] == ["pruned", "complete", "pruned", "pruned"]
    assert [outcome.val_rmses[-1][0] for outcome in outcomes] == [4, 24, 4, 12]
    [unpruned] = train(DATA, Job(chosen, [cohort[1]]))
    torch.testing.assert_close(outcomes[1].weights, unpruned.weights, rtol=0, atol=1e-9)


@pytest.mark.parametrize("optimizer", [Sgd(), Soap()])
def test_members_dealt_among_threads_end_as_they_do_on_one(optimizer, monkeypatch):
    cohort = [replace(each, validation=np.arange(55, 60)) for each in members() * 2]
    cohort = [replace(each, seed=seed) for seed, each in enumerate(cohort)]
    chosen = recipe(network=NETWORKS["tabular"], optimizer=optimizer)
    job = Job(chosen, cohort, halving=Halving(rungs=(4,)))
    together, threads = train(DATA, job), set()
    step = Shard.train
    monkeypatch.setattr(Shard, "train", lambda *given: threads.add(get_ident()) or step(*given))
    monkeypatch.setattr("pipeline.engine.cohort.FLOATS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    for dealt, expected in zip(train(DATA, job), together, strict=True):
        assert (dealt.ending, dealt.score) == (expected.ending, pytest.approx(expected.score))
        torch.testing.assert_close(dealt.weights, expected.weights, rtol=0, atol=1e-9)
    assert len(threads) > 1


def test_a_trial_on_several_folds_is_pruned_and_reported_as_one():
    folds = [replace(each, validation=np.setdiff1d(np.arange(60), each.rows)) for each in members()]
    slow, fast = ([replace(each, lr=lr) for each in folds] for lr in (1e-6, 1e-2))
    outcomes = train(
        DATA, Job(recipe(), slow + fast, halving=Halving(rungs=(12,)), folds_per_trial=3)
    )
    assert [outcome.ending for outcome in outcomes] == ["pruned", "complete"]
    apart = [outcome.score for outcome in train(DATA, Job(recipe(), fast))]
    assert outcomes[1].score == pytest.approx(np.mean(apart))


def test_the_weights_kept_are_a_running_mean():
    chosen, member = recipe(batch_size=0, epochs=30), members()[0]
    [plain] = train(DATA, Job(chosen, [member], snapshots=True))
    [averaged] = train(DATA, Job(replace(chosen, averaging=1.0), [member]))
    path = [*list(plain.snapshots.values())[1:], plain.weights]
    expected = {name: torch.stack([each[name] for each in path]).mean(0) for name in plain.weights}
    torch.testing.assert_close(averaged.weights, expected, rtol=0, atol=1e-9)


def test_training_leaves_denormal_numbers_as_it_found_them():
    train(DATA, Job(recipe(epochs=1), members()))
    assert torch.tensor(1e-40) * 2 > 0


def test_a_later_wave_is_ranked_with_the_earlier_ones():
    assert Halving((3,), earlier={3: [1.0, 2.0]}).survivors(3, [2.5, 0.5]) == [False, True]


def test_the_best_checkpoint_is_kept():
    member = replace(members()[0], validation=np.arange(40, 60), lr=0.5)
    chosen = recipe(network=NETWORKS["linear"])
    [outcome] = train(DATA, Job(chosen, [member]))
    error = plain_forward(chosen.network, outcome.weights, torch.tensor(X[40:])).numpy() - Y[40:]
    assert outcome.epoch < chosen.epochs - 1
    assert outcome.val_rmse == min(value for _, value in outcome.val_rmses)
    assert outcome.val_rmse == pytest.approx(math.sqrt(np.mean(error**2)))


def test_tolerance_stops_at_the_first_epoch_within_it():
    chosen = recipe(network=NETWORKS["linear"], batch_size=0, optimizer=Sgd(), epochs=50)
    member = replace(members()[0], lr=0.05)
    [whole] = train(DATA, Job(chosen, [member]))
    [stopped] = train(DATA, Job(replace(chosen, tolerance=1.0), [member]))
    assert stopped.epoch == next(epoch for epoch, loss in whole.train_losses if loss <= 1.0) > 0


def test_patience_stops_that_many_epochs_after_the_best():
    member = replace(members()[0], validation=np.arange(40, 60), lr=0.3)
    [outcome] = train(DATA, Job(recipe(epochs=500, patience=6), [member]))
    assert outcome.val_rmses[-1][0] == outcome.epoch + 6


def with_batch_norm(inputs):
    layers = nn.Linear(inputs, 5, bias=False), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 1)
    return nn.Sequential(*layers).double()


def with_a_layer_used_twice(inputs):
    layer = nn.Linear(inputs, inputs)
    return nn.Sequential(layer, nn.Tanh(), layer, nn.Tanh(), nn.Linear(inputs, 1)).double()


def test_lazy_layers_start_as_sized_ones_do():
    lazy = Custom(3, lambda inputs: nn.LazyLinear(1)).initial(5, 1.0)
    torch.testing.assert_close(lazy, Custom(3, lambda inputs: nn.Linear(inputs, 1)).initial(5, 1.0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("factory", [with_batch_norm, with_a_layer_used_twice])
def test_an_ordinary_module_trains_as_it_would_alone(factory):
    network, member = Custom(3, factory), members()[0]
    [outcome] = train(DATA, Job(recipe(network=network, shuffle=False), [member]))
    module = network.build(member.seed)
    optimizer = torch.optim.Adam(module.parameters(), member.lr)
    for rows in torch.tensor(member.rows).split(10) * 25:
        optimizer.zero_grad()
        nn.MSELoss()(module(torch.tensor(X)[rows])[:, 0], torch.tensor(Y)[rows]).backward()
        optimizer.step()
    trained = network.module(member.seed, outcome.weights)
    x = torch.tensor(X)
    torch.testing.assert_close(trained(x), module.eval()(x), rtol=0, atol=1e-9)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("optimizer", [Adam(), Soap()])
def test_a_gpu_agrees_with_the_cpu(network, optimizer):
    job = Job(recipe(network=NETWORKS[network], optimizer=optimizer, batch_size=13), members())
    on_gpu = train(DATA, replace(job, device="cuda"))
    for ours, expected in zip(on_gpu, train(DATA, job), strict=True):
        torch.testing.assert_close(ours.weights, expected.weights, rtol=0, atol=1e-7)


@pytest.mark.parametrize("hidden", [(), (1,), (4, 1, 3)])
def test_the_chain_rule_gives_autograds_gradients_behind_coded_columns(hidden):
    network = Decoded(Perceptron(3, hidden), inputs=3, coded=(Coded(place=1, size=4),))
    effects = {"level_effects": torch.tensor([0.0, 0.5, -1.0, 2.0])}
    each = [network.initial(seed, 1.0) | effects for seed in range(6)]
    weights = {name: torch.stack([own[name] for own in each]).double() for name in each[0]}
    x = torch.tensor(np.random.default_rng(0).normal(size=(6, 20, 4)))  # the last is the own pull
    x[:, :, 1] = torch.arange(20) % 4
    found = network.backpropagate(weights, x, torch.sin)
    torch.testing.assert_close(found, Network.backpropagate(network, weights, x, torch.sin))
    assert found[1]["weight0"].any()
