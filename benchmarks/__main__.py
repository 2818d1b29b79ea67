"""Runs the benchmarks that are named, or all of them: `nox -s bench -- fork peers`."""

import subprocess
import sys

AREAS = "fork commands peers dollars verdict runners relay sources formats impact history reports review"

for area in sys.argv[1:] or AREAS.split():
    print(f"\n## {area}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{area}"], check=True)
