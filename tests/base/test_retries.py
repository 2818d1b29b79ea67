import time

import pytest

from whatifd.base.retries import RequestError, retried


def waits_of(error, monkeypatch):
    def fail():
        raise error

    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with pytest.raises(RequestError):
        retried(fail)
    return waits


@pytest.mark.parametrize(
    "failure", [{"unanswered": True}, {"status": 408}, {"status": 429, "retry_after": "0"}]
)
def test_waits_double_unless_the_service_names_one(failure, monkeypatch):
    waits = waits_of(RequestError("down", **failure), monkeypatch)
    assert [0.25 * 2**n <= wait <= 0.375 * 2**n for n, wait in enumerate(waits)] == [True] * 5


@pytest.mark.parametrize(
    ("status", "retry_after", "waits"), [(403, "1.5", [1.5] * 5), (403, "", []), (429, "3600", [])]
)
def test_retry_after_is_honoured_up_to_a_limit(status, retry_after, waits, monkeypatch):
    assert waits_of(RequestError("no", status=status, retry_after=retry_after), monkeypatch) == waits
