"""The report that a run returns: the core's, with the features' sections."""

from whatifd.behaviour.records import Behaviour
from whatifd.changes.records import Change
from whatifd.explain.records import Explanation
from whatifd.history.records import History
from whatifd.impact.records import ImpactReport
from whatifd.report.result import BaseReport
from whatifd.report.section import Renderer
from whatifd.review.records import Labels


class Report(BaseReport):
    """The verdict, with its evidence and its method. The object and its JSON have the same names."""

    explanation: Explanation | None = None
    change: Change | None = None
    behaviour: Behaviour | None = None
    labels: Labels | None = None
    impact: ImpactReport | None = None
    history: History | None = None

    @classmethod
    def renderers(cls) -> dict[str, Renderer]:
        from whatifd.behaviour import render as behaviour_render
        from whatifd.changes import render as change_render
        from whatifd.explain import render as explain_render
        from whatifd.history import render as history_render
        from whatifd.impact import render as impact_render
        from whatifd.review import render as labels_render

        return {
            "explanation": explain_render,
            "change": change_render,
            "behaviour": behaviour_render,
            "labels": labels_render,
            "history": history_render,
            "impact": impact_render,
        }
