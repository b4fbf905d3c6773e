"""A pool gives the results of its calls in order, or says why it cannot."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from esseen.backends import pools


def test_a_call_that_raises_timeouterror_is_not_waited_for():
    def call(item):
        if item:
            raise TimeoutError("of the call")
        return item

    def require_alive():
        polls.append(1)
        assert len(polls) < 20

    polls = []
    with ThreadPoolExecutor(1) as executor:
        results = pools.Pool(executor, 1, require_alive).map(call, [0, 1], float("inf"))
        assert next(results) == 0
        with pytest.raises(pools.Unavailable, match="TimeoutError: of the call"):
            next(results)
