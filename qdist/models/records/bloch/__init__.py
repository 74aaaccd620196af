"""Networks that answer with Bloch vectors: shared by `graph`, `masked-diffusion` and `quadim`."""
