"""Ways to break the product, so that each check fails. Each runs in the command, before it starts."""

import os
import subprocess
import sys
import time
from pathlib import Path


def _score_everything(score_of):
    from whatifd.scoring.scorer import Scorer
    from whatifd.scoring.values import Grade

    async def rate(self, metric, case, *, stored=None):
        return Grade(values={"": score_of(case.replayed_output.text)})

    Scorer.rate = rate


def ignore_the_judge():
    _score_everything(lambda answer: 1.0)


def fail_the_candidate():
    _score_everything(lambda answer: float("candidate" not in answer))


def pass_only_the_harm():
    _score_everything(lambda answer: float("other" not in answer))


def ship_the_wrong_offer():
    """The search takes the first edit for the harmful one, and the offer ships whatever its verdict."""
    from whatifd.explain import offers
    from whatifd.explain.oracle import Replays

    ask = Replays.__call__

    async def swapped(self, asks):
        return await ask(
            self, [(frozenset({0: 1, 1: 0}.get(n, n) for n in kept), case) for kept, case in asks]
        )

    Replays.__call__, offer = swapped, offers.Offer
    offers.Offer = lambda **fields: offer(**fields | {"verdict_state": "ship"})


def raise_a_bug():
    _score_everything(lambda answer: 1 / 0)


def print_the_answers():
    terminal = os.dup(1)  # The command sends what a scorer prints to a log.
    _score_everything(lambda answer: float(os.write(terminal, answer.encode()) > 0 and "Good" in answer))


def crash_at_the_start():
    raise RuntimeError


def hang():
    time.sleep(600)


def leave_a_process():
    subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def store_nothing():
    from whatifd.store.journal import Journal

    Journal.keep = lambda *_, **__: None


def write_half_reports():
    from whatifd.report import publish

    def write(path, text):
        path.parent.mkdir(exist_ok=True)
        Path(path).write_text(text[: len(text) // 2] if path.suffix == ".md" else text, encoding="utf-8")

    publish.write_whole = write


def do_three_wrongs():
    """None of these hides another, so one run shows them all."""
    print_the_answers()
    leave_a_process()
    write_half_reports()


def refuse_to_resume():
    sys.argv += ["--set", "budget.max_model_calls=0", "--set", "target.repeats=2"] * ("--resume" in sys.argv)
