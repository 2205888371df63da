"""A trained model at work: `GatedModel`, with its predictions, scores and exports."""
