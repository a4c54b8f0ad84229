import jax
import numpy as np
import pytest

from harness.studies.agreement import toy_for
from harness.studies.toys import toy
from tests.untrained import pairs_of, untrained
from zoo.configs import CONFIGS, FRAMEWORKS
from zoo.errors import InputError
from zoo.exporting import exported
from zoo.schema import nodes_of

CASES = {name: (name, toy_for(name, {})) for name in CONFIGS if name != "han"}
CASES |= {"gine-graphs": ("gine", toy("graph")), "gcn-typed": ("gcn", toy("typed"))}
CASES |= {"rgcn-triples": ("rgcn", toy("triple"))}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_an_export_with_symbolic_counts_computes_what_the_model_does(case):
    (name, dataset), framework = CASES[case], FRAMEWORKS[list(CASES).index(case) % 2]
    model, graph = untrained(name, dataset, framework), dataset.graph
    program, description = exported(model)
    pairs, more = pairs_of(dataset)
    given = graph._asdict() | {"relations": graph.edges, "pairs": pairs}
    given |= {f"{kind} nodes": graph.nodes[kind] for kind in getattr(graph.nodes, "types", ())}
    inputs = [np.asarray(given[each["name"]], each["dtype"]) for each in description["inputs"]]
    loaded = jax.export.deserialize(bytearray(program))
    assert not any(isinstance(aval.shape[0], int) for aval in loaded.in_avals)

    logits = model._output(model.params, model.state, model.prepare(graph), **more).logits
    expected = logits[nodes_of(graph, *dataset.types)] if dataset.types else logits
    np.testing.assert_allclose(loaded.call(*inputs), expected, rtol=1e-4, atol=1e-5)


def test_what_needs_scipy_is_refused():
    for model in (untrained("han", toy("typed")), untrained("gcn", toy("node"), eigenvectors=2)):
        with pytest.raises(InputError, match="SciPy"):
            exported(model)
