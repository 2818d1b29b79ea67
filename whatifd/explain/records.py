"""What `whatifd explain` found. The object and its JSON have the same names."""

from typing import Literal, Self

from pydantic import Field

from whatifd.base.record import Record
from whatifd.changes.records import Edit, cut_text
from whatifd.config.reporting import Profile
from whatifd.report.data import Spend
from whatifd.report.section import Section
from whatifd.verdict.records import VerdictState

Role = Literal["culprit", "cleared", "unsettled"]


class Proof(Record):
    """Fresh replays of one case, in pairs that differ only by one edit."""

    trace_id: str
    pairs: int
    only_with: int = Field(description="The pairs in which the effect showed only with the edit.")
    only_without: int


class ExplainedEdit(Edit):
    """An edit, with its part in the harm."""

    role: Role
    note: str | None = Field(default=None, description="What its role does not say.")
    proof: Proof | None = Field(default=None, description="Of harm, for a culprit or a suspect.")
    together_with: list[int] = Field(
        default_factory=list, description="The positions of the edits without which it does no harm."
    )
    helps: bool = Field(default=False, description="Whether it was shown to fix cases of the failure cohort.")
    commit: str | None = Field(default=None, description="The last commit that edited these lines.")


class Example(Record):
    trace_id: str
    input: str | None = Field(default=None, description="Trace content: only under review and forensic.")


class Group(Record):
    """Cases that got worse in one way."""

    name: str = Field(description="A tag, a tool or a probe that they share. It holds no trace content.")
    description: str | None = Field(
        default=None, description="Trace content: only under review and forensic."
    )
    count: int
    examples: list[Example]

    def cut(self, profile: Profile) -> Self:
        examples = [Example(trace_id=e.trace_id, input=cut_text(e.input, profile)) for e in self.examples]
        return self.model_copy(
            update={"description": cut_text(self.description, profile), "examples": examples}
        )


class Offer(Record):
    """The change without some edits, and its own verdict."""

    without: list[int] = Field(description="The positions of the edits that it lacks.")
    verdict_state: VerdictState
    summary: str
    fix: str | None = Field(default=None, description="What to do next, unless the verdict is Ship.")
    confidence: float = Field(description="Above the config's, since the offers share one chance of error.")
    traces: int = Field(description="How many the verdict's cohorts hold.")
    prompt_file: str | None = None
    tools_file: str | None = None
    patch_file: str | None = Field(default=None, description="For git apply, on the working tree.")
    unset: list[str] = Field(default_factory=list, description="The keys to take out of the config.")
    holds_trace_content: bool = Field(description="Whether those files restore text that only traces had.")
    report_file: str = Field(description="Its full report, for whatifd view.")


class Explanation(Section):
    """Which edits did the harm in one run, what broke, and what can ship."""

    schema_version: Literal[1] = 1
    run_id: str
    verdict_state: VerdictState = Field(description="That of the run explained, which stands.")
    summary: str
    edits: list[ExplainedEdit]
    groups: list[Group] = Field(default_factory=list)
    offer: Offer | None = None
    blocked_offers: list[Offer] = Field(
        default_factory=list, description="Those after which the search went on."
    )
    notes: list[str] = Field(default_factory=list)
    stopped: str | None = Field(default=None, description="Why it could not finish, and what to do.")
    search_replays: int = 0
    verdict_replays: int = Field(default=0, description="Both counts include replays taken from the store.")
    spend: Spend | None = None

    @property
    def culprits(self) -> list[ExplainedEdit]:
        return [edit for edit in self.edits if edit.role == "culprit"]

    def cut(self, profile: Profile) -> Self:
        edits, groups = [e.cut(profile) for e in self.edits], [g.cut(profile) for g in self.groups]
        if profile == "minimal":  # It names no trace, tag or tool.
            edits, groups = [edit.model_copy(update={"proof": None}) for edit in edits], []
        return self.model_copy(update={"edits": edits, "groups": groups})

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"
