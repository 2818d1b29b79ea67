"""The search, against oracles whose causes are known."""

import asyncio
from random import Random

import pytest

from whatifd.explain.search.confirmation import confirm
from whatifd.explain.search.loop import Search
from whatifd.explain.search.readings import Reading, Readings


def search(*cases, edits=12, runs=lambda kept: True, noise=0.0, paths=None, asked=None):
    """Each case says whether some edits harm it."""
    rng = Random(0)

    async def oracle(asks):
        (asked if asked is not None else []).extend(kept for kept, _ in asks)
        shows = [cases[case](kept) or rng.random() < noise for kept, case in asks]
        return [
            Reading.BROKEN if not runs(kept) else Reading.SHOWS if is_shown else Reading.ABSENT
            for (kept, _), is_shown in zip(asks, shows, strict=True)
        ]

    paths = paths or dict.fromkeys(range(edits), ())
    independent = paths if runs(frozenset([2])) and runs(frozenset([3])) else ()
    found = Search(oracle, paths, independent=independent, noise=max(noise, 0.03), rng=rng)
    asyncio.run(found.run(range(len(cases))))
    return found


def proved(found):
    return sorted(sorted(n for test in c.tests if test.is_proof for n in test.suspect) for c in found.causes)


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize(
    ("cases", "causes"),
    [
        ([lambda s: 0 in s], [[0]]),
        ([lambda s: 3 in s, lambda s: 11 in s], [[3], [11]]),
        ([lambda s: {2, 9} <= s], [[2, 9]]),
        ([lambda s: {1, 5, 6} <= s], [[1, 5, 6]]),
        ([lambda s: 2 in s or 9 in s], [[2], [9]]),
    ],
)
def test_it_names_exactly_the_causes(cases, causes, noise):
    found = search(*cases * 2, lambda s: False, noise=noise)
    assert (proved(found), found.unexplained) == (causes, [])


def test_chance_and_harm_that_needs_no_edit_blame_nothing():
    found = search(lambda s: False, lambda s: True)
    assert (found.causes, found.by_chance, found.without_edits) == ([], {0}, {1})


def test_an_edit_that_others_only_need_is_not_blamed():
    found = search(lambda s: 2 in s, runs=lambda s: 2 not in s or 9 in s)
    assert (proved(found), found.dependents) == ([[2]], set())


def test_what_needs_a_culprit_goes_with_it():
    found = search(lambda s: 9 in s, runs=lambda s: 2 not in s or 9 in s)
    assert (proved(found), found.dependents) == ([[9]], {2})


def test_edits_that_do_not_run_apart_are_one_suspect():
    found = search(lambda s: 8 in s, runs=lambda s: (3 in s) == (8 in s))
    assert [test.suspect for cause in found.causes for test in cause.tests] == [{3, 8}]


def test_the_first_cut_is_between_commits():
    asked = []
    search(
        lambda s: 10 in s, paths={n: ("first" if n < 4 else "second", n // 2) for n in range(12)}, asked=asked
    )
    assert next(kept for kept in asked if len(kept) < 12) == {0, 1, 2, 3}


def test_an_innocent_suspect_is_proved_less_than_once_in_thirty():
    rng = Random(0)

    async def coin(asks):
        return [rng.choice([Reading.SHOWS, Reading.ABSENT]) for _ in asks]

    async def proofs():
        none = frozenset()
        tries = (Readings(coin, noise=0.3, most=99) for _ in range(600))
        return [
            (await confirm(r, 0, frozenset([0]), varied=iter([none] * 99), plain=none)).is_proof
            for r in tries
        ]

    assert sum(asyncio.run(proofs())) <= 20
