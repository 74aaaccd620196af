"""Using a trained model: drawing from it, predicting and scoring with it, and cleaning maps."""
