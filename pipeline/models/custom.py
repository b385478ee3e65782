"""`--model package.module:factory`: a user's own network."""

import importlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from pipeline.engine.custom_network import Custom
from pipeline.errors import PipelineError, suggest
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared
from pipeline.settings import Resolved

EXAMPLE_ROWS = 3
Factory = Callable[[int], torch.nn.Module]


class UsersOwn(Kind):
    is_users_code = True

    def check(self) -> None:
        self._import_factory()

    def trials(self, prepared: Prepared) -> int:
        return 8  # they train one at a time

    def network(self, resolved: Resolved, prepared: Prepared) -> Custom:
        return _checked(self.name, self._import_factory(), len(prepared.features))

    def _import_factory(self) -> Factory:
        """Looks among the installed packages, then in `folder` and the working folder."""
        module_name, _, name = self.name.partition(":")
        search_path = sys.path[:]
        sys.path += [str(self.folder.absolute()), str(Path.cwd())]
        try:
            module = importlib.import_module(module_name)
        except Exception as error:
            raise PipelineError(
                f'--model cannot import "{module_name}" ({type(error).__name__}: {error}). Give '
                "a module that is installed or in the working folder, as package.module:factory."
            ) from error
        finally:
            sys.path[:] = search_path
        known = [key for key, value in vars(module).items() if callable(value)]
        if name not in known:
            raise PipelineError(f'{module_name} has no function "{name}". {suggest(name, known)}')
        return getattr(module, name)


@cache
def _checked(spec: str, factory: Factory, inputs: int) -> Custom:
    network = Custom(inputs, factory)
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
