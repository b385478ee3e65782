"""Finds a user's own network, given as package.module:factory."""

import importlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from pipeline.engine.custom_network import Custom
from pipeline.errors import PipelineError, suggest

EXAMPLE_ROWS = 3


def import_factory(spec: str, folder: Path = Path()) -> Callable[[int], torch.nn.Module]:
    """Looks among the installed packages, then in `folder` and the working folder."""
    module_name, _, name = spec.partition(":")
    search_path = sys.path[:]
    sys.path += [str(folder.absolute()), str(Path.cwd())]
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise PipelineError(
            f'--model cannot import "{module_name}" ({type(error).__name__}: {error}). '
            "Give a module that is installed or in the working folder, as package.module:factory."
        ) from error
    finally:
        sys.path[:] = search_path
    functions = [key for key, value in vars(module).items() if callable(value)]
    if name not in functions:
        raise PipelineError(f'{module_name} has no function "{name}". {suggest(name, functions)}')
    return getattr(module, name)


def own_network(spec: str, inputs: int) -> Custom:
    return _checked(spec, import_factory(spec), inputs)


@cache
def _checked(spec: str, factory: Callable[[int], torch.nn.Module], inputs: int) -> Custom:
    network = Custom(inputs, factory)
    rule = f"It must return a torch.nn.Module from (rows, {inputs}) to (rows, 1), with weights."
    try:
        module = network.build(seed=0).eval()
        output = module(torch.zeros(EXAMPLE_ROWS, inputs))
        shape, learns = tuple(output.shape), output.requires_grad
    except Exception as error:
        raise PipelineError(f"{spec} failed ({type(error).__name__}: {error}). {rule}") from error
    if shape not in ((EXAMPLE_ROWS,), (EXAMPLE_ROWS, 1)):
        raise PipelineError(f"{spec} gives the shape {shape} for {EXAMPLE_ROWS} rows. {rule}")
    if not learns:
        raise PipelineError(f"{spec} has nothing to train. {rule}")
    return network
