"""He's CIFAR recipe on any Keras backend, for a GPU on which TensorFlow is not available.

It uses the library's `DBTModel`, readers and backbone. The library's optimiser and augmentation need
TensorFlow, so they are written a second time here, and the tests check that both versions agree.
"""
