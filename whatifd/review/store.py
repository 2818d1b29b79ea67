"""Labels on disk. They hold no trace content, and lie among the run records so that they can be committed.

Each sitting has a file of its own, so the labels of two people never conflict in a merge.
"""

from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from whatifd.base.home import home_of, open_home, write_whole
from whatifd.base.record import Record
from whatifd.base.stored import read_stored

Answer = Literal["better", "same", "worse", "skipped"]
FOLDER = Path("runs", "labels")


class Label(Record):
    """One person's answer on one pair of outputs."""

    pair: str = Field(description="A hash of the case and both outputs.")
    candidate: str = Field(description="A hash of the output that `answer` is about.")
    answer: Answer
    trace_id: str
    cohort: str
    cluster: str
    is_steady: bool = Field(False, description="It is a fixed set's case, whose repeats all came out alike.")


class LabelFile(Record):
    """The labels of one sitting, in the order that they were given."""

    schema_version: Literal[1] = 1
    sitting: str = Field(pattern=r"^[\w-]+$")
    started_at: AwareDatetime
    experiment: str
    run_id: str
    change: list[str] = Field(description="The hashes of the run's change.")
    parts: list[str] = Field(default_factory=list, description="The hashes of that change's parts.")
    picked: bool = Field(description="The person chose the pairs, so they are no random sample.")
    labels: list[Label]

    @property
    def place(self) -> Path:
        """Its path from the project's folder."""
        return home_of(Path()) / FOLDER / f"{self.sitting}.json"


def load_labels(project: Path) -> list[LabelFile]:
    """Every sitting, the earliest first. Raises `WhatifdError` for a damaged file."""
    files = [read_stored(path, LabelFile) for path in (home_of(project) / FOLDER).glob("[!.]*.json")]
    return sorted(files, key=lambda file: (file.started_at, file.sitting))


def save_labels(project: Path, file: LabelFile) -> None:
    open_home(project, "runs")
    write_whole(project / file.place, file.model_dump_json(indent=1) + "\n")
