"""Plain pytest on a user's files, in a separate process."""

import os

import pytest


def ids(project):
    return [claim["id"] for claim in project.summary()["claims"]]


def test_an_unrelated_run_imports_nothing_heavy_and_writes_nothing(project):
    source = """
        import sys
        def test_light():
            assert "esseen.plugin" in sys.modules
            assert not {"pandas", "numpy", "scipy", "numba", "xarray", "rich", "matplotlib"} & set(sys.modules)
        def test_broken():
            assert False
    """
    project.write("test_other.py", source, header="")
    result = project.pytest()
    assert "1 failed, 1 passed" in result.stdout
    assert "= esseen =" not in result.stdout
    assert set(os.listdir(project.path)) <= {"test_other.py", "__pycache__"}


def test_a_false_finding_fails_its_test_whatever_the_test_does(project):
    source = """
        def biased():
            return checks.bias(Study.batched(normal, truth=1))
        def test_forgot_assert():
            biased()
        def test_skips_afterwards():
            biased()
            pytest.skip("never mind")
        @pytest.mark.xfail
        def test_marked():
            assert biased()
        def test_unrecorded():
            with unrecorded():
                assert not biased()
    """
    project.write("test_a.py", source)
    result = project.pytest()
    assert "3 failed, 1 passed" in result.stdout
    assert "Refuted that the bias is within" in result.stdout
    assert project.summary()["counts"] == {"failed": 3}
    assert project.summary()["problems"] == []


NAMED = """
    import functools
    TOP = Study.batched(normal, truth=0)
    @pytest.fixture(scope="module", params=["a", "b"])
    def kind(request):
        return request.param
    @pytest.fixture(scope="module")
    def shared(kind):
        study = Study.batched(normal, truth=0)
        assert checks.mean(study, at_least=-1)
        return study
    @pytest.fixture
    def fresh():
        return Study(functools.partial(lambda rng, scale: scale * rng.normal(), scale=2))
    def test_one(shared):
        assert checks.mean(shared, at_most=1)
    def test_two(shared):
        assert checks.mean(shared, at_most=2)
    class TestGroup:
        @pytest.mark.parametrize("limit", [3])
        def test_three(self, limit, fresh):
            for study in (fresh, TOP, Study.batched(normal), Study.batched(normal, name="mine")):
                assert checks.mean(study, at_most=limit, label="x")
            assert checks.close(1, 1, 0)
"""


def test_claims_do_not_depend_on_workers_selection_or_the_starting_folder(project):
    project.write("deep/test_a.py", NAMED)
    assert project.pytest("--esseen-seed=5").returncode == 0
    assert ids(project) == [
        "mine/mean/x",
        "test_a:1/mean/x",
        "test_a:TestGroup:test_three[3]/close/1",
        "test_a:TestGroup:test_three[3]:1/mean/x",
        "test_a:TestGroup:test_three[3]:fresh:1/mean/x",
        *(
            f"test_a:shared[{p}]:1/mean/{label}"
            for p in "ab"
            for label in ("1", f"test_a:test_one[{p}]:1", f"test_a:test_two[{p}]:1")
        ),
    ]
    whole = project.summary()["claims"]
    assert project.pytest("--esseen-seed=5", "-n2", "--rootdir=deep", "--import-mode=importlib").returncode == 0
    assert project.summary()["claims"] == whole
    assert project.pytest("--esseen-seed=5", "-k", "two").returncode == 0
    part = project.summary()["claims"]
    assert len(part) == 4
    assert all(claim in whole for claim in part)


def test_all_workers_get_the_same_random_seed(project):
    project.write("test_a.py", NAMED)
    assert project.pytest("-n2", "--esseen-seed=random", "--esseen-out=there").returncode == 0
    summary = project.summary("there")
    assert {claim["settings"].get("seed") for claim in summary["claims"]} == {str(summary["seed"]), None}


def test_a_duplicate_name_is_an_error_even_across_workers(project):
    source = """
        @pytest.mark.parametrize("limit", [1, 2])
        def test_same(limit):
            assert checks.mean(Study.batched(normal, name="same"), at_most=limit, label=limit)
    """
    project.write("test_a.py", source)
    for arguments in ([], ["-n2"]):
        result = project.pytest(*arguments)
        assert result.returncode == 1
        assert "Two studies are named 'same'" in result.stdout


def test_thorough_tests_run_only_in_that_profile(project):
    source = """
        import esseen
        def test_quick():
            assert checks.close(1, 1, 0, label=esseen.profile())
        @pytest.mark.esseen_thorough
        def test_slow():
            assert checks.close(1, 1, 0)
    """
    project.write("test_a.py", source)
    project.pytest()
    assert ids(project) == ["test_a:test_quick/close/quick"]
    project.pytest("--esseen-profile=thorough")
    assert ids(project) == ["test_a:test_quick/close/thorough", "test_a:test_slow/close/1"]


HOOKS = """
    import unittest
    def claim():
        assert checks.mean(Study.batched(normal), at_most=1)
    def setup_module():
        claim()
    def setup_function():
        claim()
    def test_function():
        pass
    class TestPlain:
        @classmethod
        def setup_class(cls):
            claim()
        def setup_method(self):
            claim()
        def test_method(self):
            pass
    class Case(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            claim()
        def setUp(self):
            claim()
        def test_case(self):
            pass
"""


def test_studies_made_in_setup_hooks_have_one_name_in_every_import_mode(project):
    project.write("deep/test_a.py", HOOKS)
    assert project.pytest().returncode == 0
    usual = project.summary()["claims"]
    assert len(usual) == 6
    assert "test_a:_xunit_setup_module_fixture_test_a:1/mean/1" in ids(project)
    assert project.pytest("--import-mode=importlib").returncode == 0
    assert project.summary()["claims"] == usual


def test_only_names_that_clash_take_their_folder_whatever_is_selected(project):
    source = """
        TOP = Study.batched(normal)
        def test_fit(everywhere):
            for study in (TOP, everywhere, Study.batched(normal)):
                assert checks.mean(study, at_most=1, label="x")
        def test_{own}():
            assert checks.close(1, 1, 0, label="x")
    """
    fixture = "@pytest.fixture(scope='session')\ndef everywhere():\n    return Study.batched(normal)"
    for folder in ("ols", "ridge"):
        project.write(f"{folder}/test_model.py", source.format(own=folder))
        project.write(f"{folder}/conftest.py", fixture)
    project.write("build/ols/test_model.py", source.format(own="ols"))
    assert project.pytest("--import-mode=importlib", "-n2").returncode == 0
    together = project.summary()["claims"]
    assert project.pytest("ols").returncode == 0
    assert ids(project) == [
        "ols/conftest:everywhere:1/mean/x",
        "ols/test_model:1/mean/x",
        "ols/test_model:test_fit:1/mean/x",
        "ols/test_model:test_ols/close/x",
    ]
    assert len(together) == 8
    assert all(claim in together for claim in project.summary()["claims"])


def test_a_configured_baseline_keeps_an_unrelated_run_light(project):
    project.write("stats/test_a.py", "def test_a():\n    Study.batched(normal)")
    assert project.pytest("--esseen-pin=b.json").returncode == 0
    project.write("pyproject.toml", "[tool.esseen]\nbaseline = 'b.json'", header="")
    project.write("unit/test_b.py", "import sys\ndef test_b():\n    assert 'numpy' not in sys.modules", header="")
    result = project.pytest("unit")
    assert (result.returncode, "= esseen =" in result.stdout) == (0, False)


def test_a_study_at_the_top_of_conftest_is_as_any_other(project):
    source = """
        TOP = Study.batched(normal)
        FIRST = TOP.draw(1).estimate[0]
        @pytest.fixture
        def top():
            return TOP, FIRST
    """
    project.write("conftest.py", source)
    source = """
        def test_a(top):
            study, first = top
            assert first == study.draw(1).estimate[0]
            assert checks.mean(study, at_most=1, label="x")
    """
    project.write("test_a.py", source)
    result = project.pytest("-n1", "--esseen-seed=random", "--esseen-pin=b.json", "--esseen-replicates=2000")
    assert result.returncode == 0, result.stdout
    pinned = project.summary()
    [claim] = pinned["claims"]
    assert (claim["id"], claim["settings"]["seed"]) == ("conftest:1/mean/x", str(pinned["seed"]))
    assert pinned["baseline"]["added"] == ["conftest:1"]

    project.write("pyproject.toml", "[tool.esseen]\nseed = 5\nbaseline = 'b.json'", header="")
    assert project.pytest("--esseen-replicates=2000").returncode == 0
    compared = {(claim["study"], claim["check"], claim["settings"]["seed"]) for claim in project.summary()["claims"]}
    assert compared == {("conftest:1", "baseline", "5"), ("conftest:1", "mean", "5")}


@pytest.mark.parametrize("command", [("esseen", "run", "test_a.py", "--workers=1"), ("pytest",)])
def test_reuse_comes_from_the_projects_settings(project, command):
    project.write("pyproject.toml", "[tool.esseen]\nreuse = true", header="")
    project.write("test_a.py", "def test_a():\n    assert checks.close(Study.batched(normal).run.reuse, 1, 0)")
    assert (project.run(*command).returncode, project.summary()["command"]["reuse"]) == (0, True)


def test_a_plugin_may_deselect_with_placeholders(project):
    """pytest-testmon does so."""
    source = """
        def pytest_collection_modifyitems(config, items):
            del items[0]
            config.hook.pytest_deselected(items=[object()])
    """
    project.write("conftest.py", source)
    project.write("test_a.py", "def test_out():\n    pass\ndef test_in():\n    assert checks.close(1, 1, 0)")
    assert project.pytest().returncode == 0
    assert project.summary()["tests"]["deselected"] == ["test_a.py::test_out"]


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="pytest has subtests from version 9")
@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_subtest_that_fails_is_counted_once(project, workers):
    source = """
        import unittest
        def test_refuted(subtests):
            for value in (2, 1):
                with subtests.test():
                    assert checks.close(value, 1, 0)
        def test_broken(subtests):
            with subtests.test():
                raise KeyError
        class Case(unittest.TestCase):
            def test_case(self):
                with self.subTest():
                    assert checks.close(2, 1, 0)
    """
    project.write("test_a.py", source)
    assert project.pytest(workers).returncode == 1
    assert project.summary()["counts"] == {"failed": 2, "certified": 1}
    assert [problem["test"] for problem in project.summary()["problems"]] == ["test_a.py::test_broken"]
