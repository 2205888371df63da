"""What faces, images and sounds add to a run: data, network, losses and scores."""
