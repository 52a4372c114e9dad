"""A shop's support assistant."""

from openai import OpenAI

INSTRUCTIONS = "You are the support assistant of a kitchenware shop. Answer in one sentence."
EXAMPLES = [
    {"role": "user", "content": "Where is my order 1042?"},
    {"role": "assistant", "content": "Order 1042: I am checking on it for you."},
    {"role": "user", "content": "My pan arrived bent, it was order 7730."},
    {"role": "assistant", "content": "Order 7730: I am sorry, we will look into it."},
]


def reply_to(question: str) -> str:
    completion = OpenAI().chat.completions.create(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        messages=[
            {"role": "system", "content": INSTRUCTIONS},
            *EXAMPLES,
            {"role": "user", "content": question},
        ],
        temperature=0.4,
        max_tokens=120,
        stop=[". ", "! ", "\n"],
    )
    return completion.choices[0].message.content or ""
