# wandb sweep infra/sweeps/quadim.yaml    or, with no account:    qdist sweep infra/sweeps/quadim.yaml --out out/sweep-quadim
name: quadim
project: qdist
method: bayes
run_cap: 12
metric: {name: validation_loss, goal: minimize}
parameters:
  recipe: {value: heisenberg-10}
  model_name: {value: quadim}
  train.learning_rate: {distribution: log_uniform_values, min: 0.001, max: 0.02}
  train.weight_decay: {values: [0.0, 0.02, 0.1, 0.3]}
  model.bloch.width: {values: [4, 8, 16]}
  model.bloch.encoder.depth: {min: 1, max: 4}
program: qdist
command: ["${env}", "${program}", trial, --out, out/sweeps/quadim, "${args_no_hyphens}"]
