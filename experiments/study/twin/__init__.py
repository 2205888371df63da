"""He's CIFAR recipe on any Keras backend, for a GPU on which TensorFlow cannot be had.

It trains the product's `DBTModel`, from its readers and backbone. The optimiser and the augmentation are
written a second time, and the tests hold them to the product's.
"""
