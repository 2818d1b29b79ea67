"""The keys and passwords in this process, in commands and in URLs, which are never written anywhere."""

import os
import re
import shlex
from itertools import groupby

_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?:KEYS?|TOKEN|_PASS|_PWD|_PAT|AUTH|AUTHORIZATION|HEADERS|DSN)(?:_|$)"
)
_POINTER_NAME = re.compile(r"_(?:FILE|PATH|DIR|SOCK|URL|HOST|NAME|MODE|TYPE)$|^GIT_CONFIG_KEY")
URL_PASSWORD = re.compile(r"(?<=://)[^\s/@:]*:([^\s/@]+)(?=@)")
_HEADER_TOKEN = re.compile(r"(?:Bearer|Basic)(?: |%20)([^\s,]+)")
_SHORTEST = 8
_SCRIPT = re.compile(r"[\w./-]+\.(py|[cm]?[jt]s|rb|sh|jar|php|go)")
_URL = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*://)(?:[^\s?]*@|[^\s/]*@)?(?P<place>[^\s?#;&'\"]*)[^\s'\"]*")
_LINK = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#@]+)([^?#;]*)[^?#]*(?:\?([^#]*))?(?:#([^?]*)(?:\?(.*))?)?")
_LINK_PARAMETER = re.compile(
    r"((selected[_-]?)?(trace|span|observation|project|run)([_-]?id)?|peek)=[\w-]+", re.I
)


def credentials() -> list[str]:
    """The values of this process's secret-looking environment variables, longest first."""
    found: set[str] = set()
    for name, value in os.environ.items():
        found.update(URL_PASSWORD.findall(value))
        name, value = name.upper(), value.strip()
        # A short word under a name like SORT_KEY is a setting, and would be cut out of every sentence.
        is_setting = "KEY" in name and len(value) < 16 and value.replace("_", "").isalpha()
        if _SECRET_NAME.search(name) and not _POINTER_NAME.search(name) and not is_setting:
            found.update([value, *_HEADER_TOKEN.findall(value)])
    return sorted((value for value in found if len(value) >= _SHORTEST), key=len, reverse=True)


def shown_command(command: str) -> str:
    """A command's program and scripts. Any other word may be a secret, whatever its flag is called."""
    try:
        words = shlex.split(command)
    except ValueError:
        return "..."
    kept = (
        word if _SCRIPT.fullmatch(word) or (not position and re.fullmatch(r"[\w./-]+", word)) else "..."
        for position, word in enumerate(words)
    )
    return " ".join(word for word, _ in groupby(kept))


def with_bare_urls(text: str) -> str:
    """The text with each URL cut down to its host and path."""
    return _URL.sub(r"\g<scheme>\g<place>", text) if "://" in text else text


def shown_link(url: str | None, trace_id: str) -> str | None:
    """A link to a trace without its login, and with only those parameters that say which trace it is."""
    if not (match := _LINK.fullmatch(url or "")):
        return None
    scheme, host, path, query, route, route_query = match.groups("")
    # A password with / ? or # in it ends the host early, and cannot be told from the rest.
    if "@" in path + route or (":" in host and "@" in query + route_query):
        return None

    def naming(parameters: str) -> str:
        kept = [
            p for p in parameters.split("&") if _LINK_PARAMETER.fullmatch(p) or p.endswith(f"={trace_id}")
        ]
        return f"?{'&'.join(kept)}" if kept else ""

    page = f"#{route}{naming(route_query)}" if re.fullmatch(r"/[\w/-]*", route) else ""
    return f"{scheme}{host}{path}{naming(query)}{page}"
