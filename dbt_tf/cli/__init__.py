"""What the commands share. Nothing here imports TensorFlow until the arguments have passed."""
