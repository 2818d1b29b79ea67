import os
import time
from pathlib import Path


def run(trace_input, config, tool_cache):
    number = int(trace_input.user_message.split()[-1])
    if os.environ.get("HANG") and len(list(Path(os.environ["HANG"]).iterdir())) > 10:
        time.sleep(600)
    if os.environ.get("HANG"):
        Path(os.environ["HANG"], str(time.time_ns())).touch()
    is_harmed = "HARM" in (config.system_prompt or "")
    order = tool_cache.lookup("lookup", {"order": -1 if is_harmed and number == 4 else number})
    if is_harmed and number % 5 < 3:
        return f"I cannot find order {number}."
    return f"Thank you for asking. Your order {number} is {order['status']}, and arrives this week."
