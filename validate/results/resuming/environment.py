"""Records the environment variables of a run without their values, which may be secrets."""

import fnmatch
import hashlib
import os
from collections.abc import Mapping
from typing import TypedDict

IGNORE = "ESSEEN_IGNORE_VARIABLES"
# These tell one shell, terminal or test from the next.
_ALWAYS_IGNORED = (
    *("_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "DISPLAY", "WINDOWID", "STY", "TMUX", "TMUX_PANE", "TERM", "TERM_*"),
    *("COLUMNS", "LINES", "SSH_*", "XDG_SESSION_*", "DBUS_*", "VSCODE_*"),
    *("PYTEST_CURRENT_TEST", "PYTEST_VERSION", "PYTEST_XDIST_*", "ESSEEN_WORKERS", IGNORE),
)


class Environment(TypedDict):
    salt: str
    digests: dict[str, str]


def record_of(variables: Mapping[str, str], salt: str = "") -> Environment:
    """A digest has 32 bits, which show a change but are too few to single out a value."""
    salt = salt or os.urandom(16).hex()
    digests = {
        name: hashlib.sha256(os.fsencode(f"{salt}{name}={value}")).hexdigest()[:8] for name, value in variables.items()
    }
    return {"salt": salt, "digests": digests}


def changed_variables(saved: Environment, variables: Mapping[str, str]) -> list[str]:
    """The names of those that were set, unset or given another value, and are not to be ignored."""
    before = saved["digests"]
    now = record_of(variables, saved["salt"])["digests"]
    ignored = [*_ALWAYS_IGNORED, *variables.get(IGNORE, "").replace(",", " ").split()]
    return [
        name
        for name in sorted(before.keys() | now.keys())
        if before.get(name) != now.get(name) and not any(fnmatch.fnmatchcase(name, each) for each in ignored)
    ]
