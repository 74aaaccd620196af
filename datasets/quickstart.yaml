# A small, real job: learn 8-site random Heisenberg chains, and predict ten that were never seen.
family: heisenberg-chain
sites: 8
conditions: {train: 80, test: 10}
shots: 500

# For `qdist run`.
model_name: quadim
train: {steps: 1000}
evaluate: {samples: 5000}
