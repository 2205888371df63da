"""What images and sounds add to a run: its network, batches, losses and scores."""
