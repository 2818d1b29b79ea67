"""The change, as a report shows it."""

from typing import Literal, Self

from pydantic import Field

from whatifd.base.record import Record
from whatifd.config.reporting import Profile
from whatifd.report.privacy import excerpt
from whatifd.report.section import Section

Action = Literal["added", "removed", "changed", "moved"]
Kind = Literal["prompt", "tool", "model", "setting", "file", "packages"]


def cut_text(text: str | None, profile: Profile) -> str | None:
    """As much of a text that may come from traces as the profile allows."""
    if not text or profile in ("minimal", "default"):
        return None
    return text if profile == "forensic" else excerpt(text)


class Edit(Record):
    """One part of a change."""

    kind: Kind
    action: Action
    place: str = Field(description="Such as prompt.md:12-14, tool refund, or overrides.temperature.")
    file: str | None = Field(default=None, description="From the top of the repository, if there is one.")
    line: int | None = Field(default=None, description="In the new text. For a removal, where it stood.")
    end_line: int | None = None
    section: str | None = Field(default=None, description="The heading above it in the new prompt.")
    name: str | None = Field(default=None, description="The tool, the setting, or the new model.")
    text: str | None = Field(
        default=None, description="The new words, or those removed. Only under review and forensic."
    )
    old_text: str | None = Field(default=None, description="What a changed text was. Likewise.")

    def cut(self, profile: Profile) -> Self:
        texts = {"text": cut_text(self.text, profile), "old_text": cut_text(self.old_text, profile)}
        return self.model_copy(update=texts)


class Change(Section):
    """What the candidate has that the control lacks."""

    base_commit: str | None = Field(
        default=None, description="The commit that the working tree is held against."
    )
    edits: list[Edit]
    fingerprints: dict[str, str] = Field(
        default_factory=dict, description="Hashes of the config's change and rules, and of each edited file."
    )

    def cut(self, profile: Profile) -> Self:
        return self.model_copy(update={"edits": [edit.cut(profile) for edit in self.edits]})


def place_of(name: str, line: int | None = None, end_line: int | None = None) -> str:
    if line is None:
        return name
    return f"{name}:{line}" + (f"-{end_line}" if end_line and end_line > line else "")
