"""Small services for files and their names."""

import hashlib
import json
import os
import uuid
from pathlib import Path

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that it appears whole or not at all."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_name(identity: object) -> str:
    """A name that any file system takes, for anything that JSON can spell."""
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def relative(path: str | Path, start: str | Path = os.curdir) -> str:
    """The way from `start` to `path`. Between two Windows drives there is none, so the path stays whole."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path)


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python or to an installed package, and so is not the user's own work."""
    return path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path
