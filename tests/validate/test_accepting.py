"""The values of --accept, and the renames that a run suggests."""

import pytest

from esseen import UsageError
from esseen.baselines.accepting import Accepted
from esseen.baselines.pins import Pin, PinStatus, Place
from esseen.baselines.successors import likely_successors

PINNED = ["a:x:1", "a:x:2", "a:y[n=1]:1", "b:x:1"]


@pytest.mark.parametrize(
    ("values", "new_names"),
    [
        (["a:x:1=c"], {"a:x:1": "c"}),
        (["a:y[n=1]:1"], {}),
        (["a:y[n=1]:1=a:y[size=1]:1"], {"a:y[n=1]:1": "a:y[size=1]:1"}),
        (["*:x:*=*:z:*"], {"a:x:1": "a:z:1", "a:x:2": "a:z:2", "b:x:1": "b:z:1"}),
        (["a:y*=a:z*"], {"a:y[n=1]:1": "a:z[n=1]:1"}),
        (["a:x:1=a:x:2", "a:x:2=a:x:3"], {"a:x:1": "a:x:2", "a:x:2": "a:x:3"}),
        (["a:x:1=b:x:1", "b:x:1"], {"a:x:1": "b:x:1"}),
    ],
)
def test_a_rename_is_told_from_a_name_with_an_equals_sign(values, new_names):
    assert Accepted.of(values, PINNED).new_names == new_names


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a:x:1=b:x:1"], "has a pin of its own"),
        (["a:x:1=c", "b:x:1=c"], "each study take one"),
        (["a:x:1=c", "a:x:1=d"], "each study take one"),
        (["a:*=c"], "equally many stars"),
        (["b:x:2=a_much_longer_name"], "Did you mean 'b:x:1'"),
        (["a:x:1="], "no study of that name"),
        (["=c"], "no study of that name"),
    ],
)
def test_a_rename_that_would_lose_a_pin_or_names_none_is_refused(values, message):
    with pytest.raises(UsageError, match=message):
        Accepted.of(values, PINNED)


def place(name):
    stem, test, _ = name.split(":")
    return Place(f"{stem}.py", f"{stem}.py", test)


def test_each_vanished_pin_is_paired_with_the_most_alike_new_study():
    expected = {
        "test_a:test_fit[1]:1": "test_c:test_fit[1]:1",
        "test_a:test_fit[2]:1": "test_c:test_fit[2]:1",
        "test_a:test_fit[2]:2": "test_c:test_fit[2]:2",
        "test_b:test_slope:1": "test_b:test_gradient:1",
    }
    pins = {name: Pin(name, place=place(name)) for name in expected}
    studies = {name: PinStatus(place(name)) for name in [*expected.values(), "test_d:test_slope:1"]}
    assert likely_successors(pins, studies, list(pins)) == expected
