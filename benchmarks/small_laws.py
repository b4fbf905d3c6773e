"""The CPU time of a small `distribution`, most of which is spent on the law and not on the draws.

python benchmarks/small_laws.py [CALLS]

Each call has new parameters, so nothing that was computed for one law serves the next.
"""

import sys
import time

import numpy as np
from scipy import stats

from esseen import Study, checks


def normal(shift):
    return lambda rng, count: rng.normal(shift, 1, count), stats.norm(shift)


def gamma(shift):
    return lambda rng, count: rng.gamma(2 + shift, size=count), stats.gamma(2 + shift)


def beta(shift):
    return lambda rng, count: rng.beta(2 + shift, 3, count), stats.beta(2 + shift, 3)


def poisson(shift):
    return lambda rng, count: rng.poisson(4 + shift, count), stats.poisson(4 + shift)


def shifted_normal(shift):
    return lambda rng, count: rng.normal(shift + 3, 1, count), stats.norm(shift)


CASES = {
    "Normal": (normal, "pass"),
    "Gamma": (gamma, "pass"),
    "Beta": (beta, "pass"),
    "Poisson": (poisson, "pass"),
    "Normal, refuted at once": (shifted_normal, "fail"),
}


def milliseconds(case, verdict, strict, call):
    subject, law = case(call / 100)
    study = Study.batched(subject, seed=call, name="small")
    started = time.process_time()
    finding = checks.distribution(study, law, tolerance=0.05, strict=strict)
    seconds = time.process_time() - started
    if finding.verdict != verdict:
        raise SystemExit(f"The verdict is not {verdict}: {finding}")
    return 1000 * seconds


def main(calls):
    print("| Law | `tolerance=0.05`, ms | With `strict=True`, ms |\n| --- | --- | --- |")
    for name, (case, verdict) in CASES.items():
        medians = [
            np.median([milliseconds(case, verdict, strict, call) for call in range(calls)]) for strict in (False, True)
        ]
        print(f"| {name} | {medians[0]:.1f} | {medians[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21)
