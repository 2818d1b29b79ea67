"""Running all the probes together, a round at a time."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from whatifd.experiment.probes.governed import governed_tools
from whatifd.experiment.probes.seeds import QUOTA, Plan, Seed, slice_seeds
from whatifd.experiment.probes.stream import Stream
from whatifd.experiment.probes.turns import Turn, TurnKey, Turns
from whatifd.verdict.facts import ProbedSlice
from whatifd.verdict.probe_readings import Reader, Reading
from whatifd.verdict.probe_results import ProbeResult
from whatifd.verdict.probes import Draw, ProbeRule, Retry

_MOST_RECHECKED, _MOST_SIMILAR = 24, 8
_MOST_LISTED = 20
_LEAST_FOR_AN_OUTAGE = 4


class Ask(NamedTuple):
    """How many more readings a turn needs, and whether they need the control in any case."""

    times: int = 0
    is_paired: bool = False


Read = Callable[[Mapping[Turn, Ask]], Awaitable[None]]
"""Adds that many readings to each turn."""


class Prober:
    """`sample` holds the turns of the cohort's sample, each with its reading."""

    def __init__(self, reader: Reader, turns: Turns, sample: Sequence[Turn], read: Read) -> None:
        self._turns, self._sample, self._read, self._policy = turns, sample, read, reader.policy
        self._background: dict[Hashable, list[Reading]] = {turn.key: turn.readings for turn in sample}
        self.rule = ProbeRule(reader, self._background)
        self.streams: list[Stream] = []
        self._open: list[Stream] = []
        self._left_out: list[Seed] = []
        self._asks: dict[Turn, Ask] = {}
        self._bets: list[tuple[Stream, Turn, slice]] = []
        self._rechecked: set[Turn] = set()
        self._leads: list[Turn] = []

    @property
    def found_harm(self) -> bool:
        return any(stream.probe.state == "harmed" for stream in self.streams)

    async def run(self, plan: Plan, suspects: Collection[str] = ()) -> None:
        """Probe the plan's seeds, every slice, and the turns that got worse. The first harm ends it."""
        search, sampled = self._turns.search, Counter(name for turn in self._sample for name in turn.slices)
        governed = {name for seed in plan.seeds for name in governed_tools(seed, search, self._policy)}
        slices = [
            replace(seed, quota=QUOTA) if seed.slice in governed else seed
            for seed in slice_seeds(search.slices, search.total, sampled, [s.slice or "" for s in plan.seeds])
        ]
        self._left_out = [seed for seed in (*plan.seeds, *slices) if not seed.quota]
        # A turn in a rare slice is often in a common one too, so the rare ones choose first.
        for seed in (*plan.seeds, *reversed(slices)):
            if seed.quota:
                probe = self._start(seed).probe
                probe.is_suspect = seed.slice in suspects
                probe.peers = len(slices) if seed.kind == "slice" and seed.slice not in governed else 1
        self._step(self._open)
        sweep = plan.sweep(sampled=len(self._sample), screened=len(self._asks))
        if sweep.quota:
            self._step([self._start(sweep, avoided=[*self._sample, *self._asks])])
        await self._finish(plan)

    def _start(self, seed: Seed, avoided: Sequence[Turn] = ()) -> Stream:
        """A slice starts with what the sample holds of it."""
        stream = Stream.of(seed, avoided)
        for turn in self._sample:
            if seed.slice in turn.slices:
                stream.add(turn)
        self.streams.append(stream)
        self._open.append(stream)
        return stream

    async def _finish(self, plan: Plan) -> None:
        """Go on until every probe has ended, one is harmed, or an outage loses most of a round."""
        while True:
            self._step([stream for stream in self._open if not self._is_waiting(stream)])
            if self.found_harm:
                return
            self._follow_leads(plan)
            if not (self._asks or self._open):
                return
            asks, self._asks = self._asks, {}
            await self._read(asks)
            for stream, turn, new in self._bets:
                stream.probe.bets += turn.readings[new]
            self._bets = []
            lost = sum(turn.readings[-1].is_lost for turn in asks)
            if lost >= _LEAST_FOR_AN_OUTAGE and 2 * lost > len(asks) and self._open:
                return

    def results(self) -> tuple[list[ProbeResult], int]:
        """Those that ran, then the first of those left out; and how many more slices were left out.

        A slice that the sample settled is no probe, and nor is one that another's harm cut short.
        """
        sampled, has_harm = set(self._sample), self.found_harm
        shown = [
            stream
            for stream in self.streams
            if stream.probe.is_in_question
            or stream.seed.kind not in ("slice", "sweep")
            or not sampled.issuperset(stream.turns.values())
            or (stream.seed.kind == "slice" and stream.probe.state != "held")
        ]
        results = [stream.result(self.rule, self._share(stream)) for stream in shown]
        slices = [seed for seed in self._left_out if seed.slice]
        for seed in [*(seed for seed in self._left_out if not seed.slice), *slices[:_MOST_LISTED]]:
            results.append(ProbeResult(kind=seed.kind, seed=seed.label, state="left_out"))
        results = [result for result in results if not (has_harm and result.state == "unfinished")]
        return results, len(slices[_MOST_LISTED:])

    def slice_answers(self) -> dict[str, ProbedSlice]:
        """What `decide` is told of the slices that were in question and did not block."""
        return {
            stream.seed.slice: "no_traces" if self.rule.still_falls(stream.probe) else "cleared"
            for stream in self.streams
            if stream.seed.slice and stream.probe.is_in_question and stream.probe.state == "held"
        }

    def unreplayed_edits(self, reasons: Mapping[TurnKey, str]) -> dict[str, str]:
        """The edits most of whose turns cannot be replayed, each with the commonest reason."""
        edits = {}
        for stream in self.streams:
            why = Counter(reasons[key] for key in sorted(stream.passed_over) if key in reasons)
            if stream.seed.kind == "edit" and why.total() > sum(m.is_named for m in stream.probe.members):
                edits[stream.seed.label] = why.most_common(1)[0][0]
        return edits

    def _share(self, stream: Stream) -> float | None:
        seed, search = stream.seed, self._turns.search
        if seed.slice:
            return search.slices.get(seed.slice, 0) / max(search.total, 1)
        return search.share_like(seed.texts) if seed.texts else None

    def _is_waiting(self, stream: Stream) -> bool:
        return any(turn in self._asks for turn in stream.turns.values())

    def _step(self, streams: Sequence[Stream]) -> None:
        """Ask for what each needs next. One whose new turns were all tried before goes on at once."""
        for stream in list(streams):
            while not self._is_waiting(stream):
                if (step := self.rule.step(stream.probe)) is None:
                    self._open.remove(stream)
                    break
                if isinstance(step, Draw):
                    self._draw(stream, step)
                elif isinstance(step, Retry):
                    for member in step.members:
                        self._ask(stream.turns[member], Ask(1))
                else:
                    for member in stream.probe.core:
                        self._ask(stream.turns[member], Ask(step.times, is_paired=True), stream)

    def _draw(self, stream: Stream, step: Draw) -> None:
        name = None if step.is_paired else stream.seed.slice
        tried = [t for t in self._turns.known if name in t.slices and (t.readings or t in self._asks)]
        for turn in stream.draw(step.traces, self._turns, self.rule, at_hand=tried):
            if stream.seed.kind == "sweep":
                self._background[turn.key] = turn.readings
            if not turn.readings:
                self._ask(turn, Ask(1, step.is_paired), stream)

    def _ask(self, turn: Turn, ask: Ask, stream: Stream | None = None) -> None:
        """Probes that want the same turn share its readings."""
        other = self._asks.get(turn, Ask())
        self._asks[turn] = Ask(max(ask.times, other.times), ask.is_paired or other.is_paired)
        if stream and ask.is_paired:
            self._bets.append((stream, turn, slice(len(turn.readings), len(turn.readings) + ask.times)))

    def _follow_leads(self, plan: Plan) -> None:
        """A turn that got worse is retried. If it keeps failing, a probe looks for more like it."""
        followed = [
            s for s in self.streams if s.probe.is_followed and (s.seed.kind == "similar" or s in self._open)
        ]
        taken = {turn for stream in followed for turn in stream.turns.values()}.union(self._leads)
        fallen = [turn for turn in self._turns.known if self.rule.is_lead(turn.readings)]
        confirmed = [turn for turn in fallen if self.rule.falls.are_confirmed(turn.readings)]
        for turn in sorted(fallen, key=lambda turn: min(turn.readings[0].moves.values())):
            if turn in taken or len(self._leads) == _MOST_SIMILAR:
                continue
            if turn in confirmed:
                self._leads.append(turn)
                stream = self._start(plan.similar(turn.key[0], turn.text, leads=len(confirmed)), [turn])
                self._step([stream])
                taken.update(stream.turns.values() if stream.probe.is_followed else ())
            elif len(turn.readings) > 1 or len(self._rechecked) < _MOST_RECHECKED:
                self._rechecked.add(turn)
                self._ask(turn, Ask(1))
