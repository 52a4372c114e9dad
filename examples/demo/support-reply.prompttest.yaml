prompt: support-reply.yaml
model:
  provider: demo # Its address comes from DEMO_BASE_URL.
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  # So small a model rambles, and a cut-off answer fails, so end each answer after one sentence.
  params: {temperature: 0.4, max_tokens: 120, stop: [". ", "! ", "\n"]}
checks:
  names_the_order: {contains: "{order}"}
every_case: [{not_contains: will refund}]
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
  # Questions that are not about an order. Nobody has written a check for what these answers should say.
  - {id: sale, input: "When is your next sale?"}
  - {id: showroom, input: "Where is your showroom?"}
  - {id: catalogue, input: "How can I get a catalogue?"}
  - {id: jobs, input: "How do I apply for a job with you?"}
  - {id: wholesale, input: "What are your prices for restaurants?"}
  - {id: classes, input: "When are your cooking classes?"}
  - {id: newsletter, input: "How do I join your newsletter?"}
  - {id: engraving, input: "Who can tell me about engraving?"}
