# A Rydberg chain through its disordered, period-2 and period-3 phases.
family: rydberg
sites: 13
conditions: {train: 100, test: 20, ranges: {detuning: [-1, 3], radius: [1, 2.5]}}
shots: 1000
