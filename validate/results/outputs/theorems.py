"""Reads what the built-in suites say of themselves, and finds each theorem's claims."""

import functools
import importlib.resources
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from esseen.results.records import ClaimRecord, Theorem


@functools.cache
def contents() -> dict[str, Any]:
    return tomllib.loads((importlib.resources.files("esseen.suites") / "contents.toml").read_text(encoding="utf-8"))


def theorems_of(claims: Sequence[ClaimRecord]) -> list[Theorem]:
    """For claims of the built-in suites: all theorems of each subject of which they test any."""
    found: list[Theorem] = []
    for subject in contents()["subject"]:
        theorems = [_theorem(subject["title"], entry, claims) for entry in subject["theorem"]]
        found += theorems if any(theorem["claims"] for theorem in theorems) else []
    return found


def _theorem(subject: str, entry: dict[str, Any], claims: Sequence[ClaimRecord]) -> Theorem:
    # "Theorem 2.1" must not find "Theorem 2.10".
    cited = [re.compile(re.escape(words) + r"(?!\d)") for words in entry.get("cited", [])]
    own = [
        claim
        for claim in claims
        if _test(claim) in entry.get("tests", []) or any(words.search(claim["source"]) for words in cited)
    ]
    against = entry.get("printed_form_refuted_in", [])
    return {
        "subject": subject,
        "name": entry["name"],
        "title": entry["title"],
        "correction": entry.get("correction", ""),
        "consequence": entry.get("consequence", ""),
        "note": entry.get("note", ""),
        "untested": entry.get("untested", ""),
        "claims": [claim["id"] for claim in own],
        "printed_form_refuted": any(
            claim["expected"] == "fail" and claim["standing"] == "control" and _test(claim) in against for claim in own
        ),
    }


def _test(claim: ClaimRecord) -> str:
    """As contents.toml names it: the suite and the function."""
    return f"{claim['suite']}/{claim['test'].partition('[')[0].rpartition(':')[2]}"
