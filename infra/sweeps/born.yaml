# wandb sweep infra/sweeps/born.yaml    or, with no account:    qdist sweep infra/sweeps/born.yaml --out out/sweep-born
name: born
project: qdist
method: bayes
run_cap: 12
metric: {name: validation_loss, goal: minimize}
parameters:
  recipe: {value: heisenberg-10}
  model_name: {value: born}
  train.learning_rate: {distribution: log_uniform_values, min: 0.003, max: 0.03}
  model.bond: {values: [16, 24, 32]}
  model.width: {values: [16, 32]}
  model.depth: {min: 1, max: 3}
program: qdist
command: ["${env}", "${program}", trial, --out, out/sweeps/born, "${args_no_hyphens}"]
