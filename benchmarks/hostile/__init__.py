"""States that are hard on a model or on its error bars. Each family draws its own numbers from a seed."""
