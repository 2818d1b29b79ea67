"""docs/findings.md has every finding code in the source, and no other."""

import ast
import re
from collections import Counter
from importlib import import_module
from typing import get_args

from tests.conftest import ROOT
from whatifd.verdict.outcome import Resource
from whatifd.verdict.records import Severity

# A stopped run reports its cause as a finding.
MAKERS = {"Finding", "_finding", "finding", "RunStoppedError", "stop_run"}
PLACEHOLDERS = {"resource": get_args(Resource), "suite.status": ("warning", "critical")}
# These modules choose a code far from its finding, so any text in them that is shaped like a code is one.
CHOOSERS = {
    "verdict.assess": (),
    "verdict.rules": (),
    "verdict.floor": ("session_id",),
    "verdict.pitfalls": ("regression_check",),
    "verdict.fixed_set.cases": (),
    "verdict.fixed_set.draws": (),
    "verdict.fixed_set.mean": (),
    "verdict.fixed_set.trial": (),
}
# Each other place that makes a finding from a variable, with the codes that arise nowhere else.
PASSED_ON = {
    ("compare.assemble", "stop.code"): (),
    ("compare.entrant", "_REFUSALS[status]"): (),
    ("experiment.run", "stop.code"): (),
    ("models.throttle", "fault.code"): ("rate_limited", "service_unavailable"),
    ("replay.runners.children", "*json.loads(self._stop_file.read_bytes())"): (),
    ("replay.workers.startup.barring", "*entered.stop"): (),
    ("replay.workers.startup.barring", "*rules['bypass']"): (),
    ("replay.workers.startup.barring", "*stop"): (),
    ("replay.workers.startup.marks", "*reason"): (),
    ("verdict.explain", "code"): (),
    ("verdict.fixed_set.words", "found.code"): (),
    ("verdict.fixed_set.words", "mean.harm"): (),
}


def code_arguments(tree):
    """The expression that gives the code, in each call that makes a finding or a stop."""
    helpers = {n.name: n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name in MAKERS}
    helpers = {name: n for name, n in helpers.items() if "code" in [each.arg for each in n.args.args]}
    inside = {id(node) for helper in helpers.values() for node in ast.walk(helper)}
    for call in ast.walk(tree):
        name = isinstance(call, ast.Call) and ast.unparse(call.func)
        if name not in MAKERS or id(call) in inside:
            continue
        if name in helpers:
            at = [each.arg for each in helpers[name].args.args].index("code")
        elif name.endswith("finding"):  # A helper with codes of its own.
            continue
        else:
            at = 0
        yield next((each.value for each in call.keywords if each.arg == "code"), None) or call.args[at]


def values(node, module):
    match node:
        case ast.Constant(value):
            return [value]
        case ast.IfExp(_, body, orelse):
            return [*values(body, module), *values(orelse, module)]
        case ast.JoinedStr([ast.FormattedValue(part), ast.Constant(ending)]):
            return [word + ending for word in PLACEHOLDERS[ast.unparse(part)]]
        case ast.Name(name) if name.isupper():
            return [getattr(import_module(f"whatifd.{module}"), name)]
    # A KeyError here is a new way to pass a code on: add it to PASSED_ON, and its origin to CHOOSERS.
    return () if module in CHOOSERS else PASSED_ON[module, ast.unparse(node)]


def codes_in_source():
    codes = set()
    for path in (ROOT / "whatifd").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "whatifd").with_suffix("").parts)
        tree = ast.parse(path.read_text(encoding="utf-8"))
        codes.update(code for node in code_arguments(tree) for code in values(node, module))
        if module in CHOOSERS:
            texts = {str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            texts -= {*CHOOSERS[module], *get_args(Severity)}
            codes.update(text for text in texts if re.fullmatch(r"[a-z]+(_[a-z]+)+", text))
    return codes


def test_the_page_has_each_finding_code_once_and_no_other():
    tables = (ROOT / "docs/findings.md").read_text(encoding="utf-8").partition("\n## ")[2]
    cells = re.findall(r"^\| (`.*?) \|", tables, re.M)
    listed = Counter(code for cell in cells for code in re.findall(r"`(.*?)`", cell))
    assert listed == Counter(codes_in_source())
