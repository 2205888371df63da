"""From examples to `tf.data` batches."""
