"""`nox` runs the tests and the linters. `nox --list` shows the rest."""

import shutil
import sys
import tempfile
import venv
from pathlib import Path

import nox

nox.options.sessions = ["tests", "lint"]
nox.options.reuse_venv = "yes"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@nox.session
def tests(session):
    """The default tests: no key, network or GPU."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", "-m", "not external and not slow", *session.posargs)


@nox.session
def slow(session):
    """The rest of the tests that need no key, network or GPU."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", "-m", "slow and not external", *session.posargs)


@nox.session
def lint(session):
    """ruff on all code, strict mypy on the source, and the import layers."""
    session.install("-e", ".[lint,phoenix]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def package(session):
    """Install the last commit as a wheel and by git URL, and run each outside the checkout."""
    scratch, checkout = Path(session.create_tmp()).resolve(), Path.cwd()
    session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, ".")
    wheel = max(scratch.glob("whatifd-*.whl"), key=lambda path: path.stat().st_mtime)
    for origin in (str(wheel), f"git+{checkout.as_uri()}"):
        session.run("pip", "uninstall", "--quiet", "--yes", "whatifd")
        session.install(origin)
        with tempfile.TemporaryDirectory() as outside, session.chdir(outside):
            session.run("whatifd", "demo")
            session.run("whatifd", "view", "-c", "whatifd-demo/configs/demo.yaml", "--no-open")
            session.run(
                "whatifd",
                "init",
                "whatifd-demo/examples/support_agent/traces.jsonl",
                "--runner",
                "--workflow",
            )


@nox.session
def calibration(session):
    """The full simulation of the verdict's error rates. Prints the tables in docs/statistics.md."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "tests.calibration", *session.posargs)


@nox.session
def live_model(session):
    """Verdicts on a real model's answers. Downloads SmolLM2 from Hugging Face."""
    session.install("-e", ".[test]", "torch==2.13.0", "transformers", "accelerate")
    session.run("pytest", "-m", "external", "-s", "tests/live_model", *session.posargs)


@nox.session
def phoenix(session):
    """The Phoenix adapter against a real Phoenix server on loopback."""
    session.install("-e", ".[test]")
    server = Path(session.cache_dir).resolve() / "phoenix-server"
    venv.create(server, with_pip=True)
    python = str(server / ("Scripts" if sys.platform == "win32" else "bin") / "python")
    packages = ["arize-phoenix", "opentelemetry-sdk<1.46"]  # Phoenix 20 fails to import with a later one.
    session.run(python, "-m", "pip", "install", "--quiet", *packages, external=True)
    session.run(
        "pytest", "-m", "external", "tests/traces/formats/test_phoenix.py", env={"PHOENIX_PYTHON": python}
    )


@nox.session
def mlflow(session):
    """A real MLflow server, and the Datadog and Braintrust SDKs on their stand-ins. Needs Linux."""
    session.install("-e", ".[test]")
    home = Path(session.cache_dir).resolve() / "tracers"
    venv.create(home, with_pip=True)
    python = str(home / "bin" / "python")
    packages = ["mlflow", "ddtrace", "datadog-api-client", "braintrust", "anthropic", "openai"]
    session.run(python, "-m", "pip", "install", "--quiet", "--no-compile", *packages, external=True)
    tests = ["pytest", "-m", "external", "tests/traces/live", *session.posargs]
    session.run(*ISOLATED, *tests, env={"TRACERS_PYTHON": python}, external=True)


@nox.session
def frameworks(session):
    """Unmodified agents on real frameworks, gated from outside, and their manifests. Needs Node and npm."""
    session.install("-e", ".[test]", "langchain-openai", "openai-agents")
    home = Path(session.cache_dir).resolve() / "agents"
    venv.create(home, with_pip=True)
    python = str(home / "bin" / "python")
    packages = ["anthropic", "openai-agents", "langgraph", "langchain-openai", "pydantic-ai-slim[openai,mcp]"]
    session.run(python, "-m", "pip", "install", "--quiet", *packages, external=True)
    session.run("npm", "install", "--silent", "--prefix", home, "openai", external=True)
    env = {"AGENTS_PYTHON": python, "AGENTS_NODE_MODULES": str(home / "node_modules")}
    tests = ["tests/agents", "tests/impact/test_frameworks.py"]
    session.run("pytest", "-m", "external", *tests, *session.posargs, env=env)


@nox.session
def languages(session):
    """Agents in ten languages, on their real toolchains, with only loopback. Needs Linux."""
    tools = ["make", "cc", "c++", "go", "rustc", "javac", "kotlinc", "dotnet", "ruby", "php", "curl"]
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        session.error(f"Put these on the PATH: {', '.join(missing)}. conda-forge has them.")
    session.install("-e", ".[test]")
    tests = ["pytest", "-m", "external", "tests/languages", *session.posargs]
    session.run(*ISOLATED, *tests, env={"DOTNET_CLI_TELEMETRY_OPTOUT": "1"}, external=True)


@nox.session
def ray(session):
    """The Ray engine on two real nodes, in a network namespace that has only loopback. Needs Linux."""
    session.install("-e", ".[test,ray]")
    session.run(*ISOLATED, "pytest", "-m", "external", "tests/engines/ray", *session.posargs, external=True)


@nox.session
def gateway(session):
    """Verdicts through LiteLLM's proxy on SmolLM2, with only loopback. Needs Linux and llama-server."""
    if not shutil.which("llama-server"):
        session.error("Put llama.cpp's llama-server on the PATH.")
    session.install("-e", ".[test]")
    home = Path(session.cache_dir).resolve() / "gateway"
    python, model = str(home / "bin" / "python"), home / "smollm2.gguf"
    if not model.exists():  # LiteLLM pins other versions of the SDKs, so it has its own environment.
        venv.create(home, with_pip=True)
        packages = ["litellm[proxy]", "gguf", "huggingface-hub", "ml-dtypes", "safetensors"]
        session.run(python, "-m", "pip", "install", "--quiet", "--no-compile", *packages, external=True)
        session.run(python, "tests/gateway/convert.py", str(model), external=True)
    env = {"GATEWAY_LITELLM": str(home / "bin" / "litellm"), "GATEWAY_MODEL": str(model)}
    tests = ["pytest", "-m", "external", "-s", "tests/gateway", *session.posargs]
    session.run(*ISOLATED, *tests, env=env, external=True)


@nox.session
def firefox(session):
    """The browser tests in Firefox, with only loopback. Needs Linux, and firefox on the PATH."""
    if not (browser := shutil.which("firefox")):
        session.error("Put firefox on the PATH. conda-forge has it.")
    # Playwright drives a plain Firefox by WebDriver BiDi. Release 1.66 needs a command that Firefox 157
    # lacks.
    session.install("-e", ".[test]", "playwright==1.60.*")
    users = (path for path in Path("tests").rglob("test_*.py") if "tests.browsers" in path.read_text("utf-8"))
    tests = ["pytest", *sorted(map(str, users)), *session.posargs]
    session.run(*ISOLATED, *tests, env={"WHATIFD_FIREFOX": browser}, external=True)


@nox.session
def faults(session):
    """500 seeded runs under injected faults."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "tests.faults", *session.posargs)


@nox.session
def mutants(session):
    """Each kind of harm in each set-up, beside a harmless twin."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "tests.mutants", *session.posargs)


@nox.session
def bench(session):
    """Time every feature, and the other tools beside ours. Name areas to run only those."""
    session.install(".[test]")
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def docs(session):
    """Write the reference pages and the JSON Schemas from the code."""
    session.install("-e", ".")
    session.run("python", "-m", "tests.docs.generate")
