"""The Langfuse server and keys in the environment."""

from whatifd.errors import SourceError
from whatifd.traces.live.client import Client, keys, server_url, setting

API = "api/public"
_ADVICE = {
    401: "Check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and that the host is the project's region.",
    403: "Use keys that belong to the project.",
}


def base_url() -> str:
    urls = {setting(name).rstrip("/") for name in ("LANGFUSE_BASE_URL", "LANGFUSE_HOST")} - {""}
    if len(urls) > 1:
        raise SourceError("LANGFUSE_BASE_URL and LANGFUSE_HOST name different servers. Unset one of them.")
    if not urls:
        raise SourceError(
            "Set LANGFUSE_BASE_URL to your Langfuse server, such as https://cloud.langfuse.com."
        )
    return server_url(urls.pop(), "LANGFUSE_BASE_URL")


def connect() -> Client:
    url, where = base_url(), "The keys are in the Langfuse project's settings."
    auth = tuple(keys("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY", where=where))
    # A redirect to another host loses this kind of key.
    return Client("Langfuse", url, "LANGFUSE_BASE_URL", _ADVICE, auth=auth, follow_redirects=True)
