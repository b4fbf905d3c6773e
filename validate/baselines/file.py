"""The baseline file: versioned JSON, laid out so that a diff reads well and two branches merge.

Each figure has a short line, and a size's guards and stored replicates have one long line each. Each study has its own
digest. Git cannot merge two insertions at one place, so the list of studies also holds the numbers of 128 slots, which
never change, and a study stands in the slot that its name hashes to.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from esseen.baselines.format1 import migrate
from esseen.baselines.pins import Pin
from esseen.errors import UsageError
from esseen.paths import write_whole

FORMAT = 3
_GENERATOR = "esseen baseline"
_SLOTS = 128
_MEND = (
    "Restore it from version control. After a conflict, take one side's file, and repeat every --accept of the other "
    "side, or its pins are lost. That also adds its new studies; if it accepted none, use --pin."
)


def read_baseline(path: Path) -> dict[str, Pin]:
    """The pins, by the name of their study."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read the baseline {path}: {error.strerror}. Make one with --pin.") from None
    except ValueError:
        raise UsageError(f"The baseline {path} is cut short, damaged or no baseline, so it stays. {_MEND}") from None
    if not isinstance(content, dict) or content.get("generator") != _GENERATOR:
        raise UsageError(f"{path} is no baseline of esseen's, so it stays. Move it, or choose another file.")
    if content.get("format") not in (1, 2, FORMAT):
        raise UsageError(
            f"{path} has format {content.get('format')}, and this esseen reads up to {FORMAT}. Upgrade it."
        )
    try:
        return _read_format_1(content) if content["format"] == 1 else _read_studies(content["studies"])
    except _Changed as changed:
        raise UsageError(f"In the baseline {path}, {changed}, perhaps by a merge. {_MEND}") from None
    except (KeyError, TypeError):
        raise UsageError(f"The baseline {path} is damaged, so it stays. {_MEND}") from None


class _Changed(Exception):
    pass


def _read_format_1(content: Mapping[str, Any]) -> dict[str, Pin]:
    if _digest(content["studies"]) != content["sha256"]:
        raise _Changed("something was changed after it was pinned")
    return {name: migrate(name, old) for name, old in content["studies"].items()}


def _read_studies(entries: list[Any]) -> dict[str, Pin]:
    """Format 2 differs only in that it lacks `excused`, `names`, `steps` and `open_ends`, which take their defaults."""
    pins: dict[str, Pin] = {}
    for entry in (entry for entry in entries if not isinstance(entry, int)):
        name = entry["name"]
        digest = entry.pop("sha256")
        if digest != _digest(entry):
            raise _Changed(f"{name!r} was changed after it was pinned")
        if name in pins:
            raise _Changed(f"{name!r} is pinned twice")
        pins[entry.pop("name")] = Pin.from_json({key: entry[key] for key in Pin.__annotations__ if key in entry})
    return pins


def _digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def require_writable(path: Path) -> None:
    if not os.access(next(parent for parent in path.absolute().parents if parent.exists()), os.W_OK) or path.is_dir():
        raise UsageError(f"Cannot write the baseline {path}. Give a file in a writable folder.")


def write_baseline(path: Path, pins: Mapping[str, Pin]) -> None:
    slots: list[list[str]] = [[str(slot)] for slot in range(_SLOTS + 1)]
    for name in sorted(pins):
        entry = {"name": name, **asdict(pins[name])}
        slots[zlib.crc32(json.dumps(name).encode()) % _SLOTS].append(_laid_out(entry | {"sha256": _digest(entry)}))
    studies = ",\n".join(text for slot in slots for text in slot)
    text = f'{{"generator": "{_GENERATOR}", "format": {FORMAT}, "studies": [\n{studies}\n]}}\n'
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise UsageError(f"Cannot write the baseline {path}: {error.strerror}.") from None


def _laid_out(record: Mapping[str, Any], indent: str = "") -> str:
    """A line for each key. Only the sizes and their figures are opened further."""
    inner = indent + "  "
    lines = []
    for key, value in record.items():
        if key == "sizes":
            text = f"[{', '.join(_laid_out(size, inner) for size in value)}]"
        else:
            text = _laid_out(value, inner) if key == "figures" else json.dumps(value, allow_nan=False)
        lines.append(f"{inner}{json.dumps(key)}: {text}")
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
