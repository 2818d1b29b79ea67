"""Reading and writing run records and pins."""

from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec
from pydantic import AwareDatetime

from whatifd.base.hashing import digest
from whatifd.base.home import home_of, open_home, write_whole
from whatifd.base.record import Record
from whatifd.base.stored import read_stored
from whatifd.history.records import RunRecord, RunSummary


class Pin(Record):
    """The run that was accepted last. Unpinning clears `active`, and the level stays accepted."""

    schema_version: Literal[1] = 1
    experiment: str
    run_id: str
    started_at: AwareDatetime
    active: bool = True


class RunStore:
    """The records of one project. Listing them skips their cases, so hundreds are cheap."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self.folder = home_of(project) / "runs"
        found = [
            (read_stored(path, RunSummary, skip="cases"), path) for path in self.folder.glob("[!.]*.json")
        ]
        self._paths = {run.run_id: path for run, path in found}
        unique = {run.run_id: run for run, _ in found}
        self.runs = sorted(unique.values(), key=lambda run: (run.started_at, run.run_id))
        """Every experiment's runs, oldest first."""

    def of(self, experiment: str) -> list[RunSummary]:
        return [run for run in self.runs if run.experiment == experiment]

    def load(self, run: RunSummary) -> RunRecord:
        return read_stored(self._paths[run.run_id], RunRecord)

    def pin_of(self, experiment: str) -> Pin | None:
        path = self._pin_path(experiment)
        return read_stored(path, Pin) if path.exists() else None

    def save_pin(self, pin: Pin) -> None:
        open_home(self._project, "runs")
        write_whole(self._pin_path(pin.experiment), pin.model_dump_json(indent=2) + "\n")

    def save(self, record: RunRecord) -> None:
        """Write a record with one case on a line, which keeps it small and easy to read in a diff."""
        head = record.model_dump_json(exclude={"cases"}, indent=2).removesuffix("\n}")
        cases = record.model_dump(mode="json", include={"cases"}, exclude_defaults=True)["cases"]
        rows = ",\n".join(f"    {msgspec.json.encode(case).decode()}" for case in cases)
        path = open_home(self._project, "runs") / f"{quote(record.run_id, safe='')}.json"
        write_whole(path, f'{head},\n  "cases": [\n{rows}\n  ]\n}}\n')

    def _pin_path(self, experiment: str) -> Path:
        return self.folder / "pins" / file_name_of(experiment)


def file_name_of(experiment: str) -> str:
    return f"{quote(experiment, safe='')[:60]}-{digest(experiment)[:8]}.json"
