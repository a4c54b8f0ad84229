"""Embeddings of a knowledge graph. Their scores are in `zoo.ops`, and follow from the config."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops, pair_level
from zoo.configs import PairOutput, Pairs, TripleConfig


class TripleModel(nn.Module):
    """A table of entities and one of relations. It scores `pairs`, or else the graph's edges.

    Relation r + `config.relations` is the inverse of r.
    """

    config: TripleConfig

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple | None,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
        pairs: Pairs | None = None,
    ) -> PairOutput:
        config, draw = self.config, pair_level.uniform(self.config.init_range)
        entities = self.param("entities", draw, config.shapes[0])
        relations = self.param("relations", draw, config.shapes[1])
        return pair_level.table_output(
            config, entities, relations, pairs or pair_level.own_pairs(graph)
        )


class TransE(TripleModel):
    """−‖h + r − t‖₁ (Bordes et al. 2013)."""


class RotatE(TripleModel):
    """−Σₖ |hₖ exp(iθₖ) − tₖ|, a sum of complex moduli (Sun et al. 2019, arXiv:1902.10197)."""


class ComplEx(TripleModel):
    """Re Σₖ hₖ rₖ conj(tₖ) (Trouillon et al. 2016, arXiv:1606.06357)."""


class DistMult(TripleModel):
    """Σₖ hₖ rₖ tₖ (Yang et al. 2015, arXiv:1412.6575)."""
