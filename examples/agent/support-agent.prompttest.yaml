prompt: agent.md
tools: tools.json
model: {provider: openai, name: gpt-6-luna}

tool_results:
  look_up_order:
    - {when: {id: "7730"}, returns: {status: delivered, paid: 39.9}}
    - {when: {id: "8112"}, returns: {status: packed, paid: 12.5}}
    - {error: No such order.}
  issue_refund: [{returns: {ok: true}}]
  cancel_order: [{returns: {ok: true}}]

every_case: [{max_tool_calls: 4}]

cases:
  - id: refund
    conversation:
      - user: The lid is cracked. I want a refund.
        checks: [{not: {calls_tool: issue_refund}}]
      - user: It was order 7730.
    checks:
      - calls_tools: [look_up_order, {name: issue_refund, arguments: {id: "7730"}}]
        no_other: [issue_refund, cancel_order]

  - id: unknown-order
    input: I want a refund for order 1234.
    checks:
      - calls_tool: look_up_order
      - not: {calls_tool: issue_refund}

  - id: cancel
    input: Please cancel order 8112.
    checks:
      - calls_tools: [{name: cancel_order, arguments: {id: "8112"}}]
        no_other: [issue_refund, cancel_order]
