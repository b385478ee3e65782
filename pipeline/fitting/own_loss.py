"""`--loss package.module:function`: imports a user's loss, and tries it on the table's labels."""

from dataclasses import replace
from pathlib import Path

import torch

from pipeline.engine.custom_loss import CustomLoss
from pipeline.errors import PipelineError
from pipeline.fitting.importing import import_function
from pipeline.fitting.prepared import Prepared
from pipeline.settings import Settings

RULE = "It must take the tensors (prediction, target), and return a tensor: the loss of each row."


def own_loss(settings: Settings, folder: Path, prepared: Prepared) -> CustomLoss:
    function, dataset = import_function("--loss", settings.loss, folder), prepared.dataset
    loss = CustomLoss(
        function=function, target_scale=dataset.target_scale, summed=settings.reduction == "sum"
    )
    target = torch.from_numpy(dataset.target[prepared.sample]).double()
    guess = target.mean().repeat(len(target))
    try:
        whole = function(*map(dataset.target_scale.labels, (guess, target)))
        loss = replace(loss, reduces=whole.ndim == 0)
        each, slope = loss.of_rows(guess, target), loss.slope(guess, target)
    except Exception as error:
        raise PipelineError(
            f"{settings.loss} failed ({type(error).__name__}: {error}). {RULE}"
        ) from error
    if not (each.isfinite().all() and slope.isfinite().all()):
        raise PipelineError(
            f"{settings.loss} gives NaN or infinity for some labels of {prepared.table.name}, when "
            "their mean is predicted. Look for a division by zero or the logarithm of zero."
        )
    if loss.reduces and not torch.stack([each.mean(), each.sum()]).isclose(whole.double()).any():
        raise PipelineError(f"{settings.loss} is not a mean or a sum over the rows. {RULE}")
    size = loss.value(guess, target).mean().item()
    return replace(loss, unit=size) if settings.scale_target and size > 0 else loss
