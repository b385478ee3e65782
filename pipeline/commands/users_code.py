"""The source of the user's own network or loss. Results depend on it as they do on the data."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from pipeline.settings import Settings

NAMING_CODE = ("model", "loss")  # the settings that may be module:function
LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
LIBRARIES.append(Path(__file__).parent.parent)

# Python runs a module as it was when imported, whatever its file says by now. A reload gives it a
# new spec.
_as_imported: dict[str, tuple[ModuleSpec, str]] = {}


def sources(settings: Settings) -> dict[str, str]:
    """By file name: the modules that the settings name, and the user's others that they import."""
    named = (getattr(settings, name) for name in NAMING_CODE)
    waiting = [each.partition(":")[0] for each in named if ":" in each]
    packages = {name.partition(".")[0] for name in waiting}
    found: dict[str, str] = {}
    while waiting:
        module = sys.modules.get(name := waiting.pop())
        if module is None or not (name.partition(".")[0] in packages or _is_users(module)):
            continue
        file = name.replace(".", "/") + ("/__init__.py" if hasattr(module, "__path__") else ".py")
        if file not in found:
            found[file] = _source(module)
            waiting += _imports(found[file], module.__package__)
    return dict(sorted(found.items()))


def digests(settings: Settings) -> dict[str, str]:
    return {file: _digest(source) for file, source in sources(settings).items()}


def code_digest(settings: Settings) -> str | None:
    """None for the built-in models and losses."""
    found = digests(settings)
    return _digest(repr(found)) if found else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _is_users(module: ModuleType) -> bool:
    file = Path(getattr(module, "__file__", None) or "")
    is_installed = "site-packages" in file.parts or any(map(file.is_relative_to, LIBRARIES))
    return file.suffix == ".py" and not is_installed


def _source(module: ModuleType) -> str:
    name, spec = module.__name__, module.__spec__
    if spec is None:
        return _read(module)
    if name not in _as_imported or _as_imported[name][0] is not spec:
        _as_imported[name] = spec, _read(module)
    return _as_imported[name][1]


def _read(module: ModuleType) -> str:
    """A notebook has no file, but Python keeps the source of each of its functions and methods."""
    with suppress(OSError, TypeError):
        return inspect.getsource(module)
    functions = []
    for value in vars(module).values():
        for each in vars(value).values() if inspect.isclass(value) else [value]:
            if inspect.isfunction(each) and each.__module__ == module.__name__:
                with suppress(OSError):
                    functions.append(inspect.getsource(each))
    return "\n".join(functions)


def _imports(source: str, package: str | None) -> Iterator[str]:
    """Every name that may be a module."""
    with suppress(SyntaxError, ImportError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
