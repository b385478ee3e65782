"""The search: ask for a wave of trials, train it as a cohort, and tell the study how each ended."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from pipeline.engine.dispatch import Progress
from pipeline.engine.halving import Halving
from pipeline.engine.job import Ending, Job, Outcome
from pipeline.engine.workers import Pending, Workers
from pipeline.search.space import Space, Values, beyond_edges, spread
from pipeline.search.study import Asked, Study
from pipeline.signals import uninterrupted


class TrialLog:
    """Hears of each trial, in the order that keeps two stores in step through a kill."""

    def start(self, number: int, values: Values) -> str | None:
        """May give the ID of the trial's run."""
        return None

    def record(self, number: int, outcome: Outcome) -> None:
        """Called before the study is told, so that no finished trial lacks its record."""

    def close(self, number: int, ending: Ending) -> None:
        """Called once the study is told."""


@dataclass(frozen=True)
class Search:
    space: Space
    trials: int
    wave: int
    seed: int
    # Trials -> jobs, each with the places of its members among those trials.
    jobs: Callable[[list[Values]], list[tuple[Job, list[int]]]]
    fewest_spread: int = 1  # trials that are spread evenly, before any follows the results


def run_search(
    study: Study, search: Search, workers: Workers, log: TrialLog, progress: Progress
) -> None:
    """Bring the study up to `search.trials` finished trials."""
    opening = min(max(search.wave * workers.slots, search.fewest_spread), search.trials)
    # Oldest first, whichever ends first: the result then depends on no timing.
    queue: deque[tuple[list[int], Pending]] = deque()
    try:
        while len(study.trials) < search.trials:
            # A worker that ends out of turn finds a wave waiting, once there is enough to go by.
            ahead = 2 if workers.slots > 1 and len(study.trials) >= opening else 1
            while len(queue) < ahead * workers.slots and (wanted := _plan(study, search, opening)):
                wave = _start(study, search, wanted, log)
                for job, places in search.jobs([asked.values for asked in wave]):
                    pending = workers.submit(_ranked_with_earlier(job, study))
                    queue.append(([wave[place].number for place in places], pending))
            numbers, pending = queue.popleft()
            before, size = len(study.trials), len(numbers)
            outcomes = pending(lambda done: progress((before + done * size) / search.trials))  # noqa: B023
            _finish(study, dict(zip(numbers, outcomes, strict=True)), log)
    except BaseException:
        study.abandon()
        raise


def _plan(study: Study, search: Search, opening: int) -> list[Values | None]:
    """Interrupted trials first, then an even spread; after that, the edges and, as None, TPE."""
    taken = [trial.values for trial in study.trials]
    taken += [asked.values for asked in study.running.values()]
    size = min(search.wave, search.trials - len(taken))
    wanted = [values for values in study.interrupted if values.keys() == search.space.keys()]
    if len(taken) < opening:
        size = min(size, opening - len(taken))
        wanted += spread(search.space, opening, search.seed)
    elif study.trials:
        best = study.best
        most = (size + 1) // 2 if best else size
        wanted += beyond_edges(search.space, taken, best.values if best else None, most)
    fresh: list[Values | None] = []
    for values in wanted:
        if values not in taken and values not in fresh:
            fresh.append(values)
    return [*fresh, *[None] * size][:size]


@uninterrupted()
def _start(study: Study, search: Search, wanted: list[Values | None], log: TrialLog) -> list[Asked]:
    wave = study.ask(search.space, search.seed, wanted)
    run_ids = {asked.number: log.start(asked.number, asked.values) for asked in wave}
    study.link({number: run_id for number, run_id in run_ids.items() if run_id})
    return wave


@uninterrupted()
def _finish(study: Study, outcomes: dict[int, Outcome], log: TrialLog) -> None:
    for number, outcome in outcomes.items():
        log.record(number, outcome)
    study.tell(outcomes)
    for number, outcome in outcomes.items():
        log.close(number, outcome.ending)


def _ranked_with_earlier(job: Job, study: Study) -> Job:
    if job.halving is None:
        return job
    # Under a falling rate, a shorter trial is further on at the same epoch.
    epochs = job.recipe.epochs
    alike = [trial for trial in study.trials if trial.values.get("epochs", epochs) == epochs]
    earlier = {
        rung: [trial.scores[rung] for trial in alike if rung in trial.scores]
        for rung in job.halving.rungs
    }
    return replace(job, halving=Halving(job.halving.rungs, job.halving.keep, earlier))
