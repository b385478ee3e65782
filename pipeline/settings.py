"""Every setting, once: options, experiment-file keys and Python arguments all come from here.

`Settings` is what the user gave. There, None means "work it out": from the file, the model or the
size of the table. `Resolved` has what was worked out.
"""

import math
import os
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pipeline import keywords
from pipeline.efforts import EFFORTS, Effort
from pipeline.errors import PipelineError, suggest

# Each file in models/ is a --model, but for the one that stands for a user's own network.
MODELS = tuple(
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("models"))])
    if module.name != "custom"
)
SCALERS = ("none", "max", "minmax", "standard", "robust")
OPTIMIZERS = ("sgd", "adam", "adamw", "adagrad", "soap")
# What an experiment file may give a range for. The rate comes last: its range depends on the rest.
SEARCHABLE = (
    *("optimizer", "scaler", "width", "batch_size", "epochs"),
    *("momentum", "weight_decay", "frequency_scale", "lr"),
)

KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Path: "a file's path",
}

# Which commands take a setting. Each takes whole sections.
READING = "Reading"
COLUMNS = "Columns and split"
MODEL = "Model"
TRAINING = "Training"
SEARCH = "Search"
REPEATS = "Repeats"
CORRECTION = "Correction"
MACHINE = "Machine"
RECORD = "Record"
GENERATOR = "Generator"


@dataclass(frozen=True)
class Rule:
    """The values that a setting takes."""

    section: str
    kind: type
    help: str
    choices: tuple[str, ...] = ()
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    many: bool = False
    or_function: bool = False  # beside the choices: module:function
    is_keywords: bool = False  # each is name=value

    def parse(self, name: str, value: Any) -> Any:
        """Check a value, as typed on a command line or as given in TOML or Python."""
        if self.is_keywords:
            return keywords.spell(value)
        if not self.many:
            return self._parse_one(name, value)
        if isinstance(value, str) and self.kind is not str:
            value = value.strip("[]()").split(",")
        if isinstance(value, str) or not isinstance(value, Iterable):
            value = [value]
        return tuple(self._parse_one(name, item) for item in value)

    def _parse_one(self, name: str, value: Any) -> Any:
        try:
            parsed = _convert(self.kind, value)
        except (ValueError, KeyError):
            shown = repr(value) if isinstance(value, str | Real) else f"a {type(value).__name__}"
            raise PipelineError(
                f"{option(name)} must be {KINDS[self.kind]}, not {shown}."
            ) from None
        if self.choices and parsed not in self.choices and not (self.or_function and ":" in parsed):
            raise PipelineError(
                f'{option(name)} cannot be "{parsed}". {suggest(parsed, self.choices)}'
                + " Your own is package.module:function." * self.or_function
            )
        if not (
            (self.at_least is None or parsed >= self.at_least)
            and (self.above is None or parsed > self.above)
            and (self.at_most is None or parsed <= self.at_most)
            and (self.below is None or parsed < self.below)
        ):
            raise PipelineError(f"{option(name)} must be {self.bounds}, not {value}.")
        return parsed

    @property
    def bounds(self) -> str:
        limits = {
            "at least": self.at_least,
            "above": self.above,
            "at most": self.at_most,
            "below": self.below,
        }
        return " and ".join(f"{word} {at:,}" for word, at in limits.items() if at is not None)


def _convert(kind: type, value: Any) -> Any:
    if kind is bool:
        return {"true": True, "false": False}[str(value).lower()]
    accepted = {int: (str, Integral), float: (str, Real), str: (str, Real)}.get(
        kind, (str, os.PathLike)
    )
    if isinstance(value, bool) or not isinstance(value, accepted):
        raise ValueError
    converted = kind(value)
    if kind is float and not math.isfinite(converted):
        raise ValueError
    return converted


def setting(section: str, kind: type, default: Any, help: str, **limits: Any) -> Any:
    return field(default=default, metadata={"rule": Rule(section, kind, help, **limits)})


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a table is read and a model is fitted to it."""

    sheet: str | None = setting(READING, str, None,
        "Sheet of a workbook. Default: the only one that holds data.")
    encoding: str | None = setting(READING, str, None,
        "Text encoding, such as cp1252. Default: detected.")
    separator: str | None = setting(READING, str, None,
        "Character between cells, or 'tab' or 'space'. Default: detected.")
    decimal: str | None = setting(READING, str, None,
        "Decimal mark, which settles what a number such as 1,234 means.",
        choices=("point", "comma"))
    date_order: str | None = setting(READING, str, None,
        "Order of day and month, for dates such as 03/04/2024.", choices=("dmy", "mdy"))
    header: int | None = setting(READING, int, None,
        "Line that holds the column names; 0 for none, which names them column_1, column_2, …",
        at_least=0)
    skip_lines: tuple[int, ...] = setting(READING, int, (),
        "Lines to leave out, such as units or totals; -1 is the last.", many=True)
    na_value: tuple[str, ...] = setting(READING, str, (),
        "A code that means missing, such as -200. Repeatable.", many=True)
    wild_labels: str | None = setting(READING, str, None,
        "What to do with a label so far out that it looks like a mistake. Default: stop.",
        choices=("drop", "keep"))

    target: str | None = setting(COLUMNS, str, None,
        "Column to predict.")
    drop: tuple[str, ...] = setting(COLUMNS, str, (),
        "Column to leave out. Repeatable.", many=True)
    keep: tuple[str, ...] = setting(COLUMNS, str, (),
        "Column to use even if it looks useless, as a row number does. Repeatable.", many=True)
    categorical: tuple[str, ...] = setting(COLUMNS, str, (),
        "Column to read as categories, even if it holds numbers. Repeatable.", many=True)
    group: str | None = setting(COLUMNS, str, None,
        "Column, such as a customer's ID, whose groups are never split between training and "
        "testing. The score is then for new groups.")
    time: str | None = setting(COLUMNS, str, None,
        "Column of dates or numbers, for a forecast: the latest rows are the test rows.")
    weight: str | None = setting(COLUMNS, str, None,
        "Column of row weights: a row of weight 2 counts as two, in training and in scores.")
    split_on: str | None = setting(COLUMNS, str, None,
        "Columns that decide which rows are test rows. With all, runs that differ in --drop are "
        "tested on the same rows. Default: inputs.",
        choices=("inputs", "all"))
    test_fraction: float = setting(COLUMNS, float, 0.2,
        "Share of rows held back for the final score.", at_least=0, below=1)
    folds: int | None = setting(COLUMNS, int, None,
        "Networks that are averaged, each validated on its own share of the rows. Default: 5, "
        "but 3 or 10 under another --effort.",
        at_least=1, at_most=100)
    validation_fraction: float = setting(COLUMNS, float, 0.2,
        "Share of rows used for validation under --folds 1 or --time. With 0, one network trains "
        "on all the rows.",
        at_least=0, below=1)
    seed: int = setting(COLUMNS, int, 0,
        "Seed of the split, the search and the weights.", at_least=0, at_most=2**32 - 1)

    effort: str = setting(MODEL, str, "normal",
        "Time for accuracy. quick skips the search and trains a small model; thorough searches "
        "more, and blends the best trials.", choices=tuple(EFFORTS))
    model: str = setting(MODEL, str, "tabular",
        f"{', '.join(MODELS)}, or package.module:factory for your own network.")
    model_arg: tuple[str, ...] = setting(MODEL, str, (),
        "Keyword argument of your own network's factory, such as dropout=0.1. Repeatable.",
        many=True, is_keywords=True)
    scaler: str | None = setting(MODEL, str, None,
        "How inputs are scaled. Default: standard, but for tabular robust, with outliers clipped.",
        choices=SCALERS)
    hidden: tuple[int, ...] | None = setting(MODEL, int, None,
        "Widths of the hidden layers, such as 64,64.", many=True, at_least=1, at_most=8192)
    bias: bool = setting(MODEL, bool, True,
        "Give the layers a bias term.")
    initial_weights: tuple[float, ...] | None = setting(MODEL, float, None,
        "Starting weights of a linear model: one for all inputs, or one each.", many=True)
    initial_bias: float | None = setting(MODEL, float, None,
        "Starting bias of a linear model.")
    frequency_scale: float | None = setting(MODEL, float, None,
        "How fine a detail tabular looks for in each number; low is smooth. Default: searched.",
        above=0)
    scale_target: bool = setting(MODEL, bool, True,
        "Standardise the target for training.")
    target_transform: str = setting(MODEL, str, "none",
        "With log, train on the target's logarithm. Predictions are still in the target's units.",
        choices=("none", "log"))

    optimizer: str | None = setting(TRAINING, str, None,
        "Update rule. Default: soap for tabular, else adam.", choices=OPTIMIZERS)
    lr: float | None = setting(TRAINING, float, None,
        "Learning rate. Default: searched.", above=0)
    momentum: float = setting(TRAINING, float, 0.0,
        "Momentum of sgd.", at_least=0, below=1)
    dampening: float = setting(TRAINING, float, 0.0,
        "Dampening of sgd's momentum.", at_least=0, at_most=1)
    nesterov: bool = setting(TRAINING, bool, False,
        "Use Nesterov momentum in sgd.")
    weight_decay: float | None = setting(TRAINING, float, None,
        "Weight decay. Default: 0.01 under adamw, else 0.", at_least=0)
    schedule: str | None = setting(TRAINING, str, None,
        "How the learning rate changes. Default: cosine for tabular, else constant.",
        choices=("constant", "step", "exponential", "cosine"))
    decay: float | None = setting(TRAINING, float, None,
        "What the rate is multiplied by: at each drop of the step schedule (default 0.1), or each "
        "epoch of the exponential one (by default, so that it ends at 1%).",
        above=0, at_most=1)
    decay_every: int | None = setting(TRAINING, int, None,
        "Epochs between drops of the step schedule. Default: a third of them.", at_least=1)
    loss: str = setting(TRAINING, str, "mse",
        "Loss to minimise; mae and huber resist outliers, and poisson is for counts, rates and "
        "amounts with zeros. Your own is package.module:function.",
        choices=("mse", "mae", "huber", "poisson"), or_function=True)
    metric: str | None = setting(TRAINING, str, None,
        "Error by which trials, variants and the champion are chosen. Default: mae for a model "
        "whose loss is mae or huber, else rmse.", choices=("rmse", "mae"))
    huber_delta: float | None = setting(TRAINING, float, None,
        "Error, in the target's units, beyond which the huber loss treats a row as an outlier. "
        "Default: estimated from the noise.", above=0)
    reduction: str = setting(TRAINING, str, "mean",
        "Whether a batch's losses are averaged or summed.", choices=("mean", "sum"))
    epochs: int | None = setting(TRAINING, int, None,
        "Passes over the rows. Default: by table size.", at_least=1, at_most=1_000_000)
    batch_size: int | None = setting(TRAINING, int, None,
        "Rows in each training step; 0 is all of them. Default: by table size.", at_least=0)
    shuffle: bool = setting(TRAINING, bool, True,
        "Shuffle the rows each epoch, or take them in order.")
    tolerance: float | None = setting(TRAINING, float, None,
        "Stop once the training loss is at most this.", at_least=0)
    patience: int | None = setting(TRAINING, int, None,
        "Stop after this many epochs with no better score.", at_least=1)
    training_seed: int | None = setting(TRAINING, int, None,
        "Seed of the search and the weights, which leaves the split alone. Default: --seed.",
        at_least=0, at_most=2**32 - 1)

    trials: int | None = setting(SEARCH, int, None,
        "Trials to search, counting any that are reused. Default: by model and table size.",
        at_least=1, at_most=10_000)
    study: str | None = setting(SEARCH, str, None,
        "Name of the Optuna study. Default: made from the data and settings, so a rerun resumes.")
    storage: str = setting(SEARCH, str, "optuna.journal",
        "Optuna's journal file, or a SQLite or PostgreSQL URL.")

    repeats: int = setting(REPEATS, int, 1,
        "Fit each variant with this many seeds, to tell real differences from noise.",
        at_least=1, at_most=100)

    correction: str | None = setting(CORRECTION, str, None,
        "Rows on which the model's bias is measured and corrected: validation rows (out-of-fold), "
        "training rows, or the trusted rows of --reference. Default: out-of-fold.",
        choices=("out-of-fold", "train", "reference", "none"))
    reference: Path | None = setting(CORRECTION, Path, None,
        "File of rows whose labels you trust. They correct a bias in the table's labels.")
    form: str = setting(CORRECTION, str, "auto",
        "How trusted rows correct the model: add an offset, multiply by a factor, or both (line). "
        "auto takes the simplest that fits them.",
        choices=("auto", "offset", "factor", "line"))
    by: str | None = setting(CORRECTION, str, None,
        "Column that the bias varies with, such as a site or a date. It need not be an input.")

    device: str = setting(MACHINE, str, "auto",
        "Where to train; auto takes a GPU for jobs that are large enough to gain from it.",
        choices=("auto", "cpu", "cuda"))
    ray: str | None = setting(MACHINE, str, None,
        "Address of a Ray cluster to train on; 'local' starts one.")

    name: str | None = setting(RECORD, str, None,
        "Register the model under this name.")
    experiment: str | None = setting(RECORD, str, None,
        "MLflow experiment. Default: MLFLOW_EXPERIMENT_NAME, the model's name, or the file's.")

    @property
    def work(self) -> Effort:
        """What --effort stands for, with the folds that the user gave."""
        usual = EFFORTS[self.effort]
        return replace(usual, folds=self.folds, members=self.folds) if self.folds else usual

    @property
    def wants_search(self) -> bool:
        """A range in an experiment file asks for one too."""
        return self.work.searches or bool(self.trials or self.study)

    @property
    def seed_of_training(self) -> int:
        return self.seed if self.training_seed is None else self.training_seed


@dataclass(frozen=True, kw_only=True)
class Generator:
    """Noisy data with a known truth."""

    function: str = setting(GENERATOR, str, "linear",
        "The true relation between the inputs and y.",
        choices=("linear", "polynomial", "sine", "friedman"))
    coefficients: tuple[float, ...] = setting(GENERATOR, float, (2.0,),
        "For linear and sine, one for all features or one each. For polynomial, those of x, x², …",
        many=True)
    intercept: float | None = setting(GENERATOR, float, None,
        "Constant term. Default: 1, or 0 for friedman.")
    rows: int = setting(GENERATOR, int, 5000,
        "Rows of noisy data.", at_least=1, at_most=50_000_000)
    features: int | None = setting(GENERATOR, int, None,
        "Input columns. Default: as many as the function needs.", at_least=1, at_most=2000)
    feature_scales: tuple[float, ...] = setting(GENERATOR, float, (1.0,),
        "Each feature runs from 0 to its scale: one for all, or one each.", many=True, above=0)
    sampling: str = setting(GENERATOR, str, "random",
        "Inputs at random, or in even steps.", choices=("random", "grid"))
    noise: str = setting(GENERATOR, str, "normal",
        "Shape of the noise; heavy is Student's t with 3 degrees of freedom.",
        choices=("normal", "uniform", "heavy"))
    noise_mean: float = setting(GENERATOR, float, 0.0,
        "Mean of the noise: the bias in the labels.")
    noise_scale: float = setting(GENERATOR, float, 0.1,
        "Standard deviation of the noise.", at_least=0)
    noise_growth: float = setting(GENERATOR, float, 0.0,
        "How much the noise grows along the first feature; with 1, it doubles.", at_least=0)
    outliers: float = setting(GENERATOR, float, 0.0,
        "Share of rows that are outliers.", at_least=0, at_most=1)
    outlier_size: float = setting(GENERATOR, float, 10.0,
        "What is added to an outlier's label.")
    gain: float = setting(GENERATOR, float, 1.0,
        "Labels are the true values times this.")
    sites: int = setting(GENERATOR, int, 0,
        "Add a column `site` with this many different sites.", at_least=0, at_most=10_000)
    site_bias: float = setting(GENERATOR, float, 0.0,
        "Standard deviation of the bias among the sites.", at_least=0)
    days: int = setting(GENERATOR, int, 0,
        "Add a column `date` that spans this many days.", at_least=0, at_most=50_000)
    drift: float = setting(GENERATOR, float, 0.0,
        "By how much the bias grows over those days.")
    reference_rows: int = setting(GENERATOR, int, 20,
        "Trusted rows, whose labels have no bias.", at_least=0, at_most=1_000_000)
    reference_noise: float = setting(GENERATOR, float, 0.0,
        "Standard deviation of the trusted labels' noise.", at_least=0)
    seed: int = setting(GENERATOR, int, 0,
        "Seed of the inputs and the noise.", at_least=0)
# fmt: on


@dataclass(frozen=True, kw_only=True)
class Resolved:
    """The settings that a kind of model or a search fills in. The others are read from `given`."""

    given: Settings
    folds: int
    scaler: str
    hidden: tuple[int, ...] | None  # None, here and below, where the setting has no meaning
    frequency_scale: float | None
    model_arg: tuple[str, ...]
    optimizer: str
    lr: float
    momentum: float
    weight_decay: float
    schedule: str
    decay: float | None
    decay_every: int | None
    epochs: int
    batch_size: int
    metric: str

    def values(self) -> dict[str, Any]:
        """Every setting by name, and each keyword of a user's factory."""
        own = {name: getattr(self, name, value) for name, value in vars(self.given).items()}
        return own | {keywords.PREFIX + k: v for k, v in keywords.read(self.model_arg).items()}


def rules(declaration: type) -> dict[str, Rule]:
    return {each.name: each.metadata["rule"] for each in fields(declaration)}


def names_in(*sections: str) -> list[str]:
    """Of the settings, section by section."""
    declared = rules(Settings)
    return [name for each in sections for name in declared if declared[name].section == each]


def is_range(given: tuple[Any, ...]) -> bool:
    """Two numbers are a low and a high end. Anything else is a list of options."""
    return len(given) == 2 and all(type(each) in (int, float) for each in given)


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(declaration: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that the user gave, checked and typed. None counts as not given."""
    known = rules(declaration)
    parsed = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in known:
            raise PipelineError(f'there is no setting "{key}". {suggest(name, known)}')
        if value is not None:
            parsed[name] = known[name].parse(name, value)
    return parsed
