"""Edits to a data file."""

import json

from whatifd.experiment.edits.data import data_edits
from whatifd.experiment.edits.observed import Edit


def test_a_value_after_hundreds_of_others_is_still_an_edit():
    old, new = (json.dumps({f"text{n}": word for n in range(200)} | {"rate": word * 2}) for word in "ab")
    last = data_edits(Edit("settings.json", "assumed", old, new), [])[-1]
    assert (last.old, last.new) == ('"aa"', '"bb"')
