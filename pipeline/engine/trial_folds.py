"""One trial on several folds: its members are judged, and reported, as one."""

from dataclasses import replace
from statistics import fmean

from pipeline.engine.curves import average
from pipeline.engine.job import Outcome


def pooled(team: list[Outcome]) -> Outcome:
    """Scores and curves are the members' means. The weights are the first member's."""
    failed = [each for each in team if each.ending == "diverged"]
    if failed or len(team) == 1:
        return (failed or team)[0]
    rungs = sorted({rung for each in team for rung in each.rung_scores})
    return replace(
        team[0],
        ending="pruned" if any(each.ending == "pruned" for each in team) else "complete",
        score=fmean(each.score for each in team),
        val_rmse=fmean(each.val_rmse for each in team),
        train_losses=average([each.train_losses for each in team]),
        val_rmses=average([each.val_rmses for each in team]),
        rung_scores={at: fmean(e.rung_scores.get(at, e.score) for e in team) for at in rungs},
    )
