"""The declared ranges, and the two sets of versions that the tests run on, agree."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
DEPENDENCIES = [Requirement(each) for each in PROJECT["dependencies"]]


def pins(file):
    lines = (ROOT / file).read_text(encoding="utf-8").splitlines()
    pairs = [line.split("==") for line in lines if line and not line.startswith("#")]
    return {name: Version(version) for name, version in pairs}


def test_the_lowest_pins_are_the_lower_bounds_and_the_usual_test_tools():
    expected = {}
    for requirement in DEPENDENCIES:
        [bound] = [each.version for each in requirement.specifier if each.operator == ">="]
        expected[requirement.name] = Version(bound)
    for tool in map(Requirement, PROJECT["optional-dependencies"]["tests"]):
        expected[tool.name] = pins("constraints.txt")[tool.name]
    assert pins("constraints-lowest.txt") == expected


def test_every_dependency_is_pinned_within_its_range():
    tested = pins("constraints.txt")
    assert [str(each) for each in DEPENDENCIES if tested[each.name] not in each.specifier] == []
