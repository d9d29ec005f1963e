"""A search for a class's name finds one definition."""

import ast
from collections import defaultdict
from pathlib import Path

import netready


def test_no_two_classes_share_a_name():
    package = Path(netready.__file__).parent
    places = defaultdict(list)
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(package)}:{node.lineno}")
    assert "Probe" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
