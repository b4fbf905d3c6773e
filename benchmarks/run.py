"""Runs every benchmark. Use `make bench`."""

import sgdct
from timing import print_header

print_header()
sgdct.main()
