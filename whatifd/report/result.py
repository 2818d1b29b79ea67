"""A report with its formats. `whatifd.Report` adds the features' sections."""

from pathlib import Path
from typing import Any, Self

from whatifd.report.data import SECTION_FIELDS, ReportData

EXIT_CODES = {"ship": 0, "dont_ship": 1, "inconclusive": 2}


class BaseReport(ReportData):
    """The verdict, with its evidence and its method. The object and its JSON have the same names."""

    @property
    def exit_code(self) -> int:
        """0 for Ship, 1 for Don't Ship, 2 for Inconclusive."""
        return EXIT_CODES[self.verdict_state]

    def assert_ship(self) -> None:
        """Raise `AssertionError`, with the summary, unless the verdict is Ship."""
        __tracebackhide__ = True
        if self.verdict_state != "ship":
            from whatifd.report.terminal import plain_summary

            raise AssertionError(plain_summary(self))

    def to_json(self) -> str:
        """The report as JSON, which `Report.load` reads back."""
        return self.model_dump_json(indent=2) + "\n"

    def to_markdown(self) -> str:
        """The report as GitHub-flavoured Markdown."""
        from whatifd.report.markdown import render

        return render(self)

    def to_html(self) -> str:
        """The report as one page that needs no network."""
        from whatifd.report.html import render

        return render(self)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a JSON report. Raises `WhatifdError` if the file is not one."""
        from whatifd.report.reading import read_json

        return cls.from_fields(read_json(Path(path)), Path(path))

    @classmethod
    def from_fields(cls, fields: dict[str, Any], path: Path) -> Self:
        """The report whose JSON was read from `path`, without the sections that this class does not know."""
        from whatifd.report.reading import validated

        unread = set(SECTION_FIELDS) - cls.renderers().keys()
        return validated(cls, fields | dict.fromkeys(unread), path)

    def _repr_html_(self) -> str:
        from whatifd.report.html import framed

        return framed(self)

    def __repr__(self) -> str:
        return f"<Report {self.verdict_state}, {len(self.traces)} traces: {self.summary}>"

    def __str__(self) -> str:
        from whatifd.report.terminal import plain_summary

        return plain_summary(self)
