import math
import pickle

import pytest

from dyetrace import UsageError
from dyetrace.models.providers import ModelOptions


def test_options_with_prices_can_be_sent_to_another_process():
    options = ModelOptions("openai/a", input_price=0, output_price=1.5)
    assert pickle.loads(pickle.dumps(options)) == options


@pytest.mark.parametrize("price", [-1, math.inf, math.nan])
@pytest.mark.parametrize("key", ["input_price", "output_price"])
def test_a_price_is_finite_and_not_negative(key, price):
    with pytest.raises(UsageError, match="dollars per million tokens"):
        ModelOptions("openai/a", **{key: price})
