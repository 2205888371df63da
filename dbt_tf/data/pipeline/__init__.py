"""Turns examples into `tf.data` batches."""
