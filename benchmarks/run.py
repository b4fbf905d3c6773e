"""Runs each kernel beside its peers, then at ten times the size. Use `make bench`."""

import importlib
import os

from timing import use_one_core


def main() -> None:
    # JAX sizes its thread pools and fixes its precision as it loads, so nothing may import it before this.
    pinned = use_one_core()
    os.environ.update(JAX_ENABLE_X64="1", JAX_PLATFORMS="cpu")
    importlib.import_module("table").print_header(pinned)
    for family in ["normals", "sgdct", "euler", "ergodic", "fractional", "american", "scaling"]:
        importlib.import_module(family).main()


if __name__ == "__main__":
    main()
