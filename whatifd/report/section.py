"""What a feature adds to a report: a record, and the module that renders it."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Protocol, Self

from whatifd.base.record import Record
from whatifd.config.reporting import Profile


class Section(Record):
    """A feature's part of a report."""

    @abstractmethod
    def cut(self, profile: Profile) -> Self:
        """A copy that holds no more than `profile` allows, and no link with a credential in it."""


class Renderer(Protocol):
    """Renders one kind of section. Each result is empty where the section has nothing to show."""

    def markdown_lines(self, section: Any, /) -> list[str]:
        """With its heading."""

    def terminal_lines(self, section: Any, /) -> list[str]:
        """Escaped for a terminal or a CI log."""

    def page_template(self, section: Any, /) -> Path | None:
        """A Jinja template, which is given `section` and `report`."""
