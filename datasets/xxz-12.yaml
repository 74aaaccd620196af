# Random XXZ chains, each with its own anisotropy.
family: xxz
sites: 12
conditions: {train: 100, test: 20}
shots: 1000
