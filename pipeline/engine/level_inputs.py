"""What the default network's layers are told of a level besides its effect.

They get its number of rows, which says how far to trust the effect. A common level also has an
embedding: a learned vector, through which it can change how other inputs act.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.engine.levels import Coded, look_up
from pipeline.engine.mixed_model import Labelled, Mixed
from pipeline.engine.networks import DTYPE, Weights

EMBEDDING = 8  # values
MOST_EMBEDDED_LEVELS = 2048  # over all columns, so that a step's time does not grow with the levels
# An embedding's size, and so its pace of learning, is rows / (rows + penalty + CAUTION), where
# the penalty is that on the column's effects. With less than LEAST_PACE, a level has none.
CAUTION, LEAST_PACE = 15, 0.33
MOST_PENALTY = 100  # a column with no effect of its own may still change that of others


@dataclass(frozen=True)
class LevelInputs:
    coded: tuple[Coded, ...]

    @property
    def width(self) -> int:
        return len(self.coded) + EMBEDDING * sum(each.embedded for each in self.coded)

    @property
    def _slots(self) -> int:
        return min(sum(each.size for each in self.coded if each.embedded), MOST_EMBEDDED_LEVELS)

    def initial(self, generator: torch.Generator) -> Weights:
        """The embeddings lie flat, since they are no matrix whose axes SOAP should look for."""
        if not self._slots:
            return {}
        values = torch.randn(self._slots * EMBEDDING, generator=generator, dtype=DTYPE)
        return {"embeddings": 0.01 * values}

    def prefitted(self, rows: Labelled, fit: Mixed) -> tuple[Weights, Tensor]:
        """The weights, and the (coded column, row) pull that training takes off the effects."""
        counts = rows.by_level(torch.ones_like(rows.y))
        pace = counts / (counts + fit.penalties.clamp(max=MOST_PENALTY) + CAUTION)
        allowed = torch.cat([torch.full((size,), embedded) for _, size, embedded in self.coded])
        pace *= allowed & (pace >= LEAST_PACE)
        chosen = pace.argsort(descending=True, stable=True)[: self._slots]
        slots, paces = torch.zeros_like(pace), torch.zeros_like(pace)
        slots[chosen], paces[chosen] = torch.arange(len(chosen)).to(pace), pace[chosen]
        weights = {
            "level_effects": fit.effects,
            "level_remainders": torch.zeros_like(pace),
            "level_counts": counts,
            "level_slots": slots,
            "level_paces": paces,
        }
        # Layers that know the level could read a row's label from how its effect was moved.
        return weights, fit.own_pull * (paces[rows.codes] == 0)

    def __call__(self, weights: Weights, codes: Tensor, training: bool) -> Tensor:
        """(member, row, coded column) -> (member, row, width)."""
        others = (look_up(weights["level_counts"], codes) - float(training)).clamp(min=0)
        counts = 0.3 * others.log1p()
        if not self._slots:
            return counts
        own = [codes[:, :, n : n + 1] for n, each in enumerate(self.coded) if each.embedded]
        codes = torch.cat(own, 2)
        slots = look_up(weights["level_slots"], codes).long().flatten(1)[:, :, None]
        table = weights["embeddings"].view(-1, self._slots, EMBEDDING)
        vectors = table.gather(1, slots.expand(-1, -1, EMBEDDING))
        vectors = vectors * look_up(weights["level_paces"], codes).flatten(1)[:, :, None]
        return torch.cat([counts, vectors.view(table.shape[0], -1, len(own) * EMBEDDING)], 2)
