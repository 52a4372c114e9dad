"""A shop's support assistant. Only `answer` is written for the gate."""

from openai import OpenAI

SHOP = "a kitchenware shop"
client = OpenAI()


def reply_to(question: str) -> str:
    instructions = f"""You are the support assistant of {SHOP}.
Start with the order number.
Answer in one sentence.
Never promise a refund."""
    completion = client.chat.completions.create(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        messages=[
            {"role": "system", "content": instructions},
            {"role": "user", "content": "Where is my order 1042?"},
            {"role": "assistant", "content": "Order 1042: I am checking on it for you."},
            {"role": "user", "content": "My pan arrived bent, it was order 7730."},
            {"role": "assistant", "content": "Order 7730: I am sorry, we will look into it."},
            {"role": "user", "content": question},
        ],
        temperature=0.4,
        max_tokens=120,
        stop=[". ", "! ", "\n"],
    )
    return completion.choices[0].message.content or ""


def answer(request: dict) -> str:
    return reply_to(request["messages"][-1]["content"])
