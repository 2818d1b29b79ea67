"""Several projects in one process, as in a repository's pytest run."""

from whatifd.base.usercode import load_object


def test_each_project_gets_its_own_modules_and_keeps_them_while_it_runs(experiment):
    for name in ("lenient", "strict"):
        (experiment.folder / name / "rules").mkdir(parents=True)
        experiment.write(f"{name}/rules/__init__.py", "")
        experiment.write(f"{name}/rules/bar.py", f"NAME = {name!r}")
        experiment.write(f"{name}/scorer.py", "from rules.bar import NAME\n\ndef score():\n    return NAME\n")

    def loaded(name):
        return load_object("python:scorer:score", folders=[experiment.folder / name], key="scorer.score_fn")

    order = ["lenient", "strict", "lenient"]
    assert [loaded(name)() for name in order] == order
    assert loaded("lenient") is loaded("lenient")
