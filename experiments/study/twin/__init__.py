"""He's CIFAR recipe in plain Keras, for a GPU on which TensorFlow cannot be had.

It shares the product's readers, backbone and head. The joint loss, the optimiser and the augmentation are
written a second time, and the tests hold them to the product's.
"""
