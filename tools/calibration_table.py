"""Prints the table of docs/calibration.md from the summary.json of `esseen run calibration --profile thorough`."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

DATA = ("normal", "skewed", "discrete")

worst: dict[str, dict[tuple[str, str], float]] = defaultdict(lambda: defaultdict(float))
for claim in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["claims"]:
    if case := re.search(r"test_edge\[(\w+)-(\w+)-", claim["test"]):
        rates, key = worst[case[1].replace("_", " ")], (case[2], claim["label"])
        rates[key] = max(rates[key], claim["measures"][0]["estimate"])

print(f"| Check | {' | '.join(DATA)} |\n| --- |{' --- |' * len(DATA)}")
for check, rates in sorted(worst.items()):
    cells = (f"{100 * rates[data, 'wrong-pass']:.1f} / {100 * rates[data, 'wrong-fail']:.1f}" for data in DATA)
    print(f"| {check} | {' | '.join(cells)} |")
