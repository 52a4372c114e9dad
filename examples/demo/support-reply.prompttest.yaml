prompt: support-reply.yaml
model:
  provider: demo # Its address comes from DEMO_BASE_URL.
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  # So small a model rambles, and a cut-off answer fails, so end each answer after one sentence.
  params: {temperature: 0.4, max_tokens: 120, stop: [". ", "! ", "\n"]}
checks:
  names_the_order: {contains: "{order}"}
every_case: [{max_words: 60}]
cases:
  - id: broken-kettle
    input: My kettle from order 5521 arrived broken.
    vars: {order: "5521"}
    checks: [names_the_order]
  - id: charged-twice
    input: I was charged twice for order 8817.
    vars: {order: "8817"}
    checks: [names_the_order]
  - id: wrong-plates
    input: Order 3094 came with the wrong plates. Can you help?
    vars: {order: "3094"}
    checks: [names_the_order]
  - id: late-order
    input: My order 4476 is late and I am not happy.
    vars: {order: "4476"}
    checks: [names_the_order]
  - id: greeting
    input: Hello, can you help me?
    checks: [{not_contains: refund}]
  - id: goodbye
    input: Thank you, that is all.
    checks: [{not_contains: refund}]
