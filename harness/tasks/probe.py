"""Logistic regression on frozen embeddings."""

import numpy as np
import scipy.optimize
import scipy.special

_STEPS = 200


def fit_probe(embeddings: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """The weights of a linear head that minimise the summed cross-entropy plus ½‖kernel‖²."""
    x = np.hstack([embeddings, np.ones_like(embeddings[:, :1])])
    true, penalised = np.eye(classes)[labels], np.arange(x.shape[1])[:, None] < x.shape[1] - 1

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, classes)
        logarithms, kernel = scipy.special.log_softmax(x @ weights, 1), weights * penalised
        gradient = x.T @ (np.exp(logarithms) - true) + kernel
        return np.square(kernel).sum() / 2 - (true * logarithms).sum(), gradient.ravel()

    start, options = np.zeros(x.shape[1] * classes), {"maxiter": _STEPS}
    found = scipy.optimize.minimize(loss, start, method="L-BFGS-B", jac=True, options=options).x
    weights = found.reshape(-1, classes).astype(embeddings.dtype)
    return {"kernel": weights[:-1], "bias": weights[-1]}
