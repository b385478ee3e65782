"""`--model package.module:factory`: a user's own network."""

from collections.abc import Callable
from functools import cache

import torch

from pipeline import keywords
from pipeline.engine.custom_network import Custom
from pipeline.errors import PipelineError
from pipeline.fitting.importing import import_function
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared
from pipeline.settings import Resolved

EXAMPLE_ROWS = 3
Factory = Callable[..., torch.nn.Module]


class UsersOwn(Kind):
    takes = ("model_arg",)
    is_users_code = True

    def check(self) -> None:
        self._import_factory()

    def trials(self, prepared: Prepared) -> int:
        return 8  # they train one at a time

    def network(self, resolved: Resolved, prepared: Prepared) -> Custom:
        return _checked(
            self.name, self._import_factory(), len(prepared.features), resolved.model_arg
        )

    def _import_factory(self) -> Factory:
        return import_function("--model", self.name, self.folder)


@cache
def _checked(spec: str, factory: Factory, inputs: int, given: tuple[str, ...]) -> Custom:
    network = Custom(inputs, factory, keywords.read(given))
    spec += f" with {', '.join(given)}" if given else ""
    rule = f"It must return a torch.nn.Module from (rows, {inputs}) to (rows, 1), with weights."
    try:
        module = network.build(seed=0).eval()
        output = module(torch.zeros(EXAMPLE_ROWS, inputs, dtype=torch.float32))
        shape, learns = tuple(output.shape), output.requires_grad
    except Exception as error:
        raise PipelineError(f"{spec} failed ({type(error).__name__}: {error}). {rule}") from error
    if shape not in ((EXAMPLE_ROWS,), (EXAMPLE_ROWS, 1)):
        raise PipelineError(f"{spec} gives the shape {shape} for {EXAMPLE_ROWS} rows. {rule}")
    if not learns:
        raise PipelineError(f"{spec} has nothing to train. {rule}")
    return network


KIND = UsersOwn
