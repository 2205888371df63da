"""The runs with the paper's ResNet-110, which need a GPU."""
