"""A module imports from the layers below its own, and within its layer without cycles."""

import ast
import graphlib

from tests.support import REPOSITORY

LAYERS = [
    "version errors limits geometry microphones doa events settings source_hash parts threads",
    "display",
    "formats metrics decoding synth downloads",
    "ops",
    "features augment models losses",
    "datasets",
    "data",
    "training",
    "configs tasks",
    "plots",
    "runs",
    "commands",
]  # and above them the command line
WITHOUT_JAX = 3


def modules():
    for path in (REPOSITORY / "seldjax").rglob("*.py"):
        parts = path.relative_to(REPOSITORY).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), ast.parse(path.read_text())


def imports(tree, known):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in known else node.module for name in names)


def layer(module):
    top = [*module.split("."), ""][1]
    return next((i for i, names in enumerate(LAYERS) if top in names.split()), len(LAYERS))


def test_imports_follow_the_layers():
    trees = dict(modules())
    graph = {name: set(imports(tree, trees)) for name, tree in trees.items()}
    upward = [(a, b) for a in graph for b in graph[a] if b in trees and layer(b) > layer(a)]
    assert upward == []
    with_jax = [
        a for a in graph if layer(a) < WITHOUT_JAX and any(b[:3] == "jax" for b in graph[a])
    ]
    assert with_jax == []
    graphlib.TopologicalSorter(graph).prepare()
