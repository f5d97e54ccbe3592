import json
from decimal import Decimal

import pytest

from maskwright.frontends import exact_json


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"ensure_ascii": False}])
def test_numbers_come_back_with_every_digit_and_with_their_type(options):
    numbers = [Decimal(text) for text in ("0.10000000000000000000001", "1.50", "-1e400", "15", "1.5e1")]
    data = {"é": numbers, "b": [15, '"1.5"', None]}
    assert repr(json.loads(exact_json.dumps(data, **options), parse_float=Decimal)) == repr(data)


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="set is not JSON"):
        exact_json.dumps([set()])
