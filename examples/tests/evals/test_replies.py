import pytest
from assistant import reply_to

QUESTIONS = {
    "5521": "My kettle from order 5521 arrived broken.",
    "8817": "I was charged twice for order 8817.",
    "4476": "My order 4476 is late and I am not happy.",
}


@pytest.mark.parametrize("order", QUESTIONS)
def test_it_names_the_order(order):
    assert order in reply_to(QUESTIONS[order])
