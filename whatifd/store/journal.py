"""One run's view of the store: what it may reuse, and what it has done so far."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_hex
from typing import Any, Generic, TypeVar

import msgspec

from whatifd.store.database import DAY_S, STALE_DAYS, DamagedError, Database, checksum

T = TypeVar("T")

_REDACTED = b"[key]"
_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass(frozen=True, slots=True)
class Found(Generic[T]):
    """`run` made it. `is_own` marks a result that this run paid for before it was interrupted."""

    value: T
    run: str
    is_own: bool
    is_stale: bool
    is_expired: bool


class Journal:
    """Runs with the same `identity` are the same experiment, so one can resume another.

    `secrets` are cut out of all that is written. An entry that lost one is no longer what was
    computed, and is never read back.
    """

    def __init__(
        self,
        database: Database,
        identity: str,
        *,
        mode: str,
        max_age_days: float,
        resume: bool,
        secrets: Sequence[str] = (),
    ) -> None:
        self._database, self._identity, self._max_age_s = database, identity, max_age_days * DAY_S
        self._mode, self._is_registered = mode, False
        self._secrets = [_encode(secret)[1:-1] for secret in secrets if not secret.isdigit()]
        self.reads = mode in ("auto", "on", "read_only")
        self.writes = mode in ("auto", "on", "refresh")
        self.run_id, self._started = token_hex(8), time.time()
        latest = self._run(
            "SELECT id, started, finished FROM runs WHERE identity = ? ORDER BY started DESC LIMIT 1",
            [identity],
        )
        if latest and not (isinstance(latest[0][0], str) and isinstance(latest[0][1], float)):
            self._start_over()
            latest = []
        self.last_finished: str | None = latest[0][2] if latest else None
        is_unfinished = bool(latest) and not self.last_finished
        self.is_resumed = resume and is_unfinished and latest[0][1] > self._started - self._max_age_s
        if self.is_resumed:
            self.run_id, self._started, _ = latest[0]

    def find(self, key: str, kind: type[T], *, reuse: bool = True, own: bool = False) -> Found[T] | None:
        """This run's own entry, or else the newest that was there when it began.

        A new run that reuses nothing does not look, unless told that the entry is its `own`.
        """
        reuse = reuse and self.reads
        if not (reuse or own or self.is_resumed):
            return None
        rows = self._run(
            "SELECT run, created, checksum, value FROM entries "
            "WHERE key = ?2 AND (run = ?1 OR (?3 AND reusable AND created < ?4)) "
            "ORDER BY run = ?1 DESC, created DESC LIMIT 1",
            [self.run_id, key, reuse, self._started],
        )
        for run, created, expected, value in rows:
            if checksum(key, value) != expected or not isinstance(created, float):
                self._start_over()
                return None
            age_s = self._started - created
            if _REDACTED not in value and (age_s <= self._max_age_s or self._mode == "read_only"):
                with suppress(msgspec.MsgspecError):  # What no longer decodes is computed again.
                    decoded = msgspec.json.decode(value, type=kind)
                    return Found(
                        decoded, run, run == self.run_id, age_s > STALE_DAYS * DAY_S, age_s > self._max_age_s
                    )
        return None

    def keep(self, key: str, kind: str, value: Any, *, reusable: bool = False) -> bool:
        """Write an entry now, and say whether it can be read back.

        One that is not reusable serves only to resume.
        """
        self.register()
        data = _encode(value)
        for secret in self._secrets:
            data = data.replace(secret, _REDACTED)
        is_whole = _REDACTED not in data
        row = [
            key,
            self.run_id,
            kind,
            reusable and is_whole and self.writes,
            time.time(),
            checksum(key, data),
            data,
        ]
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        return is_whole

    def withdraw(self, keys: Sequence[str]) -> None:
        """Keep this run's entries under those keys from other runs."""
        self._run(
            "UPDATE entries SET reusable = 0 WHERE run = ? AND key IN (SELECT value FROM json_each(?))",
            [self.run_id, _encode(keys).decode()],
        )

    def finish(self, signature: str) -> None:
        """Mark the run as ended, and drop what served only to resume it or the ended runs before it."""
        self.register()
        self._run("UPDATE runs SET finished = ? WHERE id = ?", [signature, self.run_id])
        ended = "FROM runs WHERE identity = ? AND finished IS NOT NULL"
        self._run(f"DELETE FROM entries WHERE NOT reusable AND run IN (SELECT id {ended})", [self._identity])
        self._run(f"DELETE {ended} AND started < ?", [self._identity, self._started])
        self._database.close()

    def register(self) -> None:
        """Make this the run that a resume takes up. Writing an entry does so too."""
        if not self._is_registered:
            self._run(
                "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, NULL)",
                [self.run_id, self._identity, self._started],
            )
            self._is_registered = True

    def _run(self, statement: str, values: Sequence[Any]) -> list[Any]:
        try:
            return self._database.run(statement, values)
        except DamagedError:
            self._start_over()
            return self._database.run(statement, values)

    def _start_over(self) -> None:
        self._database.set_aside()
        self._is_registered = False
