"""The three APIs that replays speak natively."""

from whatifd.config.models import ApiName
from whatifd.models.apis.anthropic import Anthropic
from whatifd.models.apis.api import Api
from whatifd.models.apis.openai_chat import OpenAIChat
from whatifd.models.apis.openai_responses import OpenAIResponses

APIS: dict[ApiName, Api] = {api.name: api for api in (OpenAIChat(), OpenAIResponses(), Anthropic())}
