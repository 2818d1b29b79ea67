"""A report's section on behaviour."""

from typing import Literal, Self

from pydantic import Field

from whatifd.base.record import Record
from whatifd.config.reporting import Profile
from whatifd.report.privacy import excerpt
from whatifd.report.section import Section

Measure = Literal["tool", "tool_calls", "answer_length", "errors"]


class Move(Record):
    """One figure that moved beyond noise. `tool` and `errors` are shares of replays, and the rest means."""

    measure: Measure
    cohort: str
    tool: str | None = None
    is_unknown_tool: bool = Field(False, description="Only a model's output has its name, so it is content.")
    control: float
    candidate: float
    cases: int = Field(description="Those that show it in both arms.")


class Behaviour(Section):
    """What the candidate does differently. It has no part in the verdict."""

    measured: list[Measure] = Field(description="What the inputs could show.")
    moves: list[Move]

    def cut(self, profile: Profile) -> Self:
        if profile == "forensic":
            return self
        moves = [move for move in self.moves if not (move.tool and profile == "minimal")]
        unknown = dict.fromkeys(move.tool for move in moves if move.tool and move.is_unknown_tool)
        shown = {
            name: excerpt(name) if profile == "review" else f"(unknown name {number})"
            for number, name in enumerate(unknown, 1)
        }
        moves = [move.model_copy(update={"tool": shown.get(move.tool or "", move.tool)}) for move in moves]
        measured = [measure for measure in self.measured if (measure, profile) != ("tool", "minimal")]
        return self.model_copy(update={"moves": moves, "measured": measured})
