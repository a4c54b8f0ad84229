"""Embeddings of a knowledge graph. Their scores are in `zoo.ops`, and follow from the config."""

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops, pair_level
from zoo.configs import PairOutput, Pairs, TripleConfig
from zoo.equinox.layers import with_state


class TripleModel(eqx.Module):
    """A table of entities and one of relations. It scores `pairs`, or else the graph's edges.

    Relation r + `config.relations` is the inverse of r.
    """

    entities: Float[Array, "entity feature"]
    relations: Float[Array, "relation _"]
    config: TripleConfig = eqx.field(static=True)

    def __init__(self, config: TripleConfig, *, key: PRNGKeyArray) -> None:
        draw = pair_level.uniform(config.init_range)
        self.entities, self.relations = map(draw, jax.random.split(key), config.shapes)
        self.config = config

    def __call__(
        self,
        graph: GraphsTuple | None,
        context: ops.Context | None = None,
        *,
        state: eqx.nn.State | None = None,
        key: PRNGKeyArray | None = None,
        pairs: Pairs | None = None,
    ) -> PairOutput | tuple[PairOutput, eqx.nn.State]:
        pairs = pairs or pair_level.own_pairs(graph)
        output = pair_level.table_output(self.config, self.entities, self.relations, pairs)
        return with_state(output, state)


class TransE(TripleModel):
    """−‖h + r − t‖₁ (Bordes et al. 2013)."""


class RotatE(TripleModel):
    """−Σₖ |hₖ exp(iθₖ) − tₖ|, a sum of complex moduli (Sun et al. 2019, arXiv:1902.10197)."""


class ComplEx(TripleModel):
    """Re Σₖ hₖ rₖ conj(tₖ) (Trouillon et al. 2016, arXiv:1606.06357)."""


class DistMult(TripleModel):
    """Σₖ hₖ rₖ tₖ (Yang et al. 2015, arXiv:1412.6575)."""
