"""The baseline file: versioned JSON, with a line for each study so that a diff shows which changed."""

import functools
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from esseen.errors import UsageError
from esseen.writing import write_whole

FORMAT = 1
_MARK = '{"generator": "esseen baseline"'


def _digest(studies: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(studies, sort_keys=True).encode()).hexdigest()


@functools.cache
def read_baseline(path: Path) -> dict[str, Any]:
    """The pins, by the name of their study."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read the baseline {path}: {error.strerror}. Make one with --pin.") from None
    except ValueError:
        raise UsageError(
            f"The baseline {path} is cut short, damaged or no baseline. Restore it, or pin again."
        ) from None
    if not isinstance(content, dict) or content.get("generator") != "esseen baseline":
        raise UsageError(f"{path} is no baseline of esseen's. Make one with --pin.")
    if content.get("format") != FORMAT:
        raise UsageError(
            f"{path} has format {content.get('format')}, and this esseen reads up to {FORMAT}. Upgrade it."
        )
    if _digest(content.get("studies", {})) != content.get("sha256"):
        raise UsageError(
            f"The baseline {path} was changed after it was pinned, perhaps by a merge. Restore it, or pin again."
        )
    return dict(content["studies"])


def require_replaceable(path: Path) -> None:
    if not os.access(next(parent for parent in path.absolute().parents if parent.exists()), os.W_OK) or path.is_dir():
        raise UsageError(f"Cannot write the baseline {path}. Give a file in a writable folder.")
    if path.exists():
        with path.open("rb") as file:
            if b'"esseen baseline"' not in file.read(200):
                raise UsageError(f"{path} is no baseline of esseen's, so it stays. Move it, or choose another file.")


def earlier_pins(path: Path) -> dict[str, Any]:
    """A damaged file has none that could be trusted, and pinning again is how to mend it."""
    try:
        return read_baseline.__wrapped__(path)
    except UsageError:
        return {}


def update_baseline(path: Path, pins: Mapping[str, Any]) -> None:
    """Studies that did not run keep their pins."""
    require_replaceable(path)
    studies = earlier_pins(path) | dict(pins)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(studies[name])}" for name in sorted(studies))
    text = f'{_MARK}, "format": {FORMAT}, "sha256": "{_digest(studies)}", "studies": {{\n{lines}\n}}}}\n'
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise UsageError(f"Cannot write the baseline {path}: {error.strerror}.") from None
