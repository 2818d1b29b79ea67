"""The command's own server, as a browser and as another site's page would ask it."""

import signal
import time

import httpx

from tests.review.people import reviewing
from whatifd import Report
from whatifd.review.store import load_labels


def test_it_answers_only_its_own_page_and_saves_each_label_at_once(kept):
    with reviewing(kept.project) as (process, url), httpx.Client(base_url=url, trust_env=False) as client:
        origin = url.rsplit("/", 2)[0]
        assert origin.startswith("http://127.0.0.1:")
        refused = [
            client.get(f"{origin}/"),
            client.get(f"{origin}/wrong-%C3%A9/"),
            client.get("", headers={"Host": "rebound.example"}),
            client.get("", headers={"Origin": "http://other.example"}),
            client.post("finish"),
            client.post("finish", headers={"Origin": "null"}),
            client.post(f"{origin}/wrong/finish", headers={"Origin": origin}),
        ]
        assert {(response.status_code, "question" in response.text) for response in refused} == {(403, False)}
        assert client.get("").headers["Cache-Control"] == "no-store"

        client.headers["Origin"] = origin
        assert client.post("answer", content=b"\xff{").status_code == 400
        state = client.post("undo").json()
        for done in range(1, 9):
            pair = state["pair"]
            body = {
                "pair": pair["key"],
                "choice": "first" if "Polite" in str(pair["outputs"][0]) else "second",
            }
            state = client.post("answer", json=body).json()
            assert client.post("answer", json=body).status_code == 409
            assert len(load_labels(kept.project)[0].labels) == done

        deadline = time.monotonic() + 30
        while Report.load(kept.path).verdict_state != "dont_ship":
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert [client.post("undo").status_code for _ in range(2)] == [200, 409]
        process.send_signal(signal.SIGINT)
        assert "7 worse and 0 better" in process.stdout.read()
        assert process.wait() == 1
