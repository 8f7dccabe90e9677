"""The grid of the LaMFA paper: its tables and figures, with ours beside them."""
