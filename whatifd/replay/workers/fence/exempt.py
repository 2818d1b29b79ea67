"""The programs that the fence lets through."""

import re
from pathlib import Path

import psutil

_STARTUP = str(Path(__file__).resolve().parents[1] / "startup")
# These fetch packages, and run the agent in another process. Each starts with the executable's name.
_BUILDS = re.compile(
    r"(?:go|cargo|rustup|git|git-(?:remote-https?|lfs)|uvx?|dotnet (?:run|build|restore|publish))(?: |$)"
    r"|ruby[\d.]*(?: -x)? (?:\S*/)?bundler?[\d.]*(?: install\b|$)"
    r"|php[\d.]* (?:\S*/)?composer(?:\.phar)? install\b"
    r"|java .*\b(?:org\.gradle\.(?:wrapper|launcher)|gradle-wrapper\.jar|gradle-\w+-cli-main)"
    r"|dotnet .*\bMSBuild\.dll"
)
_WATCHED_PYTHON = re.compile(r"python(?!2|3\.[0-8]\b)[\d.]*t?", re.IGNORECASE)
# -W and -X take a value, and -c and -m end Python's own options.
_WITHOUT_STARTUP = re.compile(r"(?:-[^cmWX\s]*[WX] ?\S+ |-[^cmWX\s]+ )*-[^cmWX\s]*[SEI]")


def is_exempt(process: psutil.Process) -> bool:
    """Python and Node are watched from within, where a model call can be told from other requests."""
    name, arguments = Path(process.exe()).name, process.cmdline()[1:]
    if _WATCHED_PYTHON.fullmatch(name):
        is_on_path = _STARTUP in process.environ().get("PYTHONPATH", "")
        return is_on_path and not _WITHOUT_STARTUP.match(" ".join(arguments))
    if name in ("node", "nodejs"):
        return _STARTUP in process.environ().get("NODE_OPTIONS", "")
    return bool(_BUILDS.match(" ".join([name, *arguments])))
