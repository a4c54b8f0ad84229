"""The zoo in Equinox. Layers map a graph to a graph; models give an `Output`."""

from zoo import configs
from zoo.equinox.appnp import APPNP, APPNPConv
from zoo.equinox.cheb import ChebConv, ChebNet
from zoo.equinox.dcnn import DCNN, DCNNConv
from zoo.equinox.decoder import PairDecoder
from zoo.equinox.diffpool import DiffPool
from zoo.equinox.encodings import PositionEncoder
from zoo.equinox.gae import GAE, VGAE
from zoo.equinox.gat import GAT, GATConv
from zoo.equinox.gatv2 import GATv2, GATv2Conv
from zoo.equinox.gcn import GCN, GCNConv
from zoo.equinox.gcnii import GCNII, GCNIIConv
from zoo.equinox.gilmer import GilmerConv
from zoo.equinox.gin import GIN, GINConv
from zoo.equinox.gine import GINE, GINEConv
from zoo.equinox.gps import GPS, GPSConv
from zoo.equinox.han import HAN, HANConv
from zoo.equinox.hgt import HGT, HGTConv
from zoo.equinox.jumping import JumpingKnowledge
from zoo.equinox.layers import Linear
from zoo.equinox.mlp import MLP, NodeLinear
from zoo.equinox.monet import MoNet, MoNetConv
from zoo.equinox.mpnn import MPNN, MessagePassing
from zoo.equinox.nn4g import NN4G, NN4GConv
from zoo.equinox.readout import Readout
from zoo.equinox.rgcn import RGCN, RGCNConv
from zoo.equinox.sage import SAGE, SAGEConv
from zoo.equinox.sgc import SGC, SGConv
from zoo.equinox.stack import Stack
from zoo.equinox.topk import TopKPool
from zoo.equinox.triples import ComplEx, DistMult, RotatE, TransE, TripleModel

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
