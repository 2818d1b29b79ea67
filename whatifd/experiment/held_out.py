"""A sample without the traces that were used to pick the candidate."""

from whatifd.errors import SourceError
from whatifd.experiment.selection import Selection
from whatifd.replay.case import Case


class HeldOutSelection(Selection):
    """Probes may still try those traces, since harm of a narrow kind may show on no others."""

    left_out: frozenset[str] = frozenset()

    def take(self, cohort: str, count: int) -> list[list[Case]]:
        wanted = count
        while True:
            drawn = super().take(cohort, wanted)
            kept = [cases for cases in drawn if cases[0].trace.trace_id not in self.left_out]
            if drawn and not kept and len(drawn) < wanted:
                raise SourceError(f"Every trace of the {cohort} cohort has been used already. Add traces.")
            if len(kept) == count or len(drawn) < wanted:
                return kept
            wanted += count - len(kept)
