"""Graph auto-encoders (Kipf and Welling 2016, arXiv:1611.07308)."""

from zoo.linen.gcn import GCN


class GAE(GCN):
    """Z = Â ReLU(Â X W₀) W₁, and the logit of a link is zᵢ·zⱼ. Both follow from `GAEConfig`."""


class VGAE(GCN):
    """As `GAE`, but the last layer gives μ and log s, and in training z = μ + s·noise.

    The output's `penalty` is the nodes' mean KL divergence from N(0, I), over their number.
    """
