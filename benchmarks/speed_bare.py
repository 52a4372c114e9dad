"""The least that a client can do: send every request once from a pool of threads, and check the answer."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

work = json.loads(Path("work.json").read_bytes())
threads = threading.local()


def passes(messages: list[dict[str, str]]) -> bool:
    if not hasattr(threads, "session"):
        threads.session = requests.Session()
    reply = threads.session.post(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
        json={"model": work["model"], "messages": messages},
        headers={"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
    )
    return reply.ok and "ok" in reply.json()["choices"][0]["message"]["content"]


conversations = [
    [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    for _ in range(work["runs"])
    for question in work["inputs"]
    for prompt in work["prompts"]
]
with ThreadPoolExecutor(64) as pool:
    print(sum(pool.map(passes, conversations)), "passed")
