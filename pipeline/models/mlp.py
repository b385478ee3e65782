"""`--model mlp`: ReLU layers."""

from pipeline.engine.networks import Perceptron
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared
from pipeline.settings import Resolved


class Mlp(Kind):
    takes = ("hidden", "width", "bias")
    hidden = (64, 64)

    def network(self, resolved: Resolved, prepared: Prepared) -> Perceptron:
        return Perceptron(len(prepared.features), resolved.hidden or (), resolved.given.bias)


KIND = Mlp
