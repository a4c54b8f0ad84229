"""From the embeddings of two nodes to a prediction for the pair."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float

from zoo import pair_level
from zoo.configs import Pairs, StackConfig
from zoo.linen.layers import Linear


class PairDecoder(nn.Module):
    """Logits for pairs of nodes, from their embeddings z.

    "dot" is zᵢ·zⱼ; "mlp" is a two-layer MLP of zᵢ ‖ zⱼ and any features of the pair; "distmult"
    is Σₖ zᵢₖ rₖ zⱼₖ, with an r for each relation. It returns the logits, and that table if any.
    """

    config: StackConfig

    @nn.compact
    def __call__(self, z: Float[Array, "node feature"], pairs: Pairs) -> tuple[Array, Array | None]:
        config = self.config
        if config.decoder == "dot":
            return pair_level.dot(z, pairs), None
        if config.decoder == "distmult":
            shape = (config.relations, config.embedding)
            relations = self.param("relations", glorot_uniform(), shape, jnp.float32)
            return pair_level.triple_scores("distmult", z, relations, pairs), relations
        sent = Linear(config.hidden, name="sender")(z)
        received = Linear(config.hidden, use_bias=False, name="receiver")(z)
        last = Linear(config.out_features, name="last")
        own: Array | float = 0.0
        if width := config.pair_features:
            own = Linear(config.hidden, False, name="pair")(pair_level.features_of(pairs, width))
        return pair_level.mlp(sent, received, own, pairs, last, config.symmetric), None
