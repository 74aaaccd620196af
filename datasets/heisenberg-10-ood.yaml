# The QuaDiM paper's Table 7: every test coupling lies outside the training range.
family: heisenberg-chain
sites: 10
conditions:
  train: 100
  test: 20
  ranges: {J: [0, 1.5]}
  test_ranges: {J: [1.5, 2]}
shots: 1000
