# The transverse-field Ising chain, across its transition at a field of 1.
family: ising
sites: 12
conditions: {train: 30, test: 10, ranges: {field: [0, 2]}}
shots: 1000
