"""Fills the templates from a run's evidence."""

import base64
import functools
import hashlib
import importlib.resources
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from esseen.reports import formats, words
from esseen.reports.figures import draw
from esseen.reports.forest import forest
from esseen.reports.gauge import gauge
from esseen.reports.outline import Outline
from esseen.reports.reading import Evidence, FigureData, plot_key, summary_of
from esseen.reports.typesetting import paragraphs, typeset


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("esseen.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=formats.number, sentence=formats.sentence, gauge=gauge, forest=forest)
    environment.filters.update(interval=formats.interval, allowed=formats.allowed, duration=formats.duration)
    environment.filters.update(typeset=typeset, paragraphs=paragraphs, lifted=formats.lifted)
    environment.filters.update(printed_lines=formats.printed_lines)
    environment.tests.update(numeric=formats.is_numeric)
    # The page's policy lets this one script run, and no other.
    script = (importlib.resources.files("esseen.reports") / "templates/report.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(words=words, script=Markup(script), script_digest=digest)
    return environment


def render_report(evidence: Evidence, digests: Mapping[str, str]) -> str:
    """One page that needs no network, and reads without its script."""
    summary, figures, plots = summary_of(evidence), evidence.figures, evidence.plots
    for index, claim in enumerate(summary["claims"]):
        claim["figure"] = draw(figures.get(index))
    sections = [
        {**section, "plots": [(title, draw(plots[plot_key(index, n)])) for n, title in enumerate(section["plots"])]}
        for index, section in enumerate(summary["sections"])
    ]
    if summary["tables"]:
        sections.append({"title": "Measures", "lead": "", "settings": {}, "tables": summary["tables"], "plots": []})
    page = templates().get_template("report.html")
    return page.render(
        run=summary, front=summary["front"], outline=Outline(summary), sections=sections, digests=digests
    )


def render_claim(claim: Mapping[str, Any], figure: FigureData | None) -> str:
    """One claim, as a notebook shows it."""
    return templates().get_template("notebook.html").render(claim={**claim, "figure": draw(figure)})


def render_table(header: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    """A table of texts, as a notebook shows it."""
    return templates().get_template("table.html").render(header=header, rows=rows, notes=notes)
