from whatifd.models.chat import to_inspect


def test_repeated_ids_and_missing_results_become_a_valid_conversation():
    def asks(order):
        return {
            "role": "assistant",
            "tool_calls": [{"id": "c.1", "function": {"name": "f", "arguments": order}}],
        }

    answer = {"role": "tool", "tool_call_id": "c.1", "content": "second"}
    _, first, none, second, result = to_inspect(
        [{"role": "user", "content": "Hi"}, asks("1"), asks("2"), answer]
    )
    assert first.tool_calls[0].id == none.tool_call_id != second.tool_calls[0].id == result.tool_call_id
    assert (none.text, result.text) == ("(no result was recorded)", "second")


def test_the_model_gets_the_prompt_that_the_app_rendered():
    (message,) = to_inspect([{"role": "user", "content": "Revenue?", "rendered": "Context: 40 bn. Revenue?"}])
    assert message.text == "Context: 40 bn. Revenue?"


def test_only_inline_images_are_sent():
    images = [
        {"type": "image_url", "image_url": {"url": url}}
        for url in ("data:image/png;base64,AA==", "photo.png")
    ]
    (message,) = to_inspect([{"role": "user", "content": [*images, {"type": "text", "text": "What is it?"}]}])
    assert [getattr(part, "image", None) or part.text for part in message.content] == [
        "data:image/png;base64,AA==",
        "What is it?",
    ]
