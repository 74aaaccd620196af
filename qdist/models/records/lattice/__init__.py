"""An autoregressive network for hundreds of sites on any graph."""
