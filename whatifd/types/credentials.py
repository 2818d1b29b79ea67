"""The keys and passwords that this process holds, which are never written anywhere."""

import os
import re

_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?:KEYS?|TOKEN|_PASS|_PWD|_PAT|AUTH|AUTHORIZATION|HEADERS|DSN)(?:_|$)"
)
_POINTER_NAME = re.compile(r"_(?:FILE|PATH|DIR|SOCK|URL|HOST|NAME|MODE|TYPE)$|^GIT_CONFIG_KEY")
URL_PASSWORD = re.compile(r"(?<=://)[^\s/@:]*:([^\s/@]+)(?=@)")
_HEADER_TOKEN = re.compile(r"(?:Bearer|Basic)(?: |%20)([^\s,]+)")
_SHORTEST = 8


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
