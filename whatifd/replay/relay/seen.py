"""What the checks keep of a request."""

import re
import sys
from dataclasses import replace
from urllib.parse import quote, unquote

import msgspec

from whatifd.models.apis.api import Api, Json, named_part
from whatifd.models.wire import WireRequest
from whatifd.replay.case import SeenRequest
from whatifd.traces.messages import text_of

# Azure takes the model from the URL, whatever the body says.
_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/?]+(?=/)")
_encode = msgspec.json.Encoder(order="sorted").encode


def seen(api: Api, request: WireRequest) -> SeenRequest:
    body = request.storable_body
    tools = [named_part(tool) for tool in body.get("tools") or ()]
    settings = {k: v for k, v in body.items() if k not in (api.items_key, api.system_key, "tools")}
    deployment = _DEPLOYMENT.search(request.url)
    instructions, items = api.instructions(body), reversed(api.items(body))
    prompt = next(filter(None, map(api.user_text, items)), "")  # It leaves the items before that one.
    earlier = (text_of(item) for item in items if item.get("role") in ("user", "assistant"))
    return SeenRequest(
        digest=request.digest,
        instructions=instructions,
        prompt=prompt,
        earlier=() if instructions else tuple(map(sys.intern, filter(None, earlier))),
        tools={tool.get("name") or tool.get("type", ""): _text(tool) for tool in tools},
        settings=settings | ({"model": unquote(deployment[0])} if deployment else {}),
    )


def _text(tool: Json) -> str:
    """One copy serves all the requests that offer it."""
    return sys.intern(msgspec.json.format(_encode(tool), indent=0).decode())


def with_model(request: WireRequest, name: str) -> WireRequest:
    url = _DEPLOYMENT.sub(quote(name.rpartition("/")[2], safe=""), request.url)
    return replace(request, url=url, body=request.body | {"model": name})
