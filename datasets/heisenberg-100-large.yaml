# Many random Heisenberg chains with few shots each: for a cluster, since each takes a core a second.
family: heisenberg-chain
sites: 100
conditions: {train: 4000, test: 20}
shots: 100
