"""Imports point one way, and each library has one home."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "pipeline"
# Each may import those that follow it.
LAYERS = """
    __main__ cli __init__ api regressor commands present tracking workflow fit evaluation search
    task experiment_file request models fitting engine tables serving
    settings efforts keywords text signals retry redaction library_logs environment errors
    __version__
""".split()  # noqa: SIM905
STAND_ALONE = {"engine", "serving"}  # they run where the rest is not installed
HOMES = {
    "mlflow": "tracking",
    "optuna": "search",
    "ray": "search",
    "click": "cli present",
    "matplotlib": "present",
    "sklearn": "regressor",
}
ONLY_LIBRARIES = {"engine": {"torch", "numpy"}}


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
    below = [layer] if layer in STAND_ALONE else LAYERS[LAYERS.index(layer) :]
    for top, *rest in imports(path):
        if top == "pipeline":
            assert not rest or rest[0] in below
        elif top not in sys.stdlib_module_names:
            assert layer in HOMES.get(top, layer).split()
            assert top in ONLY_LIBRARIES.get(layer, {top})
    names = {n.id for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Name)}
    assert "print" not in names


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    needs = {
        name: {".".join(parts[:end]) for parts in imports(path) for end in (-1, None)}
        & files.keys()
        for name, path in files.items()
    }
    graphlib.TopologicalSorter(needs).prepare()  # raises CycleError, with the circle


def test_no_two_files_or_classes_have_one_name():
    paths = [path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"]
    trees = [ast.parse(path.read_bytes()) for path in paths]
    classes = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [
        name for name, count in Counter([*(p.name for p in paths), *classes]).items() if count > 1
    ] == []


@pytest.mark.parametrize(
    "code", ["import pipeline", "from pipeline.cli.main import invoke; invoke(['run', '--help'])"]
)
def test_help_and_the_package_import_no_heavy_library(code):
    heavy = "{'torch', 'mlflow', 'optuna', 'pandas', 'numpy'}"
    script = f"{code}\nimport sys\nprint(sorted({heavy} & set(sys.modules)))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[-1] == "[]"


def test_the_process_that_trains_leaves_onnx_to_the_one_that_exports():
    script = "import sys, pipeline.commands.run; print('onnx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
