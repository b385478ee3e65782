"""A nested MLflow run for each trial, kept in step with the Optuna study."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.engine.job import Ending, Outcome
from pipeline.fitting.ranges import Values
from pipeline.search.study import Study
from pipeline.search.waves import TrialLog
from pipeline.tracking.failures import AwayError, StoreError
from pipeline.tracking.ownership import owner_tags
from pipeline.tracking.runs import Run, end_dead_run

STATUSES: dict[Ending, str] = {"complete": "FINISHED", "pruned": "FINISHED", "diverged": "FAILED"}


@contextmanager
def trial_runs(parent: Run, study: Study) -> Iterator[TrialLog]:
    log = _TrialRuns(parent, study.name)
    try:
        parent.log(tags={"optuna.study": study.name})
        # The study is ours, so its last driver is gone, on whatever machine it ran.
        if study.driver:
            end_dead_run(parent.store, study.driver, _statuses(study))
        study.set_driver(parent.id)
        yield log
    except StoreError as error:
        log.abandon(_statuses(study))
        raise StoreError(
            f"{error} Then run the same command again: finished trials are kept."
        ) from None
    except BaseException:
        log.abandon(_statuses(study))
        raise


def _statuses(study: Study) -> dict[str, str]:
    """The study alone says which trials finished: a kill may fall before their runs are ended."""
    return {trial.run_id: STATUSES[trial.ending] for trial in study.trials if trial.run_id}


class _TrialRuns(TrialLog):
    """A nested run a trial."""

    def __init__(self, parent: Run, study: str) -> None:
        self._parent, self._tags = parent, {"optuna.study": study, **owner_tags()}
        self._open: dict[int, tuple[Run, Values]] = {}

    def start(self, number: int, values: Values) -> str:
        rate = f" lr={values['lr']:.2g}" if "lr" in values else ""
        tags = {**self._tags, "optuna.trial": number}
        run = self._parent.open_child(f"trial {number}{rate}", "trial", tags)
        self._open[number] = run, values
        return run.id

    def record(self, number: int, outcome: Outcome) -> None:
        run, values = self._open[number]
        kept = {} if outcome.ending == "diverged" else {"val_rmse": outcome.val_rmse}
        curves = {"train_loss": outcome.train_losses, "val_rmse": outcome.val_rmses}
        run.log(values, kept, curves, {"state": outcome.ending})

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
