"""Imports point one way, and each library has one home."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "pipeline"
PLAIN = {
    "errors",
    "settings",
    "redaction",
    "patience",
    "environment",
    "signals",
    "request",
    "experiment_file",
    "__version__",
}
MODEL = {"learning", "encoding", "serving"}
MIDDLE = {"data", "search", "tracking", "report"}
MAY_IMPORT = {
    "learning": set(),
    "encoding": set(),
    "serving": MODEL,
    **dict.fromkeys(PLAIN, PLAIN),
    **dict.fromkeys(MIDDLE, PLAIN | MODEL),
    "fitting": PLAIN | MODEL | {"data", "search"},
    "regressor": PLAIN | MODEL | {"data", "search", "fitting"},
    "stages": PLAIN | MODEL | MIDDLE | {"fitting"},
    "api": PLAIN | {"stages"},
    "cli": PLAIN | {"stages", "report", "tracking"},
    "__init__": {"api", "errors", "regressor", "stages"},
    "__main__": {"cli"},
}
HOMES = {
    "mlflow": "tracking",
    "optuna": "search",
    "ray": "search",
    "click": "cli",
    "matplotlib": "report",
    "sklearn": "regressor",
}
ONLY_LIBRARIES = {"learning": {"torch", "numpy"}, "encoding": {"numpy", "pandas"}}


def imports(path):
    package = ("pipeline", *path.relative_to(PACKAGE).parent.parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_a_module_keeps_to_its_layer(path):
    layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    for top, *rest in imports(path):
        if top == "pipeline":
            assert not rest or rest[0] in MAY_IMPORT[layer] | {layer}
        elif top not in sys.stdlib_module_names:
            assert HOMES.get(top, layer) == layer
            assert top in ONLY_LIBRARIES.get(layer, {top})
    names = {n.id for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Name)}
    assert "print" not in names


@pytest.mark.parametrize(
    "code", ["import pipeline", "from pipeline.cli.main import invoke; invoke(['run', '--help'])"]
)
def test_help_and_the_package_import_no_heavy_library(code):
    heavy = "{'torch', 'mlflow', 'optuna', 'pandas', 'numpy'}"
    script = f"{code}\nimport sys\nprint(sorted({heavy} & set(sys.modules)))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[-1] == "[]"
