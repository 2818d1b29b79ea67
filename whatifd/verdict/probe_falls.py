"""Whether a turn's fall is an accident of replay, which its own retries show for less than new turns do."""

from collections.abc import Collection, Sequence
from math import prod

from whatifd.verdict.probe_readings import Reading

# How often a harmed turn is taken to fail, and the range of what the sample may say of any other.
_HARMED = 0.7
_LEAST_NOISE, _MOST_NOISE = 0.03, 0.2
# The odds of harm at which a fall is let go, and at which it is worth new turns.
_CLEARED, _CONFIRMED = 1.5, 100


class Falls:
    """The noisier the `sample`, the less a fall says: more must confirm it, and fewer good tries clear it."""

    def __init__(self, limit: float, sample: Collection[Reading]) -> None:
        self._limit = limit
        # Chance moves as many turns up as down, and a real effect adds to only one of the two.
        gains = sum(max(reading.moves.values()) > limit for reading in sample)
        moved = min(gains, sum(map(self.fell, sample)))
        self._noise = min(max(moved / max(len(sample), 1), _LEAST_NOISE), _MOST_NOISE)

    def fell(self, reading: Reading) -> bool:
        return min(reading.moves.values()) < -self._limit

    def is_steady(self, readings: Sequence[Reading]) -> bool:
        """Whether the first reading fell, and the candidate has not done well since."""
        is_real = bool(readings) and self.fell(readings[0]) and not readings[0].is_lost
        return is_real and not any(map(self._did_well, readings[1:]))

    def is_accident(self, readings: Sequence[Reading]) -> bool:
        return len(readings) > 1 and self.fell(readings[0]) and self._odds(readings) <= _CLEARED

    def are_confirmed(self, *turns: Sequence[Reading]) -> bool:
        return self._odds([reading for readings in turns for reading in readings]) >= _CONFIRMED

    def _did_well(self, reading: Reading) -> bool:
        return reading.has_room and not self.fell(reading)

    def _odds(self, readings: Sequence[Reading]) -> float:
        """The likelihood ratio of harm to chance (Wald). A try that both arms fail says nothing."""
        good, bad = (1 - _HARMED) / (1 - self._noise), _HARMED / self._noise
        return prod(bad if self.fell(each) else good if each.has_room else 1 for each in readings)
