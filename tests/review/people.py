"""An agent whose harm the judge misses, and scripted stand-ins for the person who labels."""

import subprocess
from contextlib import contextmanager
from itertools import cycle

from tests.conftest import COMMAND
from tests.standins.anthropic import text
from whatifd.review.sitting import Sitting


def agent(body):
    tone = "Rude" if "kind" in text(body.get("system")) else "Polite"
    return f"{tone} answer to: {text(body['messages'][-1]['content'])}"


def sit(kept, answers, **options):
    """Answers from what the browser is sent: - for the polite output, + for the other, = and ? for skip."""
    sitting = Sitting(kept.project, kept.report, **{"count": len(answers), **options})
    for _, answer in zip(sitting.queue, cycle(answers)):
        pair = sitting.state()["pair"]
        sides = ["first", "second"] if "Polite" in pair["outputs"][0]["text"] else ["second", "first"]
        sitting.answer(pair["key"], dict(zip("-+=?", [*sides, "same", "skip"], strict=True))[answer])
    return kept.refresh()


@contextmanager
def reviewing(folder, *arguments):
    """The running command, and the address that it printed."""
    command = [COMMAND, "review", "--no-open", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()
