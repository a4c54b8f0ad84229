"""Datasets from tables with named columns: `sources` finds the tables, and `build` reads them."""
