"""MkDocs hooks for the pages that are not in docs/: the README, the changelog, the examples and the reference."""

import contextlib
import functools
import importlib
import inspect
import io
import os
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from unittest import mock

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from esseen import checks
from esseen.command.main import main

ROOT = Path(__file__).parent.parent

# Classes that nobody imports, but that public functions take, return or write.
RELATED = {
    "esseen": [
        "esseen.studies.sample.Sample",
        "esseen.experiments.solving.Solution",
        "esseen.fitting.Fit",
        "esseen.results.records.Summary",
    ],
    "esseen.checks": ["esseen.checks.judging.options.Options", "esseen.checks.judging.options.Description"],
}
# Names without an underscore that only esseen's own layers call. To list one would make it a promise.
INTERNAL = {
    "esseen.fitting.Fit": ["show"],
    "esseen.intervals": ["Blind", "batch_reach", "effective_replicates", "widened_quantile", "withhold"],
    "esseen.kernels.Model": ["clip", "clipped", "constant_values", "drift_code", "floor", "lane_code"],
    "esseen.kernels.american.Option": [
        "clock_speed",
        "contract",
        "discount",
        "evenly_spaced",
        "normals",
        "path_count",
        "require_defined",
        "require_moderate_growth",
        "when",
    ],
    "esseen.Measure": ["is_blinded", "leans_to_fail", "overshoot", "sides", "width_ratio"],
    "esseen.Performance": ["grid"],
    "esseen.Range": ["at", "landmarks", "place_of", "simple_near", "simpler"],
    "esseen.RunSettings": ["for_subject", "unheard"],
    "esseen.Study": [
        "all_sizes",
        "cautions",
        "companion",
        "hung",
        "in_use",
        "may_share_noise",
        "on_streams",
        "other_processes",
        "pinnable",
        "portable",
        "read_as",
        "whole_sample",
        "with_exact_truth",
        "streams",
        "source",
        "space",
        "pace",
        "reach",
        "sample",
        "size_at",
        "with_streams_of",
    ],
    "esseen.studies.sample.Sample": ["centred", "columns", "components", "of", "resolve"],
}


def on_config(config: MkDocsConfig) -> None:
    [section] = [entry for entry in config.nav if "Reference" in entry]
    section["Reference"] = list(_reference())


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {
        "index.md": _from_root("README.md"),
        "changelog.md": _from_root("CHANGELOG.md"),
        "examples.md": _examples(),
    }
    for path, text in (pages | _reference()).items():
        files.append(File.generated(config, path, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Link the tables of checks to the reference, which exists only on the site."""

    def linked(call: re.Match[str]) -> str:
        path = _identifier(f"esseen.checks.{call[1]}", getattr(checks, call[1]))
        return f"[{call[0]}](reference/esseen.checks.md#{path})"

    if page.file.src_uri != "checks.md":
        return markdown
    return re.sub(rf"`({'|'.join(checks.__all__)})\((?:study|value)[^`]*`", linked, markdown)


def on_page_content(html: str, page: Page, **_: object) -> str:
    """The source of a check returns its claim, and `@check` turns that into the finding that users get."""
    return re.sub(r"\bClaim(?=</)", "Finding", html) if page.file.src_uri.startswith("reference/") else html


def _from_root(name: str) -> str:
    text = (ROOT / name).read_text(encoding="utf-8")
    return text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def _examples() -> str:
    parts = [
        "# Examples",
        "These files are in the checkout. Run a test file with `esseen run`, and a script with `python`.",
    ]
    for path in sorted((ROOT / "examples").rglob("*.py"), key=lambda path: (len(path.parts), path)):
        parts += [f"## `{path.relative_to(ROOT)}`", f"```python\n{path.read_text(encoding='utf-8')}```"]
    return "\n\n".join(parts)


def _reference() -> dict[str, str]:
    pages = dict(_module_pages(importlib.import_module("esseen")))
    return pages | {"reference/command.md": _command_page()}


def _module_pages(module: ModuleType) -> Iterator[tuple[str, str]]:
    """The page of a module, and then those of the modules that it exports."""
    members = {name: getattr(module, name) for name in _public_names(module)}
    inner = [each for each in members.values() if inspect.ismodule(each)]
    # `import esseen` does not load the kernels, which compile code.
    inner += [importlib.import_module("esseen.kernels")] * (module.__name__ == "esseen")
    entries = {f"{module.__name__}.{name}": each for name, each in members.items() if not inspect.ismodule(each)}
    entries |= {path: pkgutil.resolve_name(path) for path in RELATED.get(module.__name__, [])}
    parts = [f"# {module.__name__}", (module.__doc__ or "").replace("PYTEST_DONT_REWRITE", "")]
    if inner:
        parts.append("Modules: " + ", ".join(f"[`{each.__name__}`]({each.__name__}.md)" for each in inner) + ".")
    parts += [_entry(module, path, each) for path, each in entries.items()]
    yield f"reference/{module.__name__}.md", "\n\n".join(parts)
    for each in inner:
        yield from _module_pages(each)


def _public_names(module: ModuleType) -> list[str]:
    if hasattr(module, "__all__"):
        return list(module.__all__)
    own = [name for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__]
    return [name for name in own if not name.startswith("_") and name not in INTERNAL.get(module.__name__, [])]


def _entry(module: ModuleType, path: str, value: object) -> str:
    members = [name for name in _methods(value) if name not in INTERNAL.get(path, [])] if inspect.isclass(value) else []
    options: dict[str, object] = {"members": members}
    # Users write `checks.coverage`, and search for that. The search reads the heading, which is otherwise `coverage`.
    if module.__name__ != "esseen" and path.startswith(module.__name__) and not inspect.isclass(value):
        options["heading"] = ".".join(path.split(".")[-2:])
    return f"::: {_identifier(path, value)}\n    options: {options}"


def _identifier(path: str, value: object) -> str:
    """A check has the name of its own module, which mkdocstrings would show in its place."""
    return f"{path}.{path.rpartition('.')[2]}" if getattr(value, "__module__", None) == path else path


def _methods(kind: type) -> list[str]:
    """With its properties, and those that it inherits from esseen's own classes."""
    found = (
        name
        for base in kind.__mro__
        if base.__module__.startswith("esseen")
        for name, each in vars(base).items()
        if inspect.isroutine(each) or isinstance(each, property | functools.cached_property)
    )
    return [name for name in dict.fromkeys(found) if name == "__call__" or not name.startswith("_")]


def _command_page() -> str:
    """Each option has a heading with the word "Flag", which assets/search.js puts in place of a query's dashes."""
    parts = ["# The command", "This is what `esseen --help` and each `esseen COMMAND --help` print."]
    for command in re.findall(r"^    (\w+) ", _help(), re.MULTILINE):
        usage, _, options = _help(command).partition("\noptions:\n")
        parts += [f"## esseen {command}", f"```text\n{usage}```"]
        for entry in re.split(r"^(?=  -)", options, flags=re.MULTILINE):
            if (name := re.match(r"  (-[\w-]+)", entry)) and name[1] != "-h":
                parts += [f"### Flag `{name[1]}` of {command}", f"```text\n{textwrap.dedent(entry)}```"]
    return "\n\n".join(parts)


def _help(*command: str) -> str:
    text = io.StringIO()
    with contextlib.redirect_stdout(text), contextlib.suppress(SystemExit), mock.patch.dict(os.environ, COLUMNS="88"):
        main([*command, "--help"])
    return text.getvalue()
