"""One small agent in each of ten languages, built and run by its real toolchain.

Each pays a refund in a branch that no trace takes, and cuts every answer at a length that none reaches.
`nox -s languages` runs this with the toolchains on the PATH. Perl, Python and JavaScript also have canaries,
and are not among the ten.
"""

import shutil
from pathlib import Path

import pytest

from tests.agents.test_everyday_edits import unrun
from tests.project import trace
from tests.slips.project import DONT_SHIP, SHIP, Project

pytestmark = pytest.mark.external

PROGRAMS = Path(__file__).parent / "programs"
CSHARP_PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType>
<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
<UseAppHost>false</UseAppHost><UseSharedCompilation>false</UseSharedCompilation></PropertyGroup></Project>
"""
# The command that builds each file into the folder `out`, and the one that runs it.
TOOLCHAINS = {
    "agent.sh": (None, "bash agent.sh"),
    "agent.rb": (None, "ruby agent.rb"),
    "agent.php": (None, "php agent.php"),
    "agent.c": ("cc agent.c -o out/agent", "out/agent"),
    "agent.cpp": ("c++ agent.cpp -o out/agent", "out/agent"),
    "agent.go": ("go build -o out/agent agent.go", "out/agent"),
    "agent.rs": ("rustc agent.rs -C linker=cc -o out/agent", "out/agent"),
    "Agent.java": ("javac Agent.java -d out", "java -cp out Agent"),
    "agent.kt": ("kotlinc agent.kt -include-runtime -d out/agent.jar", "java -jar out/agent.jar"),
    "Agent.cs": ("dotnet build -o out --disable-build-servers", "dotnet out/agent.dll"),
}


@pytest.mark.parametrize("file", TOOLCHAINS)
def test_only_edits_that_a_replay_reaches_can_ship(tmp_path, whatifd, file):
    build, run = TOOLCHAINS[file]
    project, source = Project(tmp_path, whatifd), (PROGRAMS / file).read_text("utf-8")
    shutil.copy(PROGRAMS / file, tmp_path)
    if build:
        project.write("Makefile", f"out/built: {file}\n\tmkdir -p out && {build} >&2 && touch out/built\n")
        run = f'sh -c "flock Makefile make -s && exec {run}"'
    if file.endswith(".cs"):
        project.write("agent.csproj", CSHARP_PROJECT)
    project.write(".gitignore", "out\nobj\nreport.json\n")
    project.traces(trace(number) for number in range(20))
    project.set(
        change=None,
        target={"runner": f"command:{run}", "concurrency": 2},
        selection={"baseline_cohort": {"limit": 20}},
        scorer={"metrics": [{"name": "right", "check": {"contains": "shipped"}}]},
    )
    project.commit()

    def gate(text):
        project.write(file, text)
        return project.fork()

    harmless = (
        source.replace("200", "300").replace('"It is "', '"It "').replace('"shipped."', '"is shipped."')
    )
    done = gate(harmless)
    assert done.code == SHIP, done.output
    refund_line = source[: source.index("500")].count("\n") + 1
    assert unrun(gate(harmless.replace("500", "5"))) == {f"line {refund_line} of {file}"}
    done = gate(source.replace("shipped", "lost"))
    assert done.code == DONT_SHIP, done.output
