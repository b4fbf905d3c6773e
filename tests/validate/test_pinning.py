"""--pin, --accept and --baseline as a user runs them: no loss goes unseen, and no pinned study vanishes."""

import shlex
import shutil
import textwrap
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from esseen.baselines.file import read_baseline
from esseen.command.main import main

PIN, COMPARE = "--esseen-pin=b.json", "--esseen-baseline=b.json"
A, B = "test_a:test_a:1", "test_b:test_b:1"


def source(name, scale=1, options="truth=0", first="pass", above=""):
    return f"""
{above}
def test_{name}():
    {first}
    study = Study.batched(lambda rng, count: normal(rng, count) * {scale}, block=4096, {options})
"""


@pytest.fixture(scope="module")
def first_pins():
    return {}


@pytest.fixture
def pinned(project, first_pins):
    """Two files with a study each, and their baseline."""
    project.write("test_a.py", source("a"))
    project.write("test_b.py", source("b", scale=3, above="@pytest.mark.filterwarnings('default')"))
    if not first_pins:
        assert project.pytest(PIN).returncode == 0
        first_pins["file"] = stored(project)
    (project.path / "b.json").write_bytes(first_pins["file"])
    return project


def stored(project):
    return (project.path / "b.json").read_bytes()


def pins(project):
    return read_baseline(project.path / "b.json")


def run(project, *arguments):
    return project.esseen("run", *arguments, "--workers", "1")


def account(project):
    return project.summary()["baseline"]


def markdown(project):
    return (project.path / "esseen-report/summary.md").read_text()


def test_pinning_a_new_test_does_not_overwrite_a_regression_and_accept_does(pinned):
    before, old = stored(pinned), pins(pinned)
    pinned.write("test_a.py", source("a", scale=2) + source("new"))
    refused = run(pinned, ".", "--pin", "b.json")
    assert (refused.returncode, f"--accept {A}" in refused.stdout, stored(pinned)) == (1, True, before)
    assert ElementTree.parse(pinned.path / "esseen-report/junit.xml").find("*").get("failures") == "1"

    accepted = run(pinned, ".", "--baseline", "b.json", "--accept", A)
    assert accepted.returncode == 0, accepted.stdout
    [row] = [line.split("|") for line in markdown(pinned).splitlines() if A in line and "| RMSE |" in line][:1]
    assert [float(cell) for cell in row[4:6]] == pytest.approx([1, 2], rel=0.01)
    assert ["RMSE", *(cell.strip() for cell in row[4:6])] in [line.split() for line in accepted.stdout.splitlines()]
    assert (row[6].strip(), f"{A}: accepted" in accepted.stdout) == ("accepted", True)
    assert f"with --accept, and not compared: {A}." in pinned.page()
    now = pins(pinned)
    assert (now[A] == old[A], now[B] == old[B], "test_a:test_new:1" in now) == (False, True, True)
    assert pinned.esseen("verify", "esseen-report", "--replay").returncode == 0


def test_pinning_adds_what_is_new_and_leaves_the_rest_as_it_was(pinned):
    old = pins(pinned)
    pinned.write("test_c.py", source("c", options="name='a|@b <i>'"))
    new = run(pinned, ".", "--baseline", "b.json")
    assert (new.returncode, "a|@b <i> was not compared" in new.stdout) == (3, True)
    assert r"` a\|@b <i> was not compared" in markdown(pinned)
    assert pinned.pytest(PIN, "--esseen-seed=1", "-k", "not test_b").returncode == 0
    assert (account(pinned)["added"], account(pinned)["kept"]) == (["a|@b <i>"], 1)
    assert {name: pins(pinned)[name] for name in old} == old


@pytest.mark.parametrize(
    ("changed", "status"),
    [
        (source("a", options="truth=0.5"), "inconclusive"),
        (source("a", options=""), "inconclusive"),
        (source("a", options="sizes=[4], truth=0").replace("count:", "count, sizes:"), "inconclusive"),
        ("def test_a():\n    Study.from_results(normal(np.random.default_rng(0), 1024), truth=0)", "inconclusive"),
        (source("a", scale="np.nan"), "fail"),
        (source("renamed", scale=2), "inconclusive"),
    ],
    ids=["truth", "no truth", "size", "undecided", "unpinnable", "renamed"],
)
def test_pinning_writes_nothing_over_a_study_that_did_not_pass(pinned, changed, status):
    before = stored(pinned)
    pinned.write("test_a.py", changed)
    assert pinned.pytest(PIN).returncode == 1
    assert (pinned.summary()["status"], stored(pinned)) == (status, before)


def test_pinning_beside_a_configured_baseline_still_compares(pinned):
    (pinned.path / "pyproject.toml").write_text('[tool.esseen]\nbaseline = "b.json"')
    assert pinned.pytest("--esseen-pin=other.json", "--esseen-seed=1").returncode == 0
    assert read_baseline(pinned.path / "other.json") == pins(pinned)
    pinned.write("test_a.py", source("a", scale=2))
    assert pinned.pytest("--esseen-pin=third.json").returncode == 1
    assert (pinned.summary()["status"], (pinned.path / "third.json").exists()) == ("fail", False)
    assert pinned.pytest("--esseen-accept=test_a:*").returncode == 0
    assert account(pinned)["accepted"] == [A]


def test_the_first_pin_may_make_the_configured_baseline(project):
    (project.path / "pyproject.toml").write_text(
        '[tool.esseen]\ntargets = ["test_a.py"]\nbaseline = "b.json"\nseed = 4'
    )
    project.write("test_a.py", source("a"))
    assert run(project, "--pin", "b.json").returncode == 0
    assert project.pytest().returncode == 0
    assert [(claim["check"], claim["settings"]["seed"]) for claim in project.summary()["claims"]] == [("baseline", "4")]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--pin", "b.json", "--accept", "test_a:test_a:2"], f"Did you mean '{A}'?"),
        (["--accept", A], "--accept needs the file"),
        (["--pin", "conflicted.json", "-k", "test_a"], "repeat every --accept of the other side"),
        (["--pin", "test_a.py"], "no baseline"),
    ],
)
def test_bad_input_is_refused_before_any_test_runs(pinned, monkeypatch, capsys, arguments, words):
    conflicted = stored(pinned).replace(b"\n7,\n", b"\n<<<<<<< HEAD\n7,\n=======\n>>>>>>> other\n")
    (pinned.path / "conflicted.json").write_bytes(conflicted)
    before = {path: path.read_bytes() for path in pinned.path.glob("*.*")}
    monkeypatch.chdir(pinned.path)
    assert main(["run", ".", *arguments]) == 2
    assert words in capsys.readouterr().err
    assert {path: path.read_bytes() for path in before} == before


def test_accepting_a_study_that_was_left_out_is_an_error(pinned):
    before = stored(pinned)
    result = pinned.pytest(PIN, f"--esseen-accept={B}", "test_a.py")
    assert (result.returncode, "left its test out" in result.stdout, stored(pinned)) == (1, True, before)


IMPORTORSKIP = source("b", above="pytest.importorskip('no_such_module')")
VANISHINGS = {
    "skip": source("b", above="@pytest.mark.skip"),
    "late skip": source("b", scale=3) + "    pytest.skip()\ndef test_next():\n    pass",
    "xfail": source("b", above="@pytest.mark.xfail", first="raise KeyError"),
    "importorskip": IMPORTORSKIP,
    "return": source("b", first="return"),
    "no test": "",
    "no file": None,
}


@pytest.mark.parametrize("changed", VANISHINGS.values(), ids=VANISHINGS)
def test_a_pinned_study_cannot_vanish(pinned, changed):
    (pinned.path / "test_b.py").unlink() if changed is None else pinned.write("test_b.py", changed)
    assert pinned.pytest(COMPARE).returncode == 1
    assert (pinned.summary()["status"], account(pinned)["vanished"]) == ("inconclusive", [B])


def test_a_vanished_study_gives_status_3_until_its_pin_is_dropped(pinned):
    pinned.write("test_b.py", IMPORTORSKIP)
    alone = run(pinned, "test_b.py", "--baseline", "b.json")
    assert (alone.returncode, f"--accept {B}" in alone.stdout) == (3, True), alone.stdout
    assert ElementTree.parse(pinned.path / "esseen-report/junit.xml").find("*").get("errors") == "1"
    (pinned.path / "test_b.py").unlink()
    assert run(pinned, "test_a.py", "--baseline", "b.json", "--accept", B).returncode == 0
    assert (list(pins(pinned)), account(pinned)["dropped"]) == ([A], [B])


@pytest.mark.parametrize(
    ("selection", "vanished"),
    [
        (["-k", "test_a"], []),
        (["-k", "test_a or test_b"], [B]),
        (["-m", "not filterwarnings"], []),
        (["--deselect", "test_b.py::test_b"], []),
        (["--ignore", "test_b.py"], []),
        (["test_a.py"], []),
    ],
)
def test_the_selection_may_leave_out_a_test_that_pytest_never_saw(pinned, selection, vanished):
    pinned.write("test_b.py", IMPORTORSKIP)
    assert pinned.pytest(COMPARE, *selection).returncode == len(vanished)
    assert account(pinned)["vanished"] == vanished


def test_last_failed_and_collect_only_leave_the_others_out(pinned):
    assert pinned.pytest(COMPARE, "--collect-only").returncode == 0
    pinned.write("test_a.py", source("a", scale=2))
    assert pinned.run("pytest", COMPARE).returncode == 1
    pinned.write("test_a.py", source("a"))
    assert pinned.run("pytest", COMPARE, "--lf").returncode == 0
    assert account(pinned)["missing"] == [B]


def test_the_profile_and_shared_studies_are_left_out_with_their_tests(project):
    shared = """
        import esseen
        TOP = Study.batched(normal, truth=0, block=4096)
        @pytest.fixture(scope="module")
        def shared():
            return Study.batched(normal, truth=0, block=4096)
        @pytest.mark.esseen_thorough
        def test_marked(shared):
            pass
        def test_asks():
            sizes = [1]
            if esseen.profile() == "thorough":
                sizes += [2]
                Study.batched(normal, truth=0, block=4096, name="extra")
            Study.batched(lambda rng, count, sizes: rng.random((len(sizes), count)).T, sizes, 0, block=4096, name="n")
    """
    project.write("test_a.py", source("a"))
    project.write("test_s.py", textwrap.dedent(shared))
    assert project.pytest(PIN, "--esseen-profile=thorough", "-n2").returncode == 0
    before = stored(project)
    assert project.pytest(PIN).returncode == 0
    assert (account(project)["missing"], stored(project)) == (["extra", "test_s:shared:1"], before)
    assert project.pytest(COMPARE, "-k", "test_a.py").returncode == 0
    assert [claim["study"] for claim in project.summary()["claims"]] == [A]


def compared(project, study):
    """The numbers of the study's comparison."""
    [claim] = [claim for claim in project.summary()["claims"] if claim["study"] == study]
    return {key: claim[key] for key in ("verdict", "replicates", "measures")}


def test_a_renamed_study_is_told_how_to_keep_its_pin_and_is_then_compared_as_before(pinned):
    new = "test_c:test_c:1"
    old = pins(pinned)[A]
    assert pinned.pytest(COMPARE).returncode == 0
    before = compared(pinned, A)

    (pinned.path / "test_a.py").unlink()
    pinned.write("test_c.py", source("c"))
    assert run(pinned, ".", "--baseline", "b.json").returncode == 3
    assert account(pinned)["vanished"] == [A]
    assert account(pinned)["successors"] == {A: new}

    [advice] = [caution for caution in pinned.summary()["cautions"] if f"{A}={new}" in caution]
    assert run(pinned, ".", "--baseline", "b.json", *shlex.split(advice.rpartition(": ")[2])).returncode == 0
    assert account(pinned)["renamed"] == {new: A}
    assert compared(pinned, new) == before
    assert pins(pinned).keys() == {B, new}
    assert pins(pinned)[new] == replace(old, place=pins(pinned)[new].place)
    assert pins(pinned)[new].place.test_file == "test_c.py"

    assert pinned.pytest(COMPARE).returncode == 0
    assert compared(pinned, new) == before


def test_a_pattern_carries_over_the_pins_of_a_renamed_file(pinned):
    (pinned.path / "test_a.py").rename(pinned.path / "test_c.py")
    assert pinned.pytest(COMPARE, "--esseen-accept=test_a:*=test_c:*", "-n2").returncode == 0
    assert pins(pinned).keys() == {B, "test_c:test_a:1"}


@pytest.mark.parametrize("selection", [[], ["test_b.py"]])
def test_a_pin_is_not_carried_over_to_a_study_that_was_not_made(pinned, selection):
    before = stored(pinned)
    pinned.write("test_a.py", source("a", scale=2))
    assert pinned.pytest(PIN, f"--esseen-accept={A}=nothing", *selection).returncode == 1
    assert [problem["test"] for problem in pinned.summary()["problems"]] == ["--accept"]
    assert stored(pinned) == before


def test_renaming_and_selecting_does_not_escape_a_pin(pinned):
    pinned.write("test_a.py", source("worse", scale=2))
    assert pinned.pytest(PIN, "-k", "worse").returncode == 1
    assert account(pinned)["vanished"] == [A]


def rmse_of(project, study):
    """The old and the new one."""
    [row] = [row for row in account(project)["figures"] if row["study"] == study and row["figure"] == "RMSE"]
    return pytest.approx((row["old"], row["new"]), rel=0.05)


PUT_IN = "Study.batched(lambda r, c: -normal(r, c), truth=0, block=4096)"
SECOND = "test_a:test_a:2"


def test_a_study_put_in_above_a_worse_one_does_not_hide_it(pinned):
    before = stored(pinned)
    pinned.write("test_a.py", source("a", 1.3, first=PUT_IN))
    assert run(pinned, ".", "--pin", "b.json").returncode == 3
    assert list(account(pinned)["uncompared"]) == [A]
    assert account(pinned)["successors"] == {A: SECOND}

    assert pinned.pytest(PIN, f"--esseen-accept={A}={SECOND}").returncode == 1
    assert compared(pinned, SECOND)["verdict"] == "fail"
    assert rmse_of(pinned, SECOND) == (1, 1.3)
    assert stored(pinned) == before
    assert pinned.pytest(PIN, f"--esseen-accept={A}").returncode == 0


def test_a_study_put_in_above_an_unchanged_one_gets_a_pin_of_its_own(pinned):
    old = pins(pinned)[A]
    pinned.write("test_a.py", source("a", first=PUT_IN))
    assert pinned.pytest(PIN, f"--esseen-accept={A}={SECOND}").returncode == 0
    assert account(pinned)["added"] == [A]
    assert pins(pinned)[SECOND] == old
    assert pins(pinned)[A].sizes != old.sizes


def test_a_study_added_below_an_unchanged_one_is_pinned_on_any_seed(pinned):
    pinned.write("test_a.py", source("a") + "    Study.batched(lambda r, c: 2 * normal(r, c), truth=0, block=4096)")
    assert pinned.pytest(PIN, "--esseen-seed=1").returncode == 0
    assert account(pinned)["added"] == ["test_a:test_a:2"]


def test_a_renamed_and_worse_study_fails_against_its_old_pin(pinned):
    new = "test_a:test_renamed:1"
    before = stored(pinned)
    pinned.write("test_a.py", source("renamed", scale=1.3))
    assert pinned.pytest(PIN, f"--esseen-accept={A}={new}").returncode == 1
    assert compared(pinned, new)["verdict"] == "fail"
    assert rmse_of(pinned, new) == (1, 1.3)
    assert stored(pinned) == before

    assert pinned.pytest(PIN, f"--esseen-accept={A}={new}", f"--esseen-accept={A}").returncode == 0
    assert account(pinned)["accepted"] == [new]
    assert rmse_of(pinned, new) == (1, 1.3)
    assert pins(pinned).keys() == {B, new}


def test_a_second_test_of_one_subject_is_no_renaming(pinned):
    pinned.write("test_a.py", source("first") + source("a"))
    assert pinned.pytest(PIN).returncode == 0
    assert (account(pinned)["added"], account(pinned)["renamed"]) == (["test_a:test_first:1"], {})


def test_files_of_one_name_are_both_guarded(project):
    ols, ridge = "ols/test_model:test_fit:1", "ridge/test_model:test_fit:1"
    (project.path / "pyproject.toml").touch()
    project.write("ols/test_model.py", source("fit") + source("only_here"))
    assert project.pytest(PIN).returncode == 0
    first = pins(project)["test_model:test_fit:1"]

    project.write("ridge/test_model.py", source("fit", scale=3))
    assert project.pytest(PIN, "ridge").returncode == 0
    assert run(project, "ols", "ridge", "--pin", "b.json").returncode == 0
    assert pins(project).keys() == {ols, ridge, "ols/test_model:test_only_here:1"}
    assert pins(project)[ols].sizes == first.sizes

    project.write("ols/test_model.py", source("fit", scale=2.5) + source("only_here"))
    inside = type(project)(project.path / "ols")
    assert inside.pytest("--esseen-baseline=../b.json").returncode == 1
    assert [claim["study"] for claim in inside.summary()["claims"] if claim["verdict"] == "fail"] == [ols]


def test_the_text_of_a_namesake_changes_no_name_and_no_random_number(project):
    (project.path / "pyproject.toml").touch()
    project.write("ols/test_model.py", source("fit") + "    assert checks.mean(study, at_most=1)")
    claims = []
    for text in ("", "# Unlike test_fit, this needs no esseen."):
        project.write("ridge/test_model.py", text, header="")
        assert project.pytest("ols").returncode == 0
        claims += project.summary()["claims"]
    assert claims[0] == claims[1]
    assert claims[0]["study"] == "ols/test_model:test_fit:1"


def test_a_study_that_cannot_be_pinned_gives_status_3_until_that_is_accepted(project):
    def wide(components):
        return source("a") + f"def test_wide():\n    Study.batched(lambda r, c: r.random((c, {components})))"

    name = "test_a:test_wide:1"
    project.write("test_a.py", wide(101))
    first = run(project, ".", "--pin", "b.json", "--replicates", "2000")
    assert (first.returncode, f"--accept {name}" in first.stdout) == (3, True)
    assert (list(account(project)["unpinned"]), account(project)["added"]) == ([name], [A])
    assert ElementTree.parse(project.path / "esseen-report/junit.xml").find("*").get("errors") == "1"
    assert (project.pytest(COMPARE).returncode, project.summary()["status"]) == (1, "inconclusive")

    assert project.pytest(COMPARE, f"--esseen-accept={name}").returncode == 0
    assert (project.pytest(PIN).returncode, list(account(project)["excused"])) == (0, [name])
    project.write("test_a.py", wide(2))
    assert project.pytest(PIN).returncode == 0
    assert (account(project)["added"], account(project)["excused"]) == ([name], {})


def test_a_run_says_what_a_pin_at_its_fixed_effort_guards(project):
    project.write("test_a.py", source("a") + "    assert checks.bias(study, replicates=500)")
    assert project.pytest(PIN).returncode == 0
    assert (pins(project)[A].sizes[0].replicates, account(project)["promises"]) == (2**18, {})
    result = project.pytest(PIN, f"--esseen-accept={A}", "--esseen-replicates=300")
    assert (result.returncode, pins(project)[A].sizes[0].replicates) == (0, 300)
    assert f"The pin of {A} has 300 replicates, and guards only that" in result.stdout
    assert "no guard on the RMSE" in account(project)["promises"][A]


def test_a_file_that_pytest_is_told_to_ignore_is_left_out(pinned):
    pinned.write("conftest.py", "collect_ignore = ['test_b.py']", header="")
    assert pinned.pytest(COMPARE).returncode == 0
    assert (account(pinned)["missing"], account(pinned)["vanished"]) == ([B], [])


def test_files_of_one_name_never_get_each_others_modules(project):
    for folder in ("ols", "ridge"):
        project.write(f"{folder}/model.py", "SCALE = 1")
        project.write(f"{folder}/test_model.py", source("fit", scale="model.SCALE", above="import model"))
    result = run(project, ".", "--pin", "b.json")
    assert (result.returncode, "unique basename" in result.stdout) == (1, True)


def test_a_resumed_run_still_misses_a_study_that_had_vanished(pinned):
    pinned.write("test_b.py", source("b", first="return"))
    pinned.write("test_c.py", "def test_c():\n    if os.path.exists('crash'):\n        os._exit(1)")
    (pinned.path / "crash").touch()
    assert run(pinned, ".", "--baseline", "b.json").returncode == 1
    (pinned.path / "crash").unlink()
    resumed = run(pinned, ".", "--baseline", "b.json", "--resume")
    assert (resumed.returncode, account(pinned)["vanished"]) == (3, [B])


def test_two_files_cannot_share_a_pin_by_an_explicit_name(project):
    project.write("test_a.py", source("a", scale=3, options="truth=0, name='mine'"))
    assert project.pytest(PIN).returncode == 0
    project.write("test_b.py", source("b", scale=3, options="truth=0, name='mine'"))
    result = project.pytest(PIN, "test_b.py")
    assert (result.returncode, "Give each its own name=" in result.stdout) == (1, True)
    together = project.pytest(PIN)
    assert (together.returncode, "Two studies are named 'mine'" in together.stdout) == (1, True)
    project.write("test_a.py", "def test_a():\n    pass")
    assert project.pytest(PIN).returncode == 0
    assert pins(project)["mine"].place.file == "test_b.py"


def test_a_baseline_may_lie_anywhere(pinned, tmp_path_factory):
    moved = shutil.move(pinned.path / "b.json", tmp_path_factory.mktemp("elsewhere"))
    pinned.write("test_b.py", IMPORTORSKIP)
    assert pinned.pytest(f"--esseen-baseline={moved}").returncode == 1
    assert account(pinned)["vanished"] == [B]
