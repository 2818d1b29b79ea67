"""A comparison's report, with its formats."""

from pathlib import Path
from typing import Self

from whatifd.compare.records import CompareData
from whatifd.report.reading import read_json, validated
from whatifd.report.result import EXIT_CODES


class CompareReport(CompareData):
    """Which candidate to take, and what each one showed. The object and its JSON have the same names."""

    @property
    def exit_code(self) -> int:
        """0 with a choice, 1 if every candidate is harmed, and 2 otherwise."""
        return EXIT_CODES[self.verdict_state]

    def to_json(self) -> str:
        """The report as JSON, which `CompareReport.load` reads back."""
        return self.model_dump_json(indent=2) + "\n"

    def to_markdown(self) -> str:
        """The table and the choice, with no trace content."""
        from whatifd.compare.render import comment

        return "\n\n".join(comment(self).blocks) + "\n"

    def to_html(self) -> str:
        """One page that needs no network."""
        from whatifd.compare.page import render

        return render(self)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a JSON report. Raises `WhatifdError` if the file is not one."""
        return validated(cls, read_json(Path(path)), Path(path))

    def __repr__(self) -> str:
        return f"<CompareReport of {len(self.candidates)} candidates: {self.summary}>"

    def __str__(self) -> str:
        from whatifd.compare.render import plain_summary

        return plain_summary(self)
