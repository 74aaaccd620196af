# Twenty spins start along Z, and evolve under the critical Ising chain. The test times lie between the others.
family: ising
sites: 20
conditions: {ranges: {field: 1}}
initial: "0"
times: "0:1:11"
test_times: [0.25, 0.55, 0.85]
shots: 2000
model_name: born
train: {steps: 160}
