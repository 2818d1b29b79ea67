"""One probe's traces: the next ones like its seed, from as many clusters as there are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from whatifd.experiment.probes.seeds import Seed
from whatifd.experiment.probes.turns import Turn, TurnKey, Turns
from whatifd.traces.search import Hit
from whatifd.verdict.probe_readings import SUITE
from whatifd.verdict.probe_results import ProbeResult
from whatifd.verdict.probes import Member, Probe, ProbeRule

_MOST_SCANNED = 300
_MOST_EXAMPLES = 8
# A hit that scores under this share of the best one only has a stray word in common with the seed.
_ON_TOPIC = 0.5


@dataclass(eq=False)
class Stream:
    """`avoided` are turns that it must not take, and whose copies it must not take either.

    `passed_over` are turns that are about its seed, but gave no case.
    """

    seed: Seed
    probe: Probe
    avoided: Sequence[Turn] = ()
    turns: dict[Member, Turn] = field(default_factory=dict)
    passed_over: set[TurnKey] = field(default_factory=set)
    _units: dict[str, TurnKey] = field(default_factory=dict)
    _best_score: float = 0

    @classmethod
    def of(cls, seed: Seed, avoided: Sequence[Turn] = ()) -> "Stream":
        is_direct = seed.kind in ("edit", "changed_tool")
        return cls(seed, Probe(quota=seed.quota, is_ranked=bool(seed.texts), is_direct=is_direct), avoided)

    def add(self, turn: Turn, *, is_named: bool = True) -> None:
        unit = self._units.get(turn.content) or self._units.get(turn.cluster) or turn.key
        self._units.update({turn.content: unit, turn.cluster: unit})
        self.probe.members.append(member := Member(turn.key, unit, turn.readings, is_named))
        self.turns[member] = turn

    def draw(self, count: int, source: Turns, rule: ProbeRule, *, at_hand: Iterable[Turn] = ()) -> list[Turn]:
        """Add up to `count` turns, and return them. Those `at_hand` come first, since they cost nothing."""
        probe, start, spare = self.probe, len(self.turns), []
        own = set(self.turns.values())
        for tried in [turn for turn in at_hand if turn not in own][:count]:
            self.add(tried)
        worse = [
            turn.text for member, turn in self.turns.items() if member.readings and rule.is_worse(member)
        ]
        texts = [*self.seed.texts, *worse[:_MOST_EXAMPLES]]
        found, copies = self._found(source, texts, count), {turn.content for turn in self.avoided}
        # Other turns of a sampled session are new to a sweep, but say little more of the kind that fell in
        # it.
        clusters = {turn.cluster for turn in self.avoided if probe.is_ranked}
        while len(self.turns) < start + count and (next_one := next(found, None)):
            hit, turn = next_one
            is_named = self._is_named(hit)
            if turn is None:
                self.passed_over.update([(hit.trace_id, hit.turn)] if is_named else ())
                continue
            if turn.content in copies or turn.cluster in clusters:
                continue
            if turn.content in self._units or (turn.cluster in self._units and self.seed.kind != "sweep"):
                spare.append(turn)
            else:
                self.add(turn, is_named=is_named)
        if lacking := start + count - len(self.turns):
            probe.is_whole |= not (probe.is_ranked and probe.is_followed)
            for turn in spare[:lacking] if self.seed.slice else ():
                self.add(turn)
            probe.is_dry = len(self.turns) < start + count
        return list(self.turns.values())[start:]

    def result(self, rule: ProbeRule, share: float | None) -> ProbeResult:
        """The figures of a probe that fell are those of the traces that fell together."""
        probe = self.probe
        members = [member for member in probe.core or probe.members if member.readings]
        names = members[0].readings[0].moves if members else ()
        means = {name: round(fmean(member.move(name) for member in members), 12) for name in names}
        name = min(means, key=means.__getitem__, default=SUITE)
        worse = list(filter(rule.is_worse, members))
        ranked = sorted(members, key=lambda member: member.move(name))
        return ProbeResult(
            kind=self.seed.kind,
            seed=self.seed.label,
            state=probe.state,
            share=share,
            traces=len(members),
            worse=len(worse),
            better=sum(map(rule.is_better, members)),
            mean_delta=means.get(name),
            metric=name or None,
            unscored=sum(not any(reading.measured for reading in member.readings) for member in worse),
            trace_ids=list(dict.fromkeys(self.turns[member].key[0] for member in ranked)),
            text=self.seed.texts[0] if self.seed.kind == "edit" and self.seed.texts else None,
        )

    def _is_named(self, hit: Hit) -> bool:
        """A search names the traces that are about an edit. Once one is not, the probe has them all."""
        if not self.probe.is_ranked:
            return True
        if self.probe.is_followed or self.seed.kind != "edit":
            return False
        self._best_score = max(self._best_score, hit.score)
        self.probe.is_whole |= hit.score < _ON_TOPIC * self._best_score
        return not self.probe.is_whole

    def _found(self, source: Turns, texts: Sequence[str], page: int) -> Iterator[tuple[Hit, Turn | None]]:
        search, skip = source.search, {turn.key for turn in (*self.turns.values(), *self.avoided)}
        most = len(skip) + page + _MOST_SCANNED
        while len(skip) < most:
            is_ranked = self.probe.is_ranked
            hits = search.like(texts, page, skip) if is_ranked else search.within(self.seed.slice, page, skip)
            skip.update((hit.trace_id, hit.turn) for hit in hits)
            yield from zip(hits, source.of(hits), strict=True)
            if len(hits) < page:
                return
            page = min(2 * page, 100)
