"""Tries the manual's light install: checks, the plugin and the report work, and the rest names what it lacks."""

import importlib.util
import subprocess
import sys
from pathlib import Path

TESTS = """
import numpy as np
from scipy import stats

from esseen import Experiment, Study, checks


def test_checks():
    normal = Study.batched(lambda rng, count: rng.normal(size=(count, 2)), truth=0)
    assert checks.bias(normal)
    assert checks.covariance(normal, np.eye(2))
    assert checks.distribution(normal, stats.norm(), tolerance=0.02)
    assert checks.stationary(normal, lambda x: -(x**2).sum(axis=1) / 2)
    assert checks.variance(normal, 2, expect="fail")


def test_an_experiment():
    methods = {"mean": lambda rng, x: x.mean(), "first": lambda rng, x: x[0]}
    experiment = Experiment(lambda rng: rng.normal(size=9), methods, truth=0, store="store")
    assert "rmse" in experiment.performance(100).to_markdown()
    assert checks.better(experiment.study("mean"), experiment.study("first"), "pitman")
"""


def output_of(*arguments: str, status: int = 0) -> str:
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


for package in ("numba", "llvmlite", "sympy", "statsmodels", "pyarrow", "matplotlib", "xarray"):
    assert not importlib.util.find_spec(package), f"{package} is installed"
Path("test_light.py").write_text(TESTS)
for command in (["esseen", "run"], ["pytest"]):
    output_of(*command, "test_light.py")
    assert "Certified that" in Path("esseen-report/report.html").read_text()
    output_of("esseen", "verify", "esseen-report")
    output_of("esseen", "report")
    Path("esseen-report/report.html").unlink()
put = ["--payoff=put", "--spot=36", "--strike=40", "--volatility=0.2", "--maturity=1", "--dates=5"]
assert "pip install" in output_of("esseen", "price", *put, status=2)
assert "pip install" in output_of("esseen", "run", "sgdct", status=2)
