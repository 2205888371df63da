"""What differs between experiments: data, network, losses and evaluation."""
