"""Results as tables and plots, for the terminal and for `results/`."""
