# A small, real job: learn 8-site random Heisenberg chains, and predict ten that were never seen.
family: heisenberg-chain
sites: 8
conditions: {train: 80, test: 10}
shots: 500
