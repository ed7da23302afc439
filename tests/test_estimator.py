"""A model's settings as scikit-learn's parameters."""

import pytest
from sklearn.base import clone

from ppcnb.models import as_sklearn, make_model


@pytest.mark.parametrize("key", ["model__budget", "budget"])
@pytest.mark.parametrize("name", ["bgp", "hmc", "ensemble"])
def test_a_new_budget_gives_the_model_made_with_it(name, key):
    estimator = clone(as_sklearn(make_model(name, "standard", seed=3)))
    for budget in ("quick", "paper"):
        assert repr(estimator.set_params(**{key: budget}).model) == repr(make_model(name, budget, seed=3))


def test_a_setting_that_was_given_outlasts_the_budget():
    usual = make_model("hmc").steps
    expected = repr(make_model("hmc", "quick", steps=usual))
    assert repr(as_sklearn(make_model("hmc", steps=usual)).set_params(budget="quick").model) == expected
    assert repr(as_sklearn(make_model("hmc")).set_params(budget="quick", steps=usual).model) == expected


def test_the_users_own_model_is_left_alone():
    model = make_model("hmc")
    as_sklearn(model).set_params(model__budget="quick")
    assert repr(model) == repr(make_model("hmc"))


@pytest.mark.parametrize(
    ("params", "message"), [({"model__wdith": 3}, "wdith"), ({"budget": "huge"}, "huge")]
)
def test_a_wrong_parameter_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        as_sklearn(make_model("hmc")).set_params(**params)
