import json

import pytest

from tests.impact.helpers import assess, trace, turn, write
from tests.replay.harness import eventually, is_gone
from whatifd.errors import ConfigError

TYPED = '''
import atexit, os, threading, time
from typing import Annotated, Literal
from pydantic import BaseModel, Field

class Receipt(BaseModel):
    total: float

Order = Annotated[str, Field(description="Its id.")]

def refund(order: Order, schema: Literal["card", "cash"] = "card") -> Receipt:
    """Refund an order."""

async def build():
    print("noise")
    atexit.register(os._exit, 1)
    threading.Thread(target=time.sleep, args=(600,)).start()
    untraced = os.environ["OTEL_SDK_DISABLED"]
    return {"model": "m", "tools": [refund], "output_schema": Receipt, "workflow": untraced}
'''


def test_typed_functions_become_tools_whatever_else_the_factory_does(tmp_path, whatifd):
    write(tmp_path / "shop.py", TYPED)
    done = whatifd("manifest", "python:shop:build")
    assert done.returncode == 0, done.stderr
    manifest = json.loads(done.stdout)
    receipt = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    arguments = {
        "order": {"type": "string", "description": "Its id."},
        "schema": {"type": "string", "enum": ["card", "cash"], "default": "card"},
    }
    parameters = {"type": "object", "properties": arguments, "required": ["order"]}
    assert manifest["tools"] == [
        {"name": "refund", "description": "Refund an order.", "parameters": parameters, "returns": receipt}
    ]
    assert (manifest["output_schema"], manifest["workflow"]) == (receipt, "true")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sys.exit(0)", "raised SystemExit at shop.py:3"),
        ("os._exit(0)", "ended its process"),
        ("raise KeyError('ann@example.com')", "raised KeyError at shop.py:3"),
        ("return 7", "gave a int"),
    ],
)
def test_a_factory_that_fails_is_a_failure_to_run(tmp_path, impact, body, message):
    write(tmp_path / "shop.py", f"import os, sys\ndef build():\n    {body}\n")
    write(tmp_path / "traces.jsonl", [trace("t", turn())])
    code, _, printed = impact("--traces", "traces.jsonl", "--candidate", "python:shop:build")
    assert code == 2
    assert message in printed
    assert "ann@" not in printed


def test_a_process_that_a_factory_detaches_ends_with_it(tmp_path, whatifd):
    start = "subprocess.Popen(['sleep', '60'], start_new_session=True).pid"
    write(tmp_path / "shop.py", f"import subprocess\ndef build(): return dict(workflow=str({start}))")
    pid = json.loads(whatifd("manifest", "python:shop:build").stdout)["workflow"]
    assert eventually(lambda: is_gone(pid))


@pytest.mark.parametrize(("field", "kind"), [("tools", "FunctionTool"), ("handoffs", "Handoff")])
def test_an_agents_sdk_that_hides_subagents_elsewhere_is_refused(tmp_path, field, kind):
    source = (
        f"class {kind}: pass\n"
        "class AgentBase: name, tools, handoffs = 'Shop', [], []\n"
        f"agent = AgentBase()\nagent.{field} = [{kind}()]\n"
    )
    write(tmp_path / "shop.py", source)
    with pytest.raises(ConfigError, match=f"cannot read this version's {kind}"):
        assess(tmp_path, "python:shop:agent")


def test_a_factory_that_hangs_is_stopped(tmp_path):
    write(tmp_path / "shop.py", "import time\ndef build():\n    time.sleep(600)\n")
    with pytest.raises(ConfigError, match="did not return within 1 s"):
        assess(tmp_path, "python:shop:build", factory_seconds=1)
