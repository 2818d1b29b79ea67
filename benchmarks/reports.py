"""Writing and opening reports of 500, 5,000 and 50,000 traces."""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.timing import WHATIFD, row, timed
from tests.report.samples import full_report
from whatifd.report.privacy import apply_profile
from whatifd.report.publish import keep_report, write_reports

FILLER = "The parcel left our depot on Monday and should be with you soon. " * 3


def measure(work, function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    print(
        f"| {work} | {time.perf_counter() - wall:.3f} s | {time.process_time() - cpu:.3f} s CPU | |",
        flush=True,
    )
    return result


def in_browser(size, path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        steps = {
            f"load {path.stat().st_size / 1e6:.0f} MB": lambda: page.goto(path.as_uri(), timeout=300_000),
            "sort": lambda: page.click("[data-key=name]"),
            "first search": lambda: page.fill("#search", "voucher"),
            "next search": lambda: page.fill("#search", "voucher 12"),
            "open a trace": lambda: page.locator(".opener").first.click(),
        }
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            print(
                f"| {size:,} traces: Chromium, {name} | {time.perf_counter() - start:.2f} s | | |", flush=True
            )


def main():
    print("| work | time | CPU | memory |\n| --- | --: | --: | --: |")
    for size in (500, 5_000, 50_000):
        full = full_report(size=size, note=FILLER)
        with tempfile.TemporaryDirectory() as name:
            folder, label = Path(name), f"{size:,} traces:"
            kept = measure(f"{label} keep the full report", keep_report, folder, full)
            measure(f"{label} review profile", apply_profile, full, "review")
            report = measure(f"{label} default profile", apply_profile, full, "default")
            measure(f"{label} terminal summary", str, report)
            for kind in ("json", "md", "html", "junit", "csv"):
                measure(f"{label} {kind}", write_reports, report, {kind: folder / kind})
            del full, report
            row(f"{label} `whatifd show`", timed([WHATIFD, "show", "t1"], cwd=folder))
            row(f"{label} `whatifd view`", timed([WHATIFD, "view", "--no-open"], cwd=folder))
            if shutil.which("chromium"):
                in_browser(size, kept.with_suffix(".html"))


if __name__ == "__main__":
    main()
