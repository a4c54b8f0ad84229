"""From the embeddings of two nodes to a prediction for the pair."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray

from zoo import pair_level
from zoo.configs import Pairs, StackConfig
from zoo.equinox.layers import Linear


class PairDecoder(eqx.Module):
    """Logits for pairs of nodes, from their embeddings z.

    "dot" is zᵢ·zⱼ; "mlp" is a two-layer MLP of zᵢ ‖ zⱼ and any features of the pair; "distmult"
    is Σₖ zᵢₖ rₖ zⱼₖ, with an r for each relation. It returns the logits, and that table if any.
    """

    relations: Float[Array, "relation feature"] | None
    sender: Linear | None
    receiver: Linear | None
    pair: Linear | None
    last: Linear | None
    symmetric: bool = eqx.field(static=True)

    def __init__(self, config: StackConfig, *, key: PRNGKeyArray) -> None:
        self.relations = self.sender = self.receiver = self.pair = self.last = None
        if config.decoder == "distmult":
            self.relations = glorot_uniform()(
                key, (config.relations, config.embedding), jnp.float32
            )
        elif config.decoder == "mlp":
            sender_key, receiver_key, last_key = jax.random.split(key, 3)
            self.sender = Linear(config.embedding, config.hidden, key=sender_key)
            self.receiver = Linear(config.embedding, config.hidden, False, key=receiver_key)
            self.last = Linear(config.hidden, config.out_features, key=last_key)
            if width := config.pair_features:
                self.pair = Linear(width, config.hidden, False, key=jax.random.fold_in(last_key, 1))
        self.symmetric = config.symmetric

    def __call__(self, z: Float[Array, "node feature"], pairs: Pairs) -> tuple[Array, Array | None]:
        if self.relations is not None:
            return pair_level.triple_scores("distmult", z, self.relations, pairs), self.relations
        if self.sender and self.receiver and self.last:
            sent, received = self.sender(z), self.receiver(z)
            own: Array | float = 0.0
            if self.pair:
                own = self.pair(pair_level.features_of(pairs, len(self.pair.kernel)))
            return pair_level.mlp(sent, received, own, pairs, self.last, self.symmetric), None
        return pair_level.dot(z, pairs), None
