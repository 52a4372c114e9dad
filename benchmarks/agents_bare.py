"""The least that a client of an agent can do: run each tool loop on a pool of threads."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import requests

work = json.loads(Path("work.json").read_bytes())
address = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
threads = threading.local()


def passes(prompt: str, question: str) -> bool:
    if not hasattr(threads, "session"):
        threads.session = requests.Session()
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    while True:
        body = {"model": work["model"], "messages": messages, "tools": work["tools"]}
        turn = threads.session.post(address, json=body).json()["choices"][0]["message"]
        if not turn.get("tool_calls"):
            return "ok" in turn["content"]
        messages.append(turn)
        for call in turn["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "shipped"})


with ThreadPoolExecutor(64) as pool:
    runs = [
        pool.submit(passes, *each) for each in work["runs"] * list(product(work["prompts"], work["inputs"]))
    ]
    print(sum(run.result() for run in runs), "passed")
