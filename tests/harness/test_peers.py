"""The timing code for the baseline libraries. Tests that need PyTorch skip without it."""

import jax
import jax.numpy as jnp
import pytest

from harness.peers import floor, leads
from harness.peers.race import contenders
from harness.peers.report import write_report
from harness.peers.workloads import WORKLOADS
from tests.graphs import awkward_graph
from zoo import ops
from zoo.configs import CONFIGS


def test_every_model_has_a_race_and_every_race_a_rival():
    assert {workload.model for workload in WORKLOADS} == set(CONFIGS)
    assert len({workload.name for workload in WORKLOADS}) == len(WORKLOADS)
    for workload in WORKLOADS:
        assert {library for library, _ in contenders(workload, "cpu")} - {"ours", "loop"}


def test_the_floor_counts_the_products_in_the_loop_and_no_others():
    edges = ops.adjacency_of(awkward_graph(n_nodes=10, n_edges=30))

    @jax.jit
    def program(x, kernel, count):
        def step(_, x):
            return ops.aggregate(edges, jnp.tanh(ops.project(x, kernel)))

        return jax.lax.fori_loop(0, count, step, x @ kernel)

    costs = floor.costs(program, (jnp.ones((10, 4)), jnp.ones((4, 4)), 3))
    assert costs == [(2 * 10 * 4 * 4, 4 * (40 + 16 + 40)), (2 * edges.n_edges * 4, 4 * 80)]
    assert floor.floor_ms([(8, 1), (1, 9)], floor.Ceilings(flops=2, bytes=3)) == 4 + 3


def test_a_lead_is_the_best_peer_over_the_worse_twin(tmp_path):
    times = {"ours linen": 1, "ours equinox": 2, "pyg tuned": 5, "dgl tuned": 7, "loop linen": 3}
    common = WORKLOADS[0]._asdict() | {"device": "cpu: x", "commit": "c", "versions": {}}
    common |= {"peak_mb": 1, "step_mb": 1, "profile": {"elementwise": 1}}
    common |= {"steps": 1, "costs": [(1, 1)], "ceilings": (2, 4)}
    records = [
        common | dict(zip(("library", "style"), who.split(), strict=True)) | {"step_ms": ms}
        for who, ms in times.items()
    ]
    write_report(records, tmp_path)
    report = (tmp_path / "README.md").read_text("utf-8")
    assert "| 2.50× | 4.0× | elementwise 100% |" in report
    assert "| +50% | 1.67× |" in report


def test_cuda_adds_kernels_off_and_compiled_cuda_graph_targets():
    gcn = next(workload for workload in WORKLOADS if workload.model == "gcn")
    added = set(contenders(gcn, "cuda")) - set(contenders(gcn, "cpu"))
    assert added == {("kernels_off", "linen"), ("pyg", "graphed"), ("pyg", "compiled_graphed")}


def test_kernels_off_is_not_a_baseline():
    times = {"ours": 2, "kernels_off": 1, "pyg": 6}
    rows = [{"library": library, "step_ms": ms} for library, ms in times.items()]
    assert leads.lead(rows, "step_ms") == 3


@pytest.mark.slow
@pytest.mark.parametrize("has_values", [True, False])
def test_traceable_product_matches_dense_product_without_graph_breaks(has_values):
    torch = pytest.importorskip("torch")
    from harness.peers.traceable_product import build_product

    torch.manual_seed(0)
    mask = torch.rand(6, 9) < 0.4
    mask[-1] = mask[:, 0] = False  # an empty row and an empty column
    matrix = mask * (torch.randn(mask.shape) if has_values else 1.0)
    product = build_product(*mask.numpy().nonzero(), (6, 9))
    compiled = torch.compile(product, backend="aot_eager", fullgraph=True)
    x = torch.randn(9, 3, requires_grad=True)
    cotangent = torch.randn(6, 3)
    actual = compiled(matrix[mask] if has_values else None, x)
    torch.testing.assert_close(actual, matrix @ x)
    torch.testing.assert_close(torch.autograd.grad(actual, x, cotangent)[0], matrix.T @ cotangent)
