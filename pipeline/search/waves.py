"""The search: ask for a wave of trials, train it as a cohort, and tell the study how each ended."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from pipeline.errors import PipelineError
from pipeline.learning.halving import Halving
from pipeline.learning.job import Job, Outcome
from pipeline.learning.training import Progress
from pipeline.search.space import Space, Values, beyond_edges, spread
from pipeline.search.study import Asked, Study
from pipeline.search.workers import Pending, Workers


class TrialLog:
    """Hears of each trial, in the order that keeps two stores in step through a kill."""

    def start(self, number: int, values: Values) -> str | None:
        """May give the ID of the trial's run."""
        return None

    def record(self, number: int, outcome: Outcome) -> None:
        """Called before the study is told, so that no finished trial lacks its record."""

    def close(self, number: int, outcome: Outcome | None) -> None:
        """Called once the study is told, or with None for a trial that was interrupted."""


@dataclass(frozen=True)
class Search:
    space: Space
    trials: int
    wave: int
    seed: int
    # Trials -> jobs, each with the places of its members among those trials.
    jobs: Callable[[list[Values]], list[tuple[Job, list[int]]]]


def run_search(
    study: Study, search: Search, workers: Workers, log: TrialLog, progress: Progress
) -> None:
    """Bring the study up to `search.trials` finished trials."""
    running: dict[int, Asked] = {}
    # Oldest first, whichever ends first: the result then depends on no timing.
    queue: deque[tuple[list[Asked], Pending]] = deque()
    try:
        while len(study.trials) < search.trials:
            while len(queue) < workers.slots and len(study.trials) + len(running) < search.trials:
                wave = _ask(study, search, workers.slots, running, log)
                for job, places in search.jobs([asked.values for asked in wave]):
                    pending = workers.submit(_ranked_with_earlier(job, study))
                    queue.append(([wave[place] for place in places], pending))
            cohort, pending = queue.popleft()
            before, size = len(study.trials), len(cohort)
            outcomes = pending(lambda done: progress((before + done * size) / search.trials))  # noqa: B023
            for asked, outcome in zip(cohort, outcomes, strict=True):
                log.record(asked.number, outcome)
                study.tell(asked, outcome)
                del running[asked.number]
                log.close(asked.number, outcome)
    finally:
        for asked in running.values():
            with suppress(PipelineError):
                study.abandon(asked)
            with suppress(PipelineError):
                log.close(asked.number, None)


def _ask(
    study: Study, search: Search, slots: int, running: dict[int, Asked], log: TrialLog
) -> list[Asked]:
    """Interrupted trials first, then an even spread; after that, the edges and TPE's proposals."""
    finished = [trial.values for trial in study.trials]
    taken = finished + [asked.values for asked in running.values()]
    size = min(search.wave, search.trials - len(taken))
    opening = min(search.wave * slots, search.trials)
    wanted = [values for values, _ in study.interrupted if values.keys() == search.space.keys()]
    if len(taken) < opening:
        size = min(size, opening - len(taken))
        wanted += spread(search.space, opening, search.seed)
    elif finished:
        best = study.best
        most = (size + 1) // 2 if best else size
        wanted += beyond_edges(search.space, taken, best.values if best else None, most)
    wave = []
    for _ in range(size):
        fixed = next((values for values in wanted if values not in taken), None)
        asked = study.ask(search.space, search.seed, fixed)
        running[asked.number] = asked
        if run_id := log.start(asked.number, asked.values):
            study.link(asked, run_id)
        taken.append(asked.values)
        wave.append(asked)
    return wave


def _ranked_with_earlier(job: Job, study: Study) -> Job:
    if job.halving is None:
        return job
    earlier = {
        rung: [trial.rung_scores[rung] for trial in study.trials if rung in trial.rung_scores]
        for rung in job.halving.rungs
    }
    return replace(job, halving=Halving(job.halving.rungs, job.halving.keep, earlier))
