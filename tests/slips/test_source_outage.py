"""The source fails while the impact of the change is assessed."""

import json

from tests.project import LOOKUP, trace
from tests.slips.project import INCONCLUSIVE, SHIP

PROVIDER = """
import json, os, pathlib

def traces():
    reads = pathlib.Path(os.environ["READS"])
    reads.write_text(reads.read_text() + "x")
    if len(reads.read_text()) > int(os.environ["LASTS"]):
        raise ConnectionError("down")
    yield from map(json.loads, open("traces.jsonl"))
"""


def test_an_outage_still_leaves_a_report(project, tmp_path_factory):
    reads = tmp_path_factory.mktemp("source") / "reads"
    project.traces(trace(number, tool=True) for number in range(40))
    project.use_code()
    project.write("provider.py", PROVIDER)
    for name in ("old.json", "new.json"):
        project.write(name, json.dumps({"tools": [LOOKUP]}))
    project.set(
        source={"adapter": "python", "path": None, "traces_provider": "python:provider:traces"},
        impact={"manifest": "new.json", "baseline": "old.json"},
    )
    reads.write_text("")
    assert project.fork(env={"READS": str(reads), "LASTS": "9"}).code == SHIP
    lasts = len(reads.read_text()) - 1
    reads.write_text("")
    run = project.fork(env={"READS": str(reads), "LASTS": str(lasts)})
    assert (run.code, "source_failed" in run.findings) == (INCONCLUSIVE, True)
