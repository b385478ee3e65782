"""A network of your own, for own_network.toml or `--model own_network:build`."""

from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def build(inputs: int) -> nn.Module:
    """(rows, inputs), encoded and scaled, to (rows, 1)."""
    return nn.Sequential(nn.Linear(inputs, 32), Residual(32), nn.Linear(32, 1))
