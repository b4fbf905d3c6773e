"""certificate.json: the digests by which `esseen verify` tells whether a run's files have changed."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from esseen.errors import UsageError
from esseen.results.outputs.folder import CERTIFICATE, CERTIFIED, EVIDENCE, REPORT, SUMMARY

_COVERED_BY_FORMAT = {1: (EVIDENCE, SUMMARY, REPORT), 2: CERTIFIED}
_FORMAT = max(_COVERED_BY_FORMAT)


def digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def certificate_of(files: Mapping[str, bytes]) -> bytes:
    return json.dumps({"format": _FORMAT, "generator": "esseen", "sha256": digests(files)}, indent=1).encode()


def check_files(folder: Path) -> dict[str, str]:
    """For each file that the certificate covers, what has become of it, or "" if it matches."""
    try:
        certificate = json.loads((folder / CERTIFICATE).read_bytes())
        if certificate["format"] > _FORMAT:
            raise UsageError(f"{folder / CERTIFICATE} has format {certificate['format']}. Upgrade esseen.")
        stated = {name: certificate["sha256"][name] for name in _COVERED_BY_FORMAT[certificate["format"]]}
    except (OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise UsageError(
            f"{folder / CERTIFICATE} is missing or damaged. Give the folder that `esseen run` wrote."
        ) from None
    found = digests({name: (folder / name).read_bytes() for name in stated if (folder / name).is_file()})
    return {
        name: ("has changed" if found[name] != stated[name] else "") if name in found else "is missing"
        for name in stated
    }
