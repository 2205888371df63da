"""A trained model at work: `GatedModel`, with its graph, thresholds, faces, scores and exports."""
