"""Built-in models. Each is made from formulas, exactly as a user's would be."""

from esseen.kernels.model import Model


def ornstein_uhlenbeck(sigma: float = 1.0) -> Model:
    """dX = -theta X dt + sigma dW."""
    return Model("-theta*x", "sigma", constants={"sigma": sigma})


def location(sigma: float = 1.0) -> Model:
    """dX = (theta - X) dt + sigma dW."""
    return Model("theta - x", "sigma", constants={"sigma": sigma})
