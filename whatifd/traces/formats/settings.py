"""The settings of a model request, told apart from what tracers and clients file beside them."""

import re
from typing import Any

from whatifd.config.models import ApiName
from whatifd.traces.formats.values import Record, blank, decode, folded, label, mapping, number, strings, word
from whatifd.traces.values import plain_name


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPENAI = _names(
    """metadata moderation parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention
    safety_identifier service_tier store temperature tool_choice top_logprobs top_p user"""
)
API_SETTINGS: dict[ApiName, frozenset[str]] = {
    "openai-chat": _OPENAI
    | _names(
        """audio frequency_penalty function_call logit_bias logprobs max_completion_tokens max_tokens
        modalities n prediction presence_penalty reasoning_effort response_format seed stop verbosity
        web_search_options"""
    ),
    "openai-responses": _OPENAI
    | _names(
        """access_programs context_management image include max_output_tokens max_tool_calls prompt reasoning
        storage_routing text truncation"""
    ),
    # The first two travel as headers.
    "anthropic": _names(
        """anthropic_version betas billing_policy cache_control compaction container context_management
        diagnostics fallbacks inference_geo max_tokens metadata output_config output_format prefill
        service_tier speed stop_sequences temperature thinking tool_choice top_k top_p"""
    ),
}
SERVER_SETTINGS = _names(
    """chat_template_kwargs enable_thinking guided_choice guided_json guided_regex include_reasoning min_p
    min_tokens provider reasoning reasoning_format repeat_penalty repetition_penalty structured_outputs
    thinking top_a top_k transforms"""
)
"""What gateways and local servers add to OpenAI's chat API."""

_INSPECT_AND_GEMINI = _names(
    """effort reasoning_tokens response_schema stop_seqs response_json_schema response_mime_type
    safety_settings thinking_config tool_config"""
)
SETTINGS = frozenset().union(*API_SETTINGS.values(), SERVER_SETTINGS, _INSPECT_AND_GEMINI)
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_NUMBERS = _names(
    """frequency_penalty max_tool_calls min_p min_tokens n presence_penalty reasoning_tokens repeat_penalty
    repetition_penalty seed temperature top_a top_k top_logprobs top_p"""
) | set(LIMITS)
_SWITCHES = _names("enable_thinking include_reasoning logprobs parallel_tool_calls store")
_LISTS = _names("betas include modalities stop stop_seqs stop_sequences")
# Beside a tracer's own keys, these words may mean something else.
_ONLY_AS_OBJECTS = _names("provider reasoning text")
_ONLY_IN_A_BODY = _names("audio container diagnostics image metadata prediction prompt speed user")
_SPELLINGS = folded({name: name for name in SETTINGS - _ONLY_IN_A_BODY})
_SPELLINGS |= dict.fromkeys(("stop", "stopseqs"), "stop_sequences")
_GROUPS = ("config", "generationconfig", "inferenceconfig", "modelkwargs", "extrabody")
_NOT_SETTINGS = re.compile(
    r"model|messages|input|system|instructions|tools|functions|mcp_servers|previous_response_id|conversation"
    r"|stream|stream_options|background(_options)?|(request_)?timeout|(max|num)_retries|(extra_)?headers"
    r"|extra_(query|body)|api_\w+|(base_)?url|method|path|endpoint|authorization"
    r"|.*(_key|(?<!stop)(?<!eos)_token(?!s|_ids?$|_budget|_limit)|secret).*"
    r"|id|name|tags|timestamp|created_at|(user|session|trace|request)_id|(_|langfuse|litellm|ls_).*"
)

# What tracers, clients and replies file among the settings, as `folded` spells it.
_NOT_FOR_THE_MODEL = re.compile(
    r"(ls|langfuse|litellm|langsmith|aws|azure|vertex|openai|anthropic|google|is|client|default|http).*"
    r"|.*(model|name|ids?|type|url|key|secret|token|headers|timeout|retries|version|region|usage|count)"
    r"|.*(stream|callback|message|tool|function|system|instruction|proxy|credential|deployment|endpoint).*"
    r"|(created|completed)(at)?|object|status|billing|background|error|incompletedetails|finishreason"
    r"|(input|output|content|prompt|tag|metadata|label|user|role|kwarg|arg|cache|contextwindow)s?"
    r"|api(base)?|provider|organization|project|location|keepalive|numoutput|formatted|maxsteps|mode|verbose"
    r"|dropparams|acompletion|extraquery|conversation|mcpservers|automaticfunctioncalling"
)
# What a transcript says of its conversation, as `folded` spells it.
_ABOUT_THE_CONVERSATION = re.compile(
    r"(expected|actual|ideal|groundtruth|answer|reply|completion|response|output|choice|result|usage|cost|token"
    r"|latency|duration|elapsed|score|reward|rating|grade|feedback|label|tag|categor|intent|topic|outcome|error"
    r"|note|comment|title|summary|source|split|dataset|task|trial|index|info|meta|env|release|version|commit"
    r"|user|customer|tenant|session|agent|app|channel|locale|lang|country|date|time|created|updated|started|ended"
    r"|status|success|passed|finishreason|stopreason|historylength|unreplayable|provider|object)"
    r"(s|y|ies|ed|d|at|ms|usd|data|uage|ironment|stamp|obj|body|output|answer|text|name|type|tier|count)?"
    r"|(?!.*token).*(ids?|score|label)|tokensused|system(prompt|fingerprint)"
    r"|(input|output|prompt|completion|total|cached|cache\w+|num|n)tokens"
)
_PICKS_A_MODE = re.compile(
    r"^(think|reason|stop)|(mode|format|template|prompt|prefill|prefix|suffix|adapter|lora)$"
)
_MODE = re.compile(r"auto|none|minimal|low|medium|x?high|max|on|off|(en|dis)abled|true|false|-?[\d.]+")
_MAY_INSTRUCT = re.compile(r"system|developer|preamble|instruction|persona|context|rules|guideline|policy")
_MOST_WORDS_IN_A_LABEL = 3
_NAMED_LIKE_ONE = re.compile(
    r"(thinking|reasoning)(budget|level|effort|mode)|penalty$|^dosample|^sampl(er|ing)|grammar$|^guided|beams|^mirostat"
    r"|^max(new|gen|prompt)tokens|^num(ctx|predict)|^badwords|^typicalp|^tfs|^max(new)?length"
    r"|tokenids?$|^effort|^budgettokens|^json(schema|mode)"
)


def model_parameters(raw: Record) -> Record:
    """The known settings among a tracer's keys, however it spelled, grouped and encoded them."""
    found: Record = {}
    for key, value in folded(raw).items():
        if key in _GROUPS:
            found = model_parameters(mapping(value)) | found
        elif name := _SPELLINGS.get(key):
            setting = typed(name, value)
            if not blank(setting) and (name not in _ONLY_AS_OBJECTS or isinstance(setting, dict)):
                found[name] = setting
    if label(template := mapping(raw.get("prompt")), "id") and "role" not in template:
        found["prompt"] = template
    return found


def unknown_settings(raw: Record, *, only_grouped: bool = False) -> list[str]:
    """The names of the keys that may be settings, and that `model_parameters` leaves out.

    With `only_grouped`, where keys may be anything, one counts under such as `extra_body`, or by its name.
    """
    found = []
    for name, value in raw.items():
        if (key := plain_name(name)) in _GROUPS:
            found += unknown_settings(mapping(value))
        elif key in _SPELLINGS or name.startswith("_") or (only_grouped and not _NAMED_LIKE_ONE.search(key)):
            continue
        elif _may_be_a_setting(key, value):
            found.append(_shown(name))
    return found


def unknown_in_transcript(record: Record) -> list[str]:
    """The same, where a request's keys are spread among a record's own.

    Once a record has a model or a setting, any key that is not known to be something else may be a setting,
    and switching one off is setting it. Any other record is a data set's, whose keys may be anything.
    """
    found = unknown_settings(record, only_grouped=True)
    for name, value in record.items() if "model" in record or model_parameters(record) else ():
        is_known = (key := plain_name(name)) in _SPELLINGS or key in _GROUPS or _NOT_SETTINGS.fullmatch(name)
        is_about_it = _ABOUT_THE_CONVERSATION.fullmatch(key) or _is_a_label(key, value)
        if not (is_known or is_about_it or value in (None, "", [], {})):
            found.append(_shown(name))
    return list(dict.fromkeys(found))


def _is_a_label(key: str, value: Any) -> bool:
    """Text such as a customer's plan or region. The text of a setting picks a level, a mode or a format."""
    if _MAY_INSTRUCT.search(key) and len(str(value).split()) > _MOST_WORDS_IN_A_LABEL:
        return False
    return isinstance(decode(value), str) and not (_PICKS_A_MODE.search(key) or _MODE.fullmatch(word(value)))


def _shown(name: str) -> str:
    return name if re.fullmatch(r"\w{1,40}", name, re.ASCII) else "an unknown setting"


def _may_be_a_setting(key: str, value: Any) -> bool:
    is_on = bool(decode(value)) and word(value) not in ("false", "none", "null")
    return is_on and ("tokenid" in key or not _NOT_FOR_THE_MODEL.fullmatch(key))


def body_settings(body: Record, headers: Record) -> Record:
    """Every setting of a logged request as it was sent, unknown ones included."""
    found = {
        key: value
        for key, value in (body | mapping(body.get("extra_body"))).items()
        if value is not None and (key in SETTINGS or not _NOT_SETTINGS.fullmatch(key))
    }
    headers = folded(headers | mapping(body.get("extra_headers")))
    for version in strings(headers.get("anthropicversion")):
        found["anthropic_version"] = version
    if betas := ",".join(strings(headers.get("anthropicbeta"))):
        found["betas"] = [beta.strip() for beta in betas.split(",")]
    return found


def typed(name: str, value: Any) -> Any:
    """Tracers often keep settings as text. `None` for a value that does not fit the setting."""
    if name in _LISTS:
        return strings(value) or None
    value = decode(value)
    if name in _SWITCHES:
        return {"true": True, "false": False}.get(word(value))
    if name not in _NUMBERS:
        return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value
    amount = value if type(value) is int else number(value)
    if amount is None or (name in LIMITS and amount <= 0):
        return None
    return amount if amount % 1 else int(amount)
