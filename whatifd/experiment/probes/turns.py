"""The turns that probes try, each made once however many probes find it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from whatifd.base.hashing import digest
from whatifd.config import Config
from whatifd.replay.case import Case
from whatifd.traces.search import Hit, Search
from whatifd.traces.trace import Trace
from whatifd.traces.turns import user_text
from whatifd.verdict.probe_readings import Reading
from whatifd.verdict.slices import slices_of

TurnKey = tuple[str, int]
CasesOf = Callable[[Trace, int], list[Case]]
"""A turn's cases, or none if it cannot be replayed."""


@dataclass(eq=False)
class Turn:
    """One case, or each step of one. Copies under other ids have the same `content`."""

    cases: list[Case]
    cluster: str
    content: str
    slices: tuple[str, ...]
    readings: list[Reading] = field(default_factory=list)

    @property
    def key(self) -> TurnKey:
        return self.cases[0].trace.trace_id, self.cases[0].turn

    @property
    def text(self) -> str:
        return self.cases[0].asked


class Turns:
    def __init__(self, config: Config, search: Search, cases_of: CasesOf) -> None:
        self.search, self._config, self._cases_of = search, config, cases_of
        self._known: dict[TurnKey, Turn | None] = {}

    def add(self, cases: list[Case]) -> Turn:
        case, policy = cases[0], self._config.decision
        trace = case.trace
        # Metadata may be input to a user's runner, or mere ids. The recorded answers tell which.
        answer = case.recorded and case.recorded.text
        is_input = self._config.target.runs_users_code and trace.metadata
        turn = Turn(
            cases,
            cluster=trace.cluster(policy.cluster_key),
            content=digest(
                case.asked if case.turns else user_text(case.messages),
                trace.expected,
                (answer or trace.metadata) if is_input else None,
            ),
            slices=slices_of(trace, policy, [call.name for call in case.recorded_calls]),
        )
        self._known[turn.key] = turn
        return turn

    def of(self, hits: Sequence[Hit]) -> list[Turn | None]:
        """One for each hit, with `None` for a turn that cannot be replayed."""
        keys = [(hit.trace_id, hit.turn) for hit in hits]
        if new := [key for key in keys if key not in self._known]:
            traces = {t.trace_id: t for t in self.search.fetch(dict.fromkeys(name for name, _ in new))}
            for trace_id, number in new:
                cases = self._cases_of(traces[trace_id], number) if trace_id in traces else []
                self._known[trace_id, number] = self.add(cases) if cases else None
        return [self._known[key] for key in keys]

    @property
    def known(self) -> Iterable[Turn]:
        return filter(None, self._known.values())
