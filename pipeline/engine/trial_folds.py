"""One trial on several folds: its members are judged, and reported, as one."""

from dataclasses import replace
from statistics import fmean

from pipeline.engine.curves import average
from pipeline.engine.job import Outcome


def pooled(folds: list[Outcome]) -> Outcome:
    """Scores and curves are the members' means. The weights are the first member's."""
    failed = [each for each in folds if each.ending == "diverged"]
    if failed or len(folds) == 1:
        return (failed or folds)[0]
    rungs = sorted({rung for each in folds for rung in each.rung_scores})
    return replace(
        folds[0],
        ending="pruned" if any(each.ending == "pruned" for each in folds) else "complete",
        score=fmean(each.score for each in folds),
        val_rmse=fmean(each.val_rmse for each in folds),
        train_losses=average([each.train_losses for each in folds]),
        val_rmses=average([each.val_rmses for each in folds]),
        rung_scores={at: fmean(e.rung_scores.get(at, e.score) for e in folds) for at in rungs},
    )
