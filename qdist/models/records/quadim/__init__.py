"""QuaDiM: conditional Gaussian diffusion over embedded measurement records."""
