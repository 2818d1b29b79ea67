"""A stand-in for an OpenAI-compatible Chat Completions API, whose answer is a function of the request."""

from tests.standins.server import Reply, StandIn

MODEL = "openai-api/standin/small-model"


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "small-model"}
    return Reply({**head, "choices": [choice], "usage": usage})


def error(status, code, *, message="refused by the stand-in"):
    body = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return Reply({"error": body}, status)


class OpenAI(StandIn):
    """`answer` maps a request body to text or a `Reply`."""

    def __init__(self, answer=lambda body: "Good answer"):
        super().__init__()
        self.answer = answer

    @property
    def env(self):
        return {"STANDIN_BASE_URL": self.url, "STANDIN_API_KEY": "unused"}

    def handle(self, request):
        answer = self.answer(request.json)
        return answer if isinstance(answer, Reply) else completion(answer)
