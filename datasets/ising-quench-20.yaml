# Twenty spins start along Z, and evolve under the critical Ising chain. Two test times lie past the last training time.
family: ising
sites: 20
conditions: {ranges: {field: 1}}
initial: "0"
times: "0:0.6:7"
test_times: [0.25, 0.8, 1]
shots: 2000
model_name: dynamics
