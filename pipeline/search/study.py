"""An Optuna study that goes on after a kill.

One process at a time, the driver, holds the study's lock, and asks for and tells all its trials.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.samplers import PartialFixedSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from pipeline.engine.job import Ending, Outcome
from pipeline.errors import PipelineError, require_format
from pipeline.retry import wait_out
from pipeline.search.locks import Lock
from pipeline.search.space import Choice, Range, Space, Values, reaching
from pipeline.search.storage import Storage, StorageAwayError

T = TypeVar("T")

FORMAT = 1
RECORD = "pipeline"  # the study's attribute that holds its format and what it was run on
RUN_ID = "mlflow_run_id"  # a trial's own run; on the study, that of its latest driver
CURVE_POINTS = 8  # reported a trial, besides its rungs. Few, since each is a database transaction.
PATIENCE_SECONDS = 120  # of waiting for a storage that does not answer


@dataclass(frozen=True)
class Trial:
    """A finished trial."""

    number: int
    values: Values
    ending: Ending
    score: float  # infinite if it diverged
    scores: dict[int, float]  # its best so far, by epoch
    run_id: str | None


@dataclass(frozen=True)
class Asked:
    """A trial that has its values, and no result yet."""

    number: int
    values: Values
    handle: optuna.Trial


class Study:
    """Construct it inside `storage.session()`, holding the lock: it fails trials left running."""

    def __init__(self, study: optuna.Study, storage: Storage, lock: Lock | None = None) -> None:
        self.name, self._study, self._storage, self._lock = study.study_name, study, storage, lock
        self._given_up = threading.Event()
        self._asked = len(study.get_trials(deepcopy=False))
        self.running: dict[int, Asked] = {}
        self.driver: str | None = study.user_attrs.get(RUN_ID)
        self._fail_strays()
        finished = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
        failed = study.get_trials(deepcopy=False, states=(TrialState.FAIL,))
        self.trials = [_finished(trial) for trial in finished]
        self.interrupted = [trial.params for trial in failed]

    @property
    def best(self) -> Trial | None:
        """The complete trial with the lowest score or, with none complete, the best pruned one.

        A pruned trial counts only if lr < min(lr of the diverged trials). At a higher rate, it was
        probably just stopped before it could diverge too.
        """
        diverged = [trial for trial in self.trials if trial.ending == "diverged"]
        too_high = min((trial.values.get("lr", math.inf) for trial in diverged), default=math.inf)
        usable = [
            trial
            for trial in self.trials
            if trial.ending == "complete"
            or (trial.ending == "pruned" and trial.values.get("lr", 0) < too_high)
        ]
        # "complete" sorts before "pruned".
        return min(usable, key=lambda trial: (trial.ending, trial.score), default=None)

    def set_driver(self, run_id: str) -> None:
        self._call(lambda: self._study.set_user_attr(RUN_ID, run_id))
        self.driver = run_id

    def ask(self, space: Space, seed: int, wanted: Sequence[Values | None]) -> list[Asked]:
        """A trial of each set of values given; for None, of those that TPE proposes."""
        wave: list[Asked] = []

        def ask_the_rest() -> None:
            for fixed in wanted[len(wave) :]:
                wave.append(asked := self._ask(space, seed, fixed))
                self.running[asked.number] = asked

        self._call(ask_the_rest)
        return wave

    def link(self, run_ids: dict[int, str]) -> None:
        def link_all() -> None:
            for number, run_id in run_ids.items():
                self.running[number].handle.set_user_attr(RUN_ID, run_id)

        self._call(link_all)

    def tell(self, outcomes: dict[int, Outcome]) -> None:
        told = self._call(lambda: [self._tell(self.running[n], outcomes[n]) for n in outcomes])
        self.trials += map(_finished, told)
        for number in outcomes:
            del self.running[number]

    def abandon(self) -> None:
        """Fail the running trials, if that takes no waiting. Else the next driver does."""
        self.running.clear()
        self._given_up.set()
        with suppress(PipelineError):
            self._call(self._fail_strays)

    def _ask(self, space: Space, seed: int, fixed: Values | None) -> Asked:
        if fixed:
            self._study.sampler = PartialFixedSampler(fixed, RandomSampler(0))
        else:
            # With one seed throughout, a resumed study would repeat its proposals. So trial n
            # takes seed + 7919 n: the large prime keeps the trials of nearby seeds apart.
            mixed = (seed + 7919 * self._asked) % 2**32
            # The constant liar counts running trials as bad, which spreads a wave's proposals.
            self._study.sampler = TPESampler(seed=mixed, n_startup_trials=2, constant_liar=True)
        handle = self._study.ask()
        self._asked += 1
        tried = [trial.values for trial in self.trials] + ([fixed] if fixed else [])
        values: Values = {}
        for name, domain in space.items():
            values[name] = _suggest(handle, name, reaching(domain(values), space, name, tried))
        return Asked(handle.number, values, handle)

    def _tell(self, asked: Asked, outcome: Outcome) -> FrozenTrial:
        """A diverged trial is told as pruned: it counts as finished, and TPE steers clear of it."""
        with suppress(UpdateFinishedTrialError):  # it was told before the server dropped out
            for epoch, score in _reported(outcome).items():
                asked.handle.report(score, epoch)
            asked.handle.set_user_attr("state", outcome.ending)
        if outcome.ending == "complete":
            return self._study.tell(asked.handle, outcome.score, skip_if_finished=True)
        return self._study.tell(asked.handle, state=TrialState.PRUNED, skip_if_finished=True)

    def _fail_strays(self) -> None:
        """The lock is ours, so nobody is training a trial that we do not know of."""
        for trial in self._study.get_trials(deepcopy=False, states=(TrialState.RUNNING,)):
            if trial.number not in self.running:
                self._study.tell(trial.number, state=TrialState.FAIL)

    def _call(self, action: Callable[[], T]) -> T:
        """Do something that is safe to repeat, waiting for a database that has dropped out."""
        in_doubt = False  # a failed attempt may have left a running trial that we never heard of

        def attempt() -> T:
            nonlocal in_doubt
            repeating, in_doubt = in_doubt, True
            with self._storage.session():
                if self._lock and not self._lock.is_held():
                    self._take_back(self._lock)
                if repeating:
                    self._fail_strays()
                return action()

        return wait_out(attempt, StorageAwayError, PATIENCE_SECONDS, self._given_up)

    def _take_back(self, lock: Lock) -> None:
        """The lock went with a lost connection. Go on only if no other driver came meanwhile."""
        if not lock.take(wait=False) or self._study.user_attrs.get(RUN_ID) != self.driver:
            lock.release()
            raise PipelineError(
                f'another process took over the study "{self.name}" while its storage was away. '
                "Once that has ended, run the same command again: finished trials are kept."
            )


def study_in_memory() -> Study:
    storage = Storage("")
    with storage.session():
        return Study(optuna.create_study(storage=storage.optuna, direction="minimize"), storage)


@contextmanager
def own_study(
    address: str, name: str, subject: dict[str, Any], claim: str | None = None
) -> Iterator[Study]:
    """Create or resume a study of `subject`, the data and settings that its scores depend on.

    A second driver of the study is refused. Drivers that give different values of `claim` are
    different jobs that share the study, and so the second waits for the first instead.
    """
    storage = Storage(address)
    with ExitStack() as held:
        held.callback(storage.close)
        with storage.guarded():
            for key, wait in (
                [(f"{name} {claim}", False), (name, True)] if claim else [(name, False)]
            ):
                lock = storage.lock(f"study {key}")
                held.callback(lock.release)
                if not lock.take(wait):
                    raise PipelineError(
                        f'another process is running the study "{name}". '
                        "Wait for it to end, or give another --study."
                    )
        with storage.session():
            study = optuna.create_study(
                storage=storage.optuna, study_name=name, direction="minimize", load_if_exists=True
            )
            _check_subject(study, subject)
            owned = Study(study, storage, lock)
        yield owned


def _check_subject(study: optuna.Study, subject: dict[str, Any]) -> None:
    name, record = study.study_name, study.user_attrs.get(RECORD)
    if record is None:
        if study.trials or study.directions != [optuna.study.StudyDirection.MINIMIZE]:
            raise PipelineError(f'the study "{name}" is another program\'s. Give another --study.')
        study.set_user_attr(RECORD, {"format": FORMAT, "subject": subject})
        return
    require_format(record["format"], FORMAT, f'the study "{name}"')
    # The first studies did not record the user's code, and go on with whatever it is now.
    then = {key: subject[key] for key in subject if key == "code"} | record["subject"]
    if differences := [
        f"other {key}"
        if key in ("data", "code")
        else f"{key} {then.get(key, 'at its default')} (now {subject.get(key, 'at its default')})"
        for key in then | subject
        if then.get(key) != subject.get(key)
    ]:
        raise PipelineError(
            f'the study "{name}" was run with {", ".join(differences)}. '
            "Go back to that, or give another --study."
        )


def _suggest(handle: optuna.Trial, name: str, domain: Range | Choice) -> Any:
    if isinstance(domain, Choice):
        return handle.suggest_categorical(name, domain.options)
    if domain.whole:
        return handle.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    return handle.suggest_float(name, domain.low, domain.high, log=domain.log)


def _reported(outcome: Outcome) -> dict[int, float]:
    """Optuna's intermediate values: epoch e -> min(score at the epochs up to e).

    They are given for a few epochs, for each rung of halving that the trial reached, and its last.
    """
    if outcome.ending == "diverged":
        return {}
    # A validation loss other than the RMSE is known only at the rungs.
    curve = outcome.val_rmses if outcome.score == outcome.val_rmse else []
    if not outcome.val_rmses:
        curve = outcome.train_losses
    lowest = list(accumulate(curve, lambda best, point: (point[0], min(best[1], point[1]))))
    few = dict(lowest[:: math.ceil(len(lowest) / CURVE_POINTS) or 1])
    last = {outcome.train_losses[-1][0]: outcome.score}
    return dict(sorted((few | outcome.rung_scores | last).items()))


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
