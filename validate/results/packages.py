"""The versions of the packages that a test file or a script imports. The plugin loads this, so it stays light."""

import ast
import functools
import importlib.metadata
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType

from esseen.paths import is_installed

_NOT_UNDER_TEST = {"esseen", "pytest", "_pytest", *sys.stdlib_module_names}


def imported_by(module: ModuleType) -> dict[str, str]:
    """Those that the module imports itself, or through the user's own modules that have no version."""
    found: dict[str, str] = {}
    waiting = [module]
    seen = {module.__name__}
    while waiting:
        for name in set(_imports(waiting.pop())) - seen:
            seen.add(name)
            top = name.partition(".")[0]
            # Tests put None and mocks into sys.modules too.
            package = sys.modules.get(top)
            imported = sys.modules.get(name)
            if top in _NOT_UNDER_TEST or not (isinstance(package, ModuleType) and isinstance(imported, ModuleType)):
                continue
            versions = _versions(package)
            if versions:
                found |= {each: str(version) for each, version in versions.items()}
            elif not is_installed(_file(imported)):
                waiting.append(imported)
    return found


def _file(module: ModuleType) -> str:
    return str(vars(module).get("__file__") or "")


def _imports(module: ModuleType) -> Iterator[str]:
    """The source shows imports inside functions, and the globals those of a notebook, which has no source."""
    for each in list(vars(module).values()):
        if type(each) in (ModuleType, FunctionType, type):
            yield str(each.__name__ if type(each) is ModuleType else each.__module__)
    yield from _written_imports(_file(module), vars(module).get("__package__") or "")


@functools.cache
def _written_imports(file: str, package: str) -> list[str]:
    try:
        tree = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return []
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names += [each.name for each in node.names]
            case ast.ImportFrom():
                start = package.rsplit(".", node.level - 1)[0] if node.level else ""
                source = ".".join(filter(None, [start, node.module]))
                names += [source, *(f"{source}.{each.name}" for each in node.names)]
            case ast.Call(func=ast.Attribute(attr="importorskip"), args=[ast.Constant(value=str(name)), *_]):
                names.append(name)
    return names


@functools.cache
def _versions(package: ModuleType) -> dict[str, str]:
    """The package's own word comes first, since a checkout may stand in front of an installed release."""
    name = package.__name__
    if isinstance(own := vars(package).get("__version__"), str):
        return {name: own}
    try:
        return {name: importlib.metadata.version(name)}
    except importlib.metadata.PackageNotFoundError:
        distributions = _distributions().get(name, []) if is_installed(_file(package)) else []
        return {each: importlib.metadata.version(each) for each in distributions}


_distributions = functools.cache(importlib.metadata.packages_distributions)
