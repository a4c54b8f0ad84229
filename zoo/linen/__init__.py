"""The zoo in Flax linen. Layers map a graph to a graph; models give an `Output`."""

from zoo import configs
from zoo.linen.appnp import APPNP, APPNPConv
from zoo.linen.cheb import ChebConv, ChebNet
from zoo.linen.dcnn import DCNN, DCNNConv
from zoo.linen.decoder import PairDecoder
from zoo.linen.diffpool import DiffPool
from zoo.linen.encodings import PositionEncoder
from zoo.linen.gae import GAE, VGAE
from zoo.linen.gat import GAT, GATConv
from zoo.linen.gatv2 import GATv2, GATv2Conv
from zoo.linen.gcn import GCN, GCNConv
from zoo.linen.gcnii import GCNII, GCNIIConv
from zoo.linen.gilmer import GilmerConv
from zoo.linen.gin import GIN, GINConv
from zoo.linen.gine import GINE, GINEConv
from zoo.linen.gps import GPS, GPSConv
from zoo.linen.han import HAN, HANConv
from zoo.linen.hgt import HGT, HGTConv
from zoo.linen.jumping import JumpingKnowledge
from zoo.linen.layers import Linear
from zoo.linen.mlp import MLP, NodeLinear
from zoo.linen.monet import MoNet, MoNetConv
from zoo.linen.mpnn import MPNN, MessagePassing
from zoo.linen.nn4g import NN4G, NN4GConv
from zoo.linen.readout import Readout
from zoo.linen.rgcn import RGCN, RGCNConv
from zoo.linen.sage import SAGE, SAGEConv
from zoo.linen.sgc import SGC, SGConv
from zoo.linen.stack import Stack
from zoo.linen.topk import TopKPool
from zoo.linen.triples import ComplEx, DistMult, RotatE, TransE, TripleModel

MODELS: dict[type[configs.Config], type[Stack | DiffPool | TripleModel]] = {
    configs.MLPConfig: MLP,
    configs.MPNNConfig: MPNN,
    configs.GCNConfig: GCN,
    configs.ChebConfig: ChebNet,
    configs.SGCConfig: SGC,
    configs.APPNPConfig: APPNP,
    configs.GCNIIConfig: GCNII,
    configs.SAGEConfig: SAGE,
    configs.GATConfig: GAT,
    configs.GATv2Config: GATv2,
    configs.GINConfig: GIN,
    configs.GINEConfig: GINE,
    configs.NN4GConfig: NN4G,
    configs.DCNNConfig: DCNN,
    configs.MoNetConfig: MoNet,
    configs.GPSConfig: GPS,
    configs.ResGCNConfig: GCN,
    configs.JKNetConfig: GCN,
    configs.DropEdgeConfig: GCN,
    configs.PairNormConfig: GCN,
    configs.DiffPoolConfig: DiffPool,
    configs.TopKConfig: SAGE,
    configs.RGCNConfig: RGCN,
    configs.HGTConfig: HGT,
    configs.HANConfig: HAN,
    configs.GAEConfig: GAE,
    configs.VGAEConfig: VGAE,
    configs.TransEConfig: TransE,
    configs.RotatEConfig: RotatE,
    configs.ComplExConfig: ComplEx,
    configs.DistMultConfig: DistMult,
}

__all__ = [
    "APPNP",
    "DCNN",
    "GAE",
    "GAT",
    "GCN",
    "GCNII",
    "GIN",
    "GINE",
    "GPS",
    "HAN",
    "HGT",
    "MLP",
    "MODELS",
    "MPNN",
    "NN4G",
    "RGCN",
    "SAGE",
    "SGC",
    "VGAE",
    "APPNPConv",
    "ChebConv",
    "ChebNet",
    "ComplEx",
    "DCNNConv",
    "DiffPool",
    "DistMult",
    "GATConv",
    "GATv2",
    "GATv2Conv",
    "GCNConv",
    "GCNIIConv",
    "GINConv",
    "GINEConv",
    "GPSConv",
    "GilmerConv",
    "HANConv",
    "HGTConv",
    "JumpingKnowledge",
    "Linear",
    "MessagePassing",
    "MoNet",
    "MoNetConv",
    "NN4GConv",
    "NodeLinear",
    "PairDecoder",
    "PositionEncoder",
    "RGCNConv",
    "Readout",
    "RotatE",
    "SAGEConv",
    "SGConv",
    "Stack",
    "TopKPool",
    "TransE",
    "TripleModel",
]
