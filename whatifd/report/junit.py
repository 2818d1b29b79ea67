"""The report as JUnit XML. It fails exactly where the verdict does, so one trace's noise fails nothing."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from whatifd.report import probes, wording
from whatifd.report.data import ReportData
from whatifd.report.terminal import plain_summary
from whatifd.report.text import score, signed, visible


def render(report: ReportData) -> str:
    """One case for the verdict, and one for each probe and each trace of a cohort."""
    name = visible(report.runtime.experiment)
    suite = Element("testsuite", name=f"whatifd.{name}", time=f"{report.runtime.seconds or 0:.3f}")
    verdict = SubElement(suite, "testcase", classname=name, name="verdict")
    if report.verdict_state != "ship":
        tag = "failure" if report.verdict_state == "dont_ship" else "error"
        message = f"{wording.VERDICTS[report.verdict_state]}: {visible(report.summary)}"
        SubElement(verdict, tag, message=message, type=report.verdict_state).text = plain_summary(report)
    _add_probes(suite, report, name)
    _add_traces(suite, report, name)
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(sum(1 for _ in suite.iter(tag))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_probes(suite: Element, report: ReportData, name: str) -> None:
    source = probes.table(report)
    for probe, (title, *cells) in zip(probes.ordered(report), source.rows, strict=True):
        case = SubElement(suite, "testcase", classname=f"{name}.probes", name=visible(title))
        figures = ", ".join(
            f"{key.lower()} {cell}" for key, cell in zip(source.header[1:], cells, strict=True)
        )
        if probe.state != "held":
            tag = {"harmed": "failure", "falling": "error", "broken": "error"}.get(probe.state, "skipped")
            SubElement(case, tag, message=probes.RESULTS[probe.state])
        SubElement(case, "system-out").text = figures


def _add_traces(suite: Element, report: ReportData, name: str) -> None:
    causes = wording.failures_by_case(report)
    epsilon = report.decision_policy.practical_delta_epsilon
    for trace in report.traces:
        group = visible(f"{name}.{trace.cohort}")
        case = SubElement(suite, "testcase", classname=group, name=visible(wording.case_name(trace)))
        scores = (
            f"recorded {wording.arm_score(trace, 'recorded')}, control {score(trace.control)}, "
            f"candidate {score(trace.candidate)}, delta {signed(trace.delta)}"
        )
        movement = wording.movement(trace, epsilon)
        if movement == "missing":
            why = "; ".join(f"{f.arm}: {wording.cause(f)}" for f in causes.get(trace.case, ()))
            SubElement(case, "skipped", message=visible(why or "not scored"))
        elif movement == "worse" and report.verdict_state == "dont_ship":
            SubElement(case, "failure", message=scores, type="worse")
        SubElement(case, "system-out").text = scores
