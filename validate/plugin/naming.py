"""The default names of tests and fixtures, which name their studies and so decide the random streams."""

import functools
import inspect
import itertools
import pkgutil
import sys
from pathlib import Path
from typing import Any

import pytest

from esseen.plugin.project import Project
from esseen.plugin.state import Scope

# pytest runs these hooks as fixtures, whose names end in the name under which the module was imported.
_MODULE_HOOKS = ("_xunit_setup_module_fixture_", "_xunit_setup_function_fixture_")


def within_file(node: Any) -> list[str]:
    """The classes and the test."""
    return [each.name for each in node.listchain() if isinstance(each, pytest.Class | pytest.Item)]


def short_name(node: Any) -> str:
    """The file's stem, then class and test. Node ids would change with the folder that pytest starts in."""
    return ":".join([node.path.stem, *within_file(node)])


def scope_of_test(project: Project, item: pytest.Item) -> Scope:
    return Scope(short_name(item), item.path, functools.partial(project.prefix, item.path))


def scope_of_fixture(project: Project, fixturedef: pytest.FixtureDef[Any], node: Any, suffix: str) -> Scope:
    """`node` is what the fixture lasts for, and `suffix` holds its parameters."""
    name = fixturedef.argname
    if fixturedef.scope in ("session", "package"):
        # Not through sys.modules, where one conftest.py takes the place of another.
        path = Path(getattr(inspect.unwrap(fixturedef.func), "__globals__", {}).get("__file__") or "conftest")
        owner = path.stem
    else:
        path = node.path
        owner = short_name(node)
        for start in _MODULE_HOOKS:
            if name.startswith(start):
                name = start + _module_name(path)
    prefix = functools.partial(project.prefix, path)
    return Scope(f"{owner}:{name}{suffix}", path, prefix, shared=fixturedef.scope != "function")


def make_way(path: Path) -> None:
    """Let a test file be imported after another of its name, which pytest's default import mode would refuse.

    The refusal stands if their folders share other modules' names too, since one would be tested in place of the other.
    """
    earlier = Path(getattr(sys.modules.get(path.stem), "__file__", None) or path)
    if earlier != path and earlier.name == path.name:
        here, there = ({each.name for each in pkgutil.iter_modules([str(file.parent)])} for file in (path, earlier))
        if all(name == "conftest" or name.startswith("test_") or name.endswith("_test") for name in here & there):
            del sys.modules[path.stem]


def _module_name(path: Path) -> str:
    """As pytest's default import mode has it."""
    packages = itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents)
    return ".".join(reversed([path.stem, *(folder.name for folder in packages if folder.name.isidentifier())]))
