"""Finds the function that a setting names as `package.module:function`."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError, suggest


def import_function(option: str, spec: str, folder: Path) -> Callable[..., Any]:
    """Looks among the installed packages, then in `folder` and the working folder."""
    module_name, _, name = spec.partition(":")
    search_path = sys.path[:]
    sys.path += [str(folder.absolute()), str(Path.cwd())]
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise PipelineError(
            f'{option} cannot import "{module_name}" ({type(error).__name__}: {error}). Give a '
            "module that is installed or in the working folder, as package.module:function."
        ) from error
    finally:
        sys.path[:] = search_path
    known = [key for key, value in vars(module).items() if callable(value)]
    if name not in known:
        raise PipelineError(f'{module_name} has no function "{name}". {suggest(name, known)}')
    return getattr(module, name)
