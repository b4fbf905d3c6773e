"""Runs every benchmark. Use `make bench`."""

import american
import ergodic
import fractional
import sgdct
from timing import print_header

print_header()
sgdct.main()
ergodic.main()
fractional.main()
american.main()
