model: {provider: python, name: app.py:answer}
every_case: [{contains: "{order}"}]
cases:
  - {id: broken-kettle, input: My kettle from order 5521 arrived broken., vars: {order: "5521"}}
  - {id: charged-twice, input: I was charged twice for order 8817., vars: {order: "8817"}}
  - {id: wrong-plates, input: Order 3094 came with the wrong plates., vars: {order: "3094"}}
  - {id: late-order, input: My order 4476 is late and I am not happy., vars: {order: "4476"}}
