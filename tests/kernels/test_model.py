import pickle

import numpy as np
import pytest

from esseen.kernels import SGDCT, Euler, InputError, Model, models


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("-thetta*x", "unknown name 'thetta'. Did you mean 'theta'"),
        ("-k*x", "declare others with parameters= or constants="),
        ("np.exp(x)", "unknown function 'np.exp'"),
        ("__import__('os').getcwd()", "unknown function"),
        ("x.real", "not allowed"),
        ("'text'", "not allowed"),
        ("2x", "Cannot read"),
        ("", "Cannot read"),
        ("max(x)", "takes 2 arguments"),
        ("1/0", "not a real number"),
        ("sqrt(-1)*x", "not a real number"),
        ("1e999", "not a real number"),
        ("9**9**9", "at most 100"),
        ("((9**99)**99)**99", "not a real number"),
        ("-" * 3000 + "x", "nested too deeply"),
        ("x+" * 3000 + "x", "4000 characters"),
        (np.sin, "A formula is text"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "function",
)
def test_a_bad_formula_names_its_cause(formula, message):
    with pytest.raises(InputError, match=message):
        Model(formula, parameters="theta")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"drift": ["-x1", "-x2"], "diffusion": ["1"]}, "2 rows"),
        ({"drift": ["-x1", "-x2"], "diffusion": [["1", "0"], ["1"]]}, "equal length"),
        ({"drift": "-x", "state": ["x", "y"]}, "state has 2 names"),
        ({"drift": "-x", "constants": {"t": 1}}, "is taken"),
        ({"drift": "-x", "parameters": "lambda"}, "cannot be a name"),
        ({"drift": "-k*x", "constants": {"k": "fast"}}, "must hold numbers"),
        ({"drift": []}, "at least one"),
    ],
)
def test_a_bad_model_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        Model(**arguments)


def test_a_caret_is_a_power_that_binds_tightly():
    assert Model("x - x^3 + 1").drift == Model("x - x**3 + 1").drift


def test_default_parameters_are_in_numerical_order():
    assert Model("theta10 + theta2*x", "theta").parameters == ("theta", "theta2", "theta10")


def step_code(model, **settings):
    return Euler(model, dt=1, **settings)._simulation.code


def test_constants_do_not_change_the_generated_code():
    assert step_code(models.ornstein_uhlenbeck(0.5), theta=1) == step_code(models.ornstein_uhlenbeck(2.0), theta=3)


def test_names_of_the_generated_code_are_free_for_users():
    model = Model("-out*i", "math", state="i", constants={"out": 1, "math": 2})
    assert step_code(model) == step_code(Model("-out*i", "sigma", state="i", constants={"out": 3, "sigma": 4}))


def test_an_estimator_pickles():
    estimator = SGDCT(models.location(), theta=0, theta0=1, c_alpha=2, c_0=1, dt=0.5)
    expected = estimator(np.random.default_rng(0), 5, [2])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator))(np.random.default_rng(0), 5, [2]), expected)
