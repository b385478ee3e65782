"""An Optuna study that one driver owns, and that goes on after a kill."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.samplers import PartialFixedSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from pipeline.errors import PipelineError, require_format
from pipeline.learning.job import Ending, Outcome
from pipeline.search import storage
from pipeline.search.space import Choice, Range, Space, Values, tried_places

FORMAT = 1
RECORD = "pipeline"  # the study's attribute that holds its format and what it was run on
RUN_ID = "mlflow_run_id"


@dataclass(frozen=True)
class Trial:
    """A finished trial."""

    number: int
    values: Values
    ending: Ending
    score: float  # infinite if it diverged
    rung_scores: dict[int, float]
    run_id: str | None


@dataclass(frozen=True)
class Asked:
    number: int
    values: Values
    handle: optuna.Trial


class Study:
    def __init__(self, study: optuna.Study, address: str | None) -> None:
        self.name, self._study, self._address = study.study_name, study, address
        with _guarded(address):
            stored = study.get_trials(deepcopy=False)
            # The lock is ours, so whoever was running these is dead.
            for trial in stored:
                if trial.state == TrialState.RUNNING:
                    study.tell(trial.number, state=TrialState.FAIL)
        self.trials = [
            _finished(trial)
            for trial in stored
            if trial.state in (TrialState.COMPLETE, TrialState.PRUNED)
        ]
        self.interrupted = [
            (trial.params, trial.user_attrs.get(RUN_ID))
            for trial in stored
            if trial.state in (TrialState.RUNNING, TrialState.FAIL)
        ]
        self._asked = len(stored)

    @property
    def best(self) -> Trial | None:
        """A pruned trial wins only if all that went on diverged."""
        usable = [trial for trial in self.trials if trial.ending != "diverged"]
        return min(usable, key=lambda trial: (trial.ending, trial.score), default=None)

    def ask(self, space: Space, seed: int, fixed: Values | None) -> Asked:
        """A trial of the values given, else of those that TPE proposes."""
        with _guarded(self._address):
            if fixed:
                self._study.sampler = PartialFixedSampler(fixed, RandomSampler(0))
            else:  # with the same seed, a resumed study would repeat its proposals
                mixed = (seed + 7919 * self._asked) % 2**32
                self._study.sampler = TPESampler(seed=mixed, n_startup_trials=2, constant_liar=True)
            handle = self._study.ask()
            self._asked += 1
            tried = [trial.values for trial in self.trials] + ([fixed] if fixed else [])
            values: Values = {}
            for name, domain in space.items():
                values[name] = _suggest(handle, name, domain(values), space, tried)
            return Asked(handle.number, values, handle)

    def link(self, asked: Asked, run_id: str) -> None:
        with _guarded(self._address):
            asked.handle.set_user_attr(RUN_ID, run_id)

    def tell(self, asked: Asked, outcome: Outcome) -> None:
        """A diverged trial is told as pruned: it counts as finished, and TPE steers clear of it."""
        ending, handle = outcome.ending, asked.handle
        with _guarded(self._address):
            for epoch, score in _reported(outcome).items():
                handle.report(score, epoch)
            handle.set_user_attr("state", ending)
            if ending == "complete":
                told = self._study.tell(handle, outcome.score)
            else:
                told = self._study.tell(handle, state=TrialState.PRUNED)
        self.trials.append(_finished(told))

    def abandon(self, asked: Asked) -> None:
        with _guarded(self._address):
            self._study.tell(asked.handle, state=TrialState.FAIL, skip_if_finished=True)


def study_in_memory() -> Study:
    with _guarded(None):
        return Study(optuna.create_study(direction="minimize"), None)


@contextmanager
def own_study(
    address: str, name: str, subject: dict[str, Any], claim: str | None = None
) -> Iterator[Study]:
    """Create or resume a study of `subject`, the data and settings that its scores depend on.

    A second driver is refused, unless both give a `claim` and the two differ: it then waits.
    """
    with ExitStack() as held:
        with _guarded(address):
            locks = [(f"{name} {claim}", False), (name, True)] if claim else [(name, False)]
            if not all(held.enter_context(storage.hold(address, *lock)) for lock in locks):
                raise PipelineError(
                    f'another process is running the study "{name}". '
                    "Wait for it to end, or give another --study."
                )
            study = optuna.create_study(
                storage=storage.open_storage(address),
                study_name=name,
                direction="minimize",
                load_if_exists=True,
            )
            _check_subject(study, subject)
        yield Study(study, address)


def _check_subject(study: optuna.Study, subject: dict[str, Any]) -> None:
    name, record = study.study_name, study.user_attrs.get(RECORD)
    if record is None:
        if study.trials or study.directions != [optuna.study.StudyDirection.MINIMIZE]:
            raise PipelineError(f'the study "{name}" is another program\'s. Give another --study.')
        study.set_user_attr(RECORD, {"format": FORMAT, "subject": subject})
        return
    require_format(record["format"], FORMAT, f'the study "{name}"')
    then = record["subject"]
    if differences := [
        "other data"
        if key == "data"
        else f"{key} {then.get(key, 'at its default')} (now {subject.get(key, 'at its default')})"
        for key in then | subject
        if then.get(key) != subject.get(key)
    ]:
        raise PipelineError(
            f'the study "{name}" was run with {", ".join(differences)}. '
            "Go back to that, or give another --study."
        )


def _suggest(
    handle: optuna.Trial, name: str, domain: Range | Choice, space: Space, tried: list[Values]
) -> Any:
    if isinstance(domain, Choice):
        return handle.suggest_categorical(name, domain.options)
    if domain.whole:
        return handle.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    low, high = domain.low, domain.high
    if domain.extends and (places := tried_places(space, name, tried)):
        low, high = min(low, domain.at(min(places))), max(high, domain.at(max(places)))
    return handle.suggest_float(name, low, high, log=domain.log)


def _reported(outcome: Outcome) -> dict[int, float]:
    """The best score so far, at each rung that it reached and at its end."""
    if outcome.ending == "diverged":
        return {}
    return outcome.rung_scores | {outcome.train_losses[-1][0]: outcome.score}


def _finished(trial: FrozenTrial) -> Trial:
    score = math.inf if trial.value is None else trial.value
    attributes = trial.user_attrs
    return Trial(
        trial.number,
        trial.params,
        attributes.get("state", trial.state.name.lower()),
        score,
        trial.intermediate_values,
        attributes.get(RUN_ID),
    )


@contextmanager
def _guarded(address: str | None) -> Iterator[None]:
    """Call Optuna without its chatter, and with one-line errors."""
    logger = logging.getLogger("optuna")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        if address and (explained := storage.explain(error, address)):
            raise explained from None  # the cause may spell out a password
        raise
    finally:
        logger.setLevel(level)
