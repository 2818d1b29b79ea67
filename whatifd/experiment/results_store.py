"""A run's replays, scores and judge calls in the store, with counts of what was reused."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import TypeVar

from whatifd.base.faults import Fault
from whatifd.errors import RunStoppedError
from whatifd.experiment.keys import Keys
from whatifd.experiment.outage_gaps import is_lost
from whatifd.models.budget import Budget
from whatifd.models.call import Reply, Request
from whatifd.models.prices import Prices
from whatifd.models.wire import WireReply
from whatifd.replay.case import Replay
from whatifd.replay.runners.runner import AnyReply, was_refused
from whatifd.scoring.judge import Ask
from whatifd.scoring.values import Grade
from whatifd.store.journal import Found, Journal

T = TypeVar("T", Replay, Grade)
_Used = TypeVar("_Used", Replay, Grade, Reply, WireReply)


class ResultStore:
    """`counts` has the fields of a `CacheSummary`."""

    def __init__(
        self,
        journal: Journal,
        budget: Budget,
        prices: Prices | None = None,
        *,
        is_on: bool,
        reuses_calls: bool,
    ) -> None:
        self._reuses_calls, self._prices = reuses_calls, prices or Prices()
        self.journal, self._budget, self._is_on = journal, budget, is_on
        self.counts = Counter[str]()
        self._replay_keys: defaultdict[str, list[str]] = defaultdict(list)
        self._not_kept = Counter[str]()
        self._counted: set[str] = set()

    def find_replay(self, variant: str, key: str, *, reuse: bool) -> Found[Replay] | None:
        self._replay_keys[variant].append(key)
        found = self.find(key, "replay", Replay, reuse=reuse)
        self._not_kept[variant] += bool(found and found.value.fault and found.value.fault.kind == "error")
        return found

    def keep_replay(self, variant: str, key: str, replay: Replay, *, reusable: bool) -> None:
        is_kept = self.keep(key, "replay", replay, reusable=reusable)
        self._not_kept[variant] += not (is_kept or _came_from_outside(replay.fault))

    def find_call(self, key: str, shape: type[AnyReply]) -> tuple[AnyReply, str] | None:
        found = self._read(key, shape, reuse=self._reuses_calls)
        if found and found.is_own and key not in self._counted:  # As the unbroken run would have.
            self._counted.add(key)
            self._budget.charge(found.value.usage)
        elif found:
            self.note_age(found.is_stale, found.is_expired)
        return (found.value, found.run) if found else None

    def keep_call(self, key: str, reply: WireReply | Reply) -> str:
        self._counted.add(key)
        self.write(key, "call", reply, reusable=self._reuses_calls)
        return self.journal.run_id

    def find_turn(self, key: str) -> Replay | None:
        found = self._read(key, Replay, reuse=False)
        if found and found.value.usage and key not in self._counted:  # As the unbroken run would have.
            self._counted.add(key)
            self._budget.charge(found.value.usage)
        return found.value if found else None

    def keep_turn(self, key: str, turn: Replay) -> None:
        self._counted.add(key)
        self.write(key, "call", turn, reusable=False)

    def withdraw_flaky_variants(self, *, most: float) -> None:
        """Errors and redacted outputs are replayed again, so reusing the rest would show fewer in each run.

        `most` is the share of a variant's replays that may be such.
        """
        for variant, keys in self._replay_keys.items():
            if self._not_kept[variant] > len(keys) * most:
                self.journal.withdraw(keys)

    def find(self, key: str, kind: str, shape: type[T], *, reuse: bool) -> Found[T] | None:
        found = self._read(key, shape, reuse=reuse)
        if found and found.is_own and key not in self._counted:  # As the unbroken run would have.
            self._counted.add(key)
            self._count_miss(kind, is_reusable=reuse and _is_a_result(found.value))
            if found.value.usage:
                self._budget.charge(found.value.usage)
            if isinstance(found.value, Replay) and found.value.user_usage:
                self._budget.charge(found.value.user_usage)
        elif found and reuse and self.journal.reads:  # Otherwise this session made it, for another candidate.
            self.counts[f"{kind}_hits"] += 1
            self.note_age(found.is_stale, found.is_expired)
        return found

    def keep(self, key: str, kind: str, value: T, *, reusable: bool) -> bool:
        """Whether a later run can have it as it is.

        A resumed run keeps a fault too, unless it came from outside.
        """
        is_result = _is_a_result(value)
        self._counted.add(key)
        self._count_miss(kind, is_reusable=reusable and is_result)
        if _came_from_outside(value.fault):
            return False
        return self.write(key, kind, value, reusable=reusable and is_result) and is_result

    def write(self, key: str, kind: str, value: object, *, reusable: bool) -> bool:
        try:
            return self.journal.keep(key, kind, value, reusable=reusable)
        except RunStoppedError as stop:
            self._budget.halt(stop)
            raise

    def note_age(self, is_stale: bool, is_expired: bool) -> None:
        self.counts.update(stale_hits=int(is_stale), expired_hits=int(is_expired))

    def _read(self, key: str, shape: type[_Used], *, reuse: bool) -> Found[_Used] | None:
        found = self.journal.find(key, shape, reuse=reuse, own=key in self._counted)
        if not (found and (stored := found.value.usage)):
            return found
        usage = self._prices.corrected(stored)
        return found if usage == stored else replace(found, value=replace(found.value, usage=usage))

    def _count_miss(self, kind: str, *, is_reusable: bool) -> None:
        self.counts.update(
            {f"{kind}_misses": int(self._is_on), "writes": int(self.journal.writes and is_reusable)}
        )


class JudgeCalls:
    """The calls to the judge that a `score_fn` makes for one output."""

    def __init__(self, store: ResultStore, keys: Keys, trace_id: str) -> None:
        self._store, self._keys, self._trace_id = store, keys, trace_id
        self._times_asked = Counter[str]()
        self._new: dict[str, Reply] = {}

    async def ask(self, request: Request, send: Ask) -> Reply | Fault:
        # A function that asks one question several times wants several opinions.
        first = self._keys.judge_call(request, self._trace_id, 0)
        key = self._keys.judge_call(request, self._trace_id, self._times_asked[first])
        self._times_asked[first] += 1
        if found := self._store.journal.find(key, Reply):
            self._store.note_age(found.is_stale, found.is_expired)
            return found.value
        reply = await send(request)
        if isinstance(reply, Reply):
            self._new[key] = reply
        return reply

    def keep(self) -> None:
        """Call this once the replies have led to a score. Others would fail again in every run."""
        for key, reply in self._new.items():
            self._store.write(key, "call", reply, reusable=True)


def _came_from_outside(fault: Fault | None) -> bool:
    return is_lost(fault) or was_refused(fault)


def _is_a_result(value: Replay | Grade) -> bool:
    """A call that the recording lacks is what the agent chose to do. No other fault is ever reused."""
    return value.fault is None or value.fault.code == "tool_cache_miss"
