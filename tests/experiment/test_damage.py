"""Damage that SQLite itself does not call damage."""

import pytest

from tests.store.test_store import FEW, sql


def spoil_the_schema(experiment):
    store = experiment.folder / ".whatifd/store.sqlite"
    store.write_bytes(store.read_bytes().replace(b"CREATE TABLE runs", b"CREATE T\xffBLE runs"))


@pytest.mark.parametrize(
    "damage",
    [
        spoil_the_schema,
        lambda e: sql(e, "UPDATE runs SET started = NULL"),
        lambda e: sql(e, "UPDATE entries SET created = NULL"),
    ],
    ids=["schema", "run", "entry"],
)
def test_it_is_set_aside_too(experiment, anthropic, damage):
    first = experiment.run(selection=FEW)
    sql(experiment, "UPDATE runs SET finished = NULL")
    damage(experiment)
    assert experiment.run(resume=True).traces == first.traces
    assert list(experiment.folder.glob(".whatifd/store.sqlite.aside-*"))
