"""Layers that reach beyond one hop, or weigh edges their own way, against dense formulas."""

import jax
import numpy as np
import pytest
from numpy.polynomial import chebyshev
from scipy.sparse.csgraph import shortest_path

from tests.graphs import NODES, assert_close, make_graph, random_weights
from tests.models.test_layers import EYE, GRAPH, LOOPED, A, X, mean_over, run
from zoo import linen, ops
from zoo.configs import GCNIIConfig, NN4GConfig
from zoo.twins import make_twin
from zoo.weights import flatten

pytestmark = pytest.mark.usefixtures("x64")
power = np.linalg.matrix_power


def normalised(matrix):
    degree = matrix.sum(1)
    root = np.where(degree > 0, np.maximum(degree, 1) ** -0.5, 0)
    return root[:, None] * matrix * root


def whole(config):
    twin = make_twin(config, "linen")
    weights = random_weights(twin, dtype=float)
    return jax.jit(twin.apply)(*twin.from_weights(weights), GRAPH)[0], flatten(weights["params"])


@pytest.mark.parametrize(("order", "lambda_max"), [(1, 2), (4, 1.6)])
def test_cheb(order, lambda_max):
    out, w = run(linen.ChebConv(3, order, lambda_max))
    scaled = 2 * (EYE - normalised(A * (1 - EYE))) / lambda_max - EYE
    expected = sum(
        coefficient * power(scaled, exponent) @ X @ w[f"terms_{k}/kernel"]
        for k in range(order + 1)
        for exponent, coefficient in enumerate(chebyshev.cheb2poly([0] * k + [1]))
    )
    assert_close(out.nodes, expected + w["bias"])


def test_sgc():
    out, w = run(linen.SGConv(3, hops=5))
    assert_close(out.nodes, power(normalised(LOOPED), 5) @ X @ w["project/kernel"] + w["bias"])


def test_appnp_tends_to_personalised_pagerank():
    out, w = run(linen.APPNPConv(3, hops=200, alpha=0.2))
    guesses = X @ w["project/kernel"] + w["project/bias"]
    assert_close(out.nodes, 0.2 * np.linalg.solve(EYE - 0.8 * normalised(LOOPED), guesses))


def test_appnp_draws_its_dropout_afresh_at_each_hop():
    """Masks that compounded, or one mask for all hops, would change the mean."""
    keys = jax.random.split(jax.random.key(0), 20_000)
    draws = jax.vmap(lambda key: ops.diffuse(GRAPH, EYE, 2, rate=0.5, key=key))(keys)
    assert_close(draws.mean(0), power(normalised(LOOPED), 2), 0.05)


@pytest.mark.parametrize("share_weights", [True, False])
def test_gcnii_counts_its_layers_through_a_scan(share_weights):
    sizes = {"in_features": 5, "out_features": 3, "hidden": 4, "layers": 6}
    out, w = whole(GCNIIConfig(**sizes, share_weights=share_weights))
    h = initial = np.maximum(X @ w["encoder/kernel"] + w["encoder/bias"], 0)
    first, inner, last = (w[f"blocks_{block}/conv/kernel"] for block in range(3))
    for layer, kernel in enumerate([first, *inner, last], 1):
        beta, spread = np.log(0.5 / layer + 1), normalised(LOOPED) @ h
        support = 0.9 * spread + 0.1 * initial
        mapped = (support if share_weights else np.hstack([spread, initial])) @ kernel
        h = np.maximum((1 - beta) * support + beta * mapped, 0)
    assert_close(out.logits, h @ w["head/kernel"] + w["head/bias"])


@pytest.mark.parametrize("wiring", ["all", "previous"])
def test_nn4g(wiring):
    out, w = whole(NN4GConfig(in_features=5, out_features=3, hidden=4, wiring=wiring))
    layers = [np.tanh(X @ w["blocks_0/conv/project/kernel"] + w["blocks_0/conv/project/bias"])]
    for conv in ("blocks_1/conv", "blocks_2/conv"):
        read = np.hstack(layers) if wiring == "all" else layers[-1]
        own = X @ w[f"{conv}/root/kernel"] + w[f"{conv}/root/bias"]
        layers.append(np.tanh(own + A @ read @ w[f"{conv}/neighbours/kernel"]))
    assert_close(out.logits, np.hstack(layers) @ w["head/kernel"] + w["head/bias"])


@pytest.mark.parametrize("form", ["diffusion", "distance"])
def test_dcnn(form):
    out, w = run(linen.DCNNConv(3, hops=4, form=form))
    distance = shortest_path(A, unweighted=True)
    hops = [
        power(mean_over(A), k) if form == "diffusion" else mean_over(distance == k)
        for k in range(5)
    ]
    z = np.hstack([np.tanh(scale * (hop @ X)) for scale, hop in zip(w["scale"], hops, strict=True)])
    assert_close(out.nodes, z @ w["project/kernel"] + w["project/bias"])


def test_dcnns_forms_part_at_the_second_hop():
    path = make_graph([0, 1, 1, 2], [1, 0, 2, 1], np.eye(3))
    seen = [ops.hop_means(path, path.nodes, 2, exact=exact)[0].tolist() for exact in (False, True)]
    assert seen == [[[1, 0, 0], [0, 1, 0], [0.5, 0, 0.5]], [[1, 0, 0], [0, 1, 0], [0, 0, 1]]]


@pytest.mark.parametrize("aggregator", ["sum", "mean"])
def test_monet(aggregator):
    out, w = run(linen.MoNetConv(4, kernels=3, aggregator=aggregator))
    root = LOOPED.sum(1) ** -0.5
    v = np.tanh(np.stack(np.broadcast_arrays(root[:, None], root), 2) @ w["matrix"] + w["shift"])
    gauss = np.exp(-0.5 * (((v[:, :, None] - w["centres"]) * w["sharpness"]) ** 2).sum(3))
    z = (X @ w["project/kernel"]).reshape(NODES, 3, 4)
    shares = LOOPED / LOOPED.sum(1, keepdims=True) if aggregator == "mean" else LOOPED
    assert_close(out.nodes, np.einsum("ij,ijk,jkf->if", shares, gauss, z) + w["bias"])


def test_gatv2():
    out, w = run(linen.GATv2Conv(3, heads=2))
    sent, received = (
        (X @ w[f"{side}/kernel"] + w[f"{side}/bias"]).reshape(NODES, 2, 3)
        for side in ("sender", "receiver")
    )
    pairs = received[:, None] + sent
    powers = np.exp((np.maximum(pairs, 0.2 * pairs) * w["attention"]).sum(3)) * LOOPED[..., None]
    h = np.einsum("ijh,jhf->ihf", powers / powers.sum(1, keepdims=True), sent)
    assert_close(out.nodes, h.reshape(NODES, 6) + w["bias"])
