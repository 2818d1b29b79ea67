"""The traces that are searched: their turns, their slices, and where to find each again."""

import pickle
import sqlite3
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache, partial

import numpy as np

from whatifd.traces.matching import ranks
from whatifd.traces.messages import SYSTEM_ROLES, text_of
from whatifd.traces.sample import why_passed_over
from whatifd.traces.search.index import WordIndex
from whatifd.traces.search.lines import Lines
from whatifd.traces.search.sources import Block
from whatifd.traces.slices import slice_names
from whatifd.traces.trace import Message, Trace

MOST_SLICES = 50_000
_WHOLE_TO_A_SHELF = 20

Turns = Callable[[Trace], dict[int, list[Message]]]


class Catalog:
    """Traces and turns are numbered from 0 as they are added.

    Attributes:
        trace_of, turn_of: For each turn, its trace's number, and its own within that trace.
        ranks: Each trace's place in the seeded order.
        members, sizes: For each slice, its turns and the number of its traces.
        lost_slices: Whether there were too many slices to keep the rarest.
    """

    def __init__(self, turns: Turns, *, slice_key: str | None, seed: int) -> None:
        # SQLite unlinks a database with no name as it opens it, so not even a crash leaves it behind.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE shelves (data BLOB);"
            "CREATE TABLE traces (number INTEGER PRIMARY KEY, id TEXT, shelf INTEGER, position INTEGER)"
        )
        self._turns, self._seed = turns, seed
        self._key = slice_key and slice_key.removeprefix("metadata.")
        self.words = WordIndex(self._database)
        self.trace_of, self.turn_of, self.ranks = array("I"), array("I"), array("Q")
        self.members: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))
        self.sizes: Counter[str] = Counter()
        self.lost_slices = self._has_lines = False
        self._shelf = lru_cache(4)(self._read_shelf)

    def close(self) -> None:
        self._database.close()

    def add(self, block: Block) -> None:
        """Take the traces that can be replayed."""
        traces, place = block
        if place:
            lines, positions = place
            self._has_lines = True
            self._shelve(lines, zip(positions, traces, strict=True))
        else:
            traces = [trace for trace in traces if not why_passed_over(trace)]
            for start in range(0, len(traces), _WHOLE_TO_A_SHELF):
                some = traces[start : start + _WHOLE_TO_A_SHELF]
                self._shelve(some, enumerate(some))
        if len(self.sizes) > MOST_SLICES:
            self.lost_slices = True
            for name, _ in self.sizes.most_common()[MOST_SLICES // 2 :]:
                del self.sizes[name], self.members[name]

    def id_of(self, number: int) -> str:
        return str(self._database.execute("SELECT id FROM traces WHERE number = ?", [number]).fetchone()[0])

    def number_of(self, trace_id: str) -> int | None:
        (rank,) = ranks([trace_id], self._seed)
        alike = np.flatnonzero(np.asarray(self.ranks) == np.uint64(rank)).tolist()
        return next((number for number in alike if self.id_of(number) == trace_id), None)

    def trace(self, number: int) -> Trace:
        query = "SELECT id, shelf, position FROM traces WHERE number = ?"
        trace_id, shelf, position = self._database.execute(query, [number]).fetchone()
        held = self._shelf(shelf)
        return held.trace(position, trace_id) if isinstance(held, Lines) else held[int(position)]

    def is_sound(self, number: int) -> bool:
        """A trace that was read in part may prove malformed when it is read whole."""
        return not (self._has_lines and why_passed_over(self.trace(number)))

    def _read_shelf(self, shelf: int) -> Lines | list[Trace]:
        (data,) = self._database.execute("SELECT data FROM shelves WHERE rowid = ?", [shelf]).fetchone()
        held: Lines | list[Trace] = pickle.loads(zlib.decompress(data))  # This process wrote it.
        return held

    def _shelve(self, held: Lines | list[Trace], traces: Iterable[tuple[int, Trace]]) -> None:
        placed = [(n, t, turns) for n, t in traces if not t.unreplayable and (turns := self._turns(t))]
        if not placed:
            return
        data = zlib.compress(pickle.dumps(held), 1)
        shelf = self._database.execute("INSERT INTO shelves VALUES (?)", [data]).lastrowid
        rows, texts = [], []
        for number, (position, trace, turns) in enumerate(placed, len(self.ranks)):
            rows.append((number, trace.trace_id, shelf, position))
            texts += self._add_turns(number, trace, turns)
        self.ranks.extend(ranks([trace.trace_id for _, trace, _ in placed], self._seed))
        self._database.executemany("INSERT INTO traces VALUES (?, ?, ?, ?)", rows)
        self.words.add(texts)

    def _add_turns(self, number: int, trace: Trace, turns: dict[int, list[Message]]) -> list[tuple[str, str]]:
        """Returns what the user asked and what the agent answered in each turn."""
        texts, key = [], self._key
        for turn, messages in turns.items():
            asked, answer, tools = [], [], []
            for message in messages:
                if (role := message.get("role")) == "user":
                    asked.append(text_of(message))
                elif role == "assistant":
                    if message.get("content"):
                        answer.append(text_of(message))
                    if calls := message.get("tool_calls"):
                        tools += [call["function"]["name"] for call in calls]
            if not answer and trace.expected:
                answer.append(trace.expected)
            if trace.history_length and not turn:  # A bare "yes" is about what it replies to.
                before = trace.conversation[: trace.history_length][-2:]
                answer += [text_of(m) for m in before if m.get("role") not in (*SYSTEM_ROLES, "tool")]
            for name in slice_names(trace.tags, tools, key, key and trace.metadata.get(key)):
                members = self.members[name]
                if not members or self.trace_of[members[-1]] != number:
                    self.sizes[name] += 1
                members.append(len(self.trace_of))
            texts.append((" ".join(asked), " ".join(answer)))
            self.trace_of.append(number)
            self.turn_of.append(turn)
        return texts
