"""Real exports, against model-labelled readings of them."""

import json

from whatifd.traces.messages import last_answer, text_of, tool_calls_of


def test_every_public_file_reads_as_labelled(shared_data, whatifd):
    files = json.loads((shared_data / "expected.json").read_bytes())["files"]
    found, labelled = {}, {}
    for name, label in files.items():
        run = whatifd("traces", shared_data / name, "--jsonl")
        assert run.returncode == 0, (name, run.stderr)
        traces = [json.loads(line) for line in run.stdout.split("\n") if line]
        # Growing snapshots of one conversation are read as that conversation.
        first = label["first_trace"] | label.get("merged", {})
        question, answer = first["user_message_start"], first["final_answer_start"] or ""
        labelled[name] = (
            first.get("n_traces", label["n_traces"]),
            question,
            answer,
            first["tool_call_names"],
        )
        messages = traces[0]["messages"]
        found[name] = (
            len(traces),
            next(text_of(m) for m in messages if m["role"] == "user").lstrip()[: len(question)],
            last_answer(messages).lstrip()[: len(answer)],
            [call.name for call in tool_calls_of(messages)],
        )
    assert found == labelled
