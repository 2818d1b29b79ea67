"""The traces that are searched: their turns, their slices, and where to find each again."""

import sqlite3
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import msgspec

from whatifd.traces.messages import text_of
from whatifd.traces.search.index import WordIndex
from whatifd.traces.search.words import name_words, spaced
from whatifd.traces.slices import slice_names
from whatifd.traces.trace import Message, Trace
from whatifd.traces.turns import user_text

_MOST_ASKED, _MOST_ANSWER = 4000, 1500
_MOST_SLICES = 100_000

Skip = Collection[str | tuple[str, int]]


@dataclass(frozen=True)
class Hit:
    """A turn, numbered as `Case.turn` is. Scores compare only within one search, and are 0 in a slice."""

    trace_id: str
    turn: int
    score: float = 0


class Catalog:
    def __init__(self, slice_key: str | None) -> None:
        # SQLite unlinks a database with no name as it opens it, so not even a crash leaves it behind.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE traces (number INTEGER PRIMARY KEY, id TEXT, place BLOB)")
        self._slice_key = slice_key
        self.words = WordIndex(self._database)
        self.total = 0
        self.trace_of, self.turn_of = array("I"), array("I")
        self.sizes: Counter[str] = Counter()
        self.members: dict[str, array[int]] = {}

    def close(self) -> None:
        self._database.close()

    def add(self, entries: Iterable[tuple[Trace, dict[int, list[Message]]]]) -> None:
        rows, texts = [], []
        for trace, turns in entries:
            sliced: set[str] = set()
            for turn, messages in turns.items():
                replies = [message for message in messages if message.get("role") == "assistant"]
                tools = [call["function"]["name"] for m in replies for call in m.get("tool_calls") or ()]
                for name in slice_names(trace, self._slice_key, tools):
                    self.members.setdefault(name, array("I")).append(len(self.trace_of))
                    sliced.add(name)
                answer = " ".join(map(text_of, replies)) or trace.expected or ""
                texts.append(
                    (
                        spaced(user_text(messages)[:_MOST_ASKED])[:60000],
                        spaced(answer[:_MOST_ANSWER])[:60000],
                        " ".join(map(name_words, dict.fromkeys(tools)))[:_MOST_ANSWER],
                    )
                )
                self.trace_of.append(self.total)
                self.turn_of.append(turn)
            self.sizes.update(sliced)
            rows.append((self.total, trace.trace_id, msgspec.json.encode(trace, enc_hook=str)))
            self.total += 1
        self._database.executemany("INSERT INTO traces VALUES (?, ?, ?)", rows)
        self.words.add(texts)

    def finish(self) -> None:
        self._database.execute("CREATE INDEX by_id ON traces (id)")
        self._database.commit()

    def hits(self, scored: Iterable[tuple[int, float]], skip: Skip) -> Iterator[Hit]:
        for number, score in scored:
            query = "SELECT id FROM traces WHERE number = ?"
            (trace_id,) = self._database.execute(query, [self.trace_of[number]]).fetchone()
            if trace_id not in skip and (trace_id, self.turn_of[number]) not in skip:
                yield Hit(trace_id, self.turn_of[number], float(score))

    def trace(self, trace_id: str) -> Trace | None:
        row = self._database.execute("SELECT place FROM traces WHERE id = ?", [trace_id]).fetchone()
        return msgspec.json.decode(row[0], type=Trace) if row else None
