# wandb sweep infra/sweeps/swin.yaml    or, with no account:    qdist sweep infra/sweeps/swin.yaml --out out/sweep-swin
name: swin
project: qdist
method: bayes
run_cap: 12
metric: {name: validation_loss, goal: minimize}
parameters:
  recipe: {value: kerr}
  model_name: {value: swin}
  train.learning_rate: {distribution: log_uniform_values, min: 0.001, max: 0.01}
  model.width: {values: [8, 16, 24]}
  model.window: {values: [4, 6, 8]}
program: qdist
command: ["${env}", "${program}", trial, --out, out/sweeps/swin, "${args_no_hyphens}"]
