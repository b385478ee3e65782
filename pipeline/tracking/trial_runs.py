"""A nested MLflow run for each trial, kept in step with the Optuna study."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pipeline.engine.curves import if_rising
from pipeline.engine.job import Ending, Outcome
from pipeline.fitting.ranges import Values
from pipeline.search.study import Study, Trial
from pipeline.search.waves import TrialLog
from pipeline.tracking.failures import AwayError, StoreError
from pipeline.tracking.ownership import owner_tags
from pipeline.tracking.runs import NAME, Run, end_dead_run, tag_if_ours

STATUSES: dict[Ending, str] = {"complete": "FINISHED", "pruned": "FINISHED", "diverged": "FAILED"}


@contextmanager
def trial_runs(parent: Run, on_reuse: Callable[[str], object], study: Study) -> Iterator[TrialLog]:
    """`on_reuse` hears of the earlier run that holds the best of the trials that are reused."""
    log, best_before = _TrialRuns(parent, study.name), study.best
    try:
        parent.log(tags={"optuna.study": study.name})
        # The study is ours, so its last driver is gone, on whatever machine it ran.
        if study.driver:
            end_dead_run(parent.store, study.driver, _statuses(study))
        study.set_driver(parent.id)
        yield log
        if best_before and (holder := _mark(parent, best_before, best_before == study.best)):
            on_reuse(holder)
        if study.best and study.best != best_before:
            _mark(parent, study.best, is_best=True)
    except StoreError as error:
        log.abandon(_statuses(study))
        raise StoreError(
            f"{error} Then run the same command again: finished trials are kept."
        ) from None
    except BaseException:
        log.abandon(_statuses(study))
        raise


def _mark(parent: Run, trial: Trial, is_best: bool) -> str | None:
    """Say whether the trial is the study's best, and give the run that it is nested in."""
    name = _name(trial.number, trial.values, "best" if is_best else trial.ending)
    tags = {NAME: name, "best": str(is_best).lower()}
    return tag_if_ours(parent.store, trial.run_id, tags) if trial.run_id else None


def _name(number: int, values: Values, standing: str = "complete") -> str:
    """Such as "trial 3 (pruned) lr=0.079"."""
    spelt = [
        f"{name}={value:.2g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in sorted(values.items(), key=lambda item: item[0] != "lr")
    ]
    return " ".join([f"trial {number}", *[f"({standing})"] * (standing != "complete"), *spelt])


def _statuses(study: Study) -> dict[str, str]:
    """The study alone says which trials finished: a kill may fall before their runs are ended."""
    return {trial.run_id: STATUSES[trial.ending] for trial in study.trials if trial.run_id}


class _TrialRuns(TrialLog):
    """A nested run a trial."""

    def __init__(self, parent: Run, study: str) -> None:
        self._parent, self._tags = parent, {"optuna.study": study, **owner_tags()}
        self._open: dict[int, tuple[Run, Values]] = {}

    def start(self, number: int, values: Values) -> str:
        tags = {**self._tags, "optuna.trial": number}
        run = self._parent.open_child(_name(number, values), "trial", tags)
        self._open[number] = run, values
        return run.id

    def record(self, number: int, outcome: Outcome) -> None:
        run, values = self._open[number]
        kept = {"val_rmse": outcome.val_rmse}
        curves = {"train_loss": outcome.train_losses, "val_rmse": outcome.val_rmses}
        if outcome.ending == "diverged":
            kept, curves = {}, {name: if_rising(curve) for name, curve in curves.items()}
        tags = {"state": outcome.ending, NAME: _name(number, values, outcome.ending)}
        run.log(values, kept, curves, tags)

    def close(self, number: int, ending: Ending) -> None:
        self._open[number][0].end(STATUSES[ending])
        del self._open[number]

    def abandon(self, statuses: dict[str, str]) -> None:
        """End the open runs, if that takes no waiting. Else the next command does."""
        self._parent.store.given_up.set()
        for run, _ in self._open.values():
            try:
                run.end(statuses.get(run.id, "KILLED"))
            except AwayError:
                return
            except StoreError:  # someone may have deleted this one
                continue
