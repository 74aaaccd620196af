"""The one training loop, on DeepSpeed, and the run folder that it leaves."""
