"""The zoo beside PyTorch Geometric and DGL: `make peers`. Each runs in a process of its own."""
