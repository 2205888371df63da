"""What only TensorFlow has: replicas and fused kernels."""
