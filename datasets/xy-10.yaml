# The QuaDiM paper's Eq. 38. It gives no J₀; below about 0.6 the ground state is a product state.
family: xy-long-range
sites: 10
coupling: 1
conditions: {train: 100, test: 20, ranges: {exponent: [1, 2]}}
shots: 1000
