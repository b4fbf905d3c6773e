"""`Study.command` runs a program for each block of replicates."""

import time

import psutil
import pytest
from scipy import stats

from esseen import Study, UsageError, checks

UNIFORMS = 'BEGIN { srand(seed); for (i = 0; i < count; i++) printf "%.17g\\n", rand() ^ power }'


def awk(power, *more, **options):
    arguments = ["awk", "-v", "seed={seed}", "-v", "count={count}", "-v", f"power={power}", *more, UNIFORMS]
    return Study.command(arguments, **options)


def shell(script, **options):
    return Study.command(["sh", "-c", script, "{seed}", "{count}"], block=2, **options)


def test_a_program_is_judged_and_replays():
    finding = checks.distribution(awk(1), stats.uniform(), tolerance=0.05, strict=True)
    assert finding
    assert not finding.cautions
    assert checks.distribution(awk(1.2), stats.uniform(), expect="fail")


def test_each_size_gets_a_run():
    study = awk("{size}", sizes=[1, 3], truth=lambda power: 1 / (power + 1))
    assert checks.bias(study, at=1, tolerance=0.1)
    assert checks.bias(study, at=3, tolerance=0.1)


@pytest.mark.parametrize("printed", [r"1 2.5\n-3\t4e0\n", r"\357\273\2771 2.5\r\n\r\n  -3 4.\r\n", r"+1 2.5\n-3 4"])
def test_lines_are_read_as_programs_print_them(printed):
    assert shell(f"printf -- '{printed}'").draw(2).estimate.tolist() == [[1, 2.5], [-3, 4]]


def test_arguments_reach_no_shell(tmp_path):
    mark = tmp_path / "made"
    with pytest.raises(UsageError, match="printed text"):
        Study.command(["echo", f"$(touch {mark}); {{seed}}", "{count}"]).draw(2)
    assert not mark.exists()


def test_stderr_goes_to_the_terminal_and_an_error_breaks_the_replicates(capfd):
    finding = checks.variance(shell("echo no licence >&2; exit 3"), 1, first_look=2)
    assert finding.broken
    assert "status 3" in finding.messages[0]
    assert "no licence" in capfd.readouterr().err
    assert "licence" not in repr(finding)


def test_lines_may_come_from_a_child_after_the_program_has_ended():
    assert shell("(sleep 0.2; echo 1; echo 2) &").draw(2).estimate.tolist() == [1, 2]


def test_nan_is_a_broken_replicate():
    assert shell("echo -nan; echo 1").draw(2).intact.tolist() == [False, True]


@pytest.mark.parametrize(
    ("rest", "timeout", "intact"), [("wait", 1, False), ("echo 1", 1, False), ("echo 1; echo 2", 60, True)]
)
def test_no_child_outlives_a_run_or_delays_its_lines(tmp_path, rest, timeout, intact):
    sample = shell(f"sleep 300 & echo $! >{tmp_path}/pid; {rest}", timeout=timeout).draw(2)
    assert sample.intact.tolist() == [intact, intact]
    pid, deadline = int((tmp_path / "pid").read_text()), time.monotonic() + 60

    def is_running():
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    while is_running():
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: shell("echo 1").draw(2), "printed 1 lines, but its count was 2"),
        (lambda: shell("sleep 300 & seq 3").draw(2), "printed 3 lines"),
        (lambda: shell("true").draw(2), "printed 0 lines"),
        (lambda: shell("echo value; echo 1; echo 2").draw(2), "text in line 1, 'value'"),
        (lambda: shell("echo 0,5; echo 1,5").draw(2), "text in line 1, '0,5'"),
        (lambda: shell("echo 1; echo 1 2").draw(2), "more numbers in some lines"),
        (lambda: shell("echo 1; echo 12345678901234567").draw(2), r"above 2\^53"),
        (lambda: shell("yes 1").draw(2), "over 128 MB"),
        (lambda: Study.command("./draw {seed} {count}"), "as a list"),
        (lambda: Study.command(["./absent", "{seed}", "{count}"]), "no executable ./absent"),
        (lambda: Study.command(["sh", "{count}"]), "lack {seed}"),
        (lambda: Study.command(["sh", "{seed}", "{count}"], sizes=[1]), "lack {size}"),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(UsageError, match=message):
        act()
