"""Finding, aligning and naming faces, and training and scoring a face network."""
