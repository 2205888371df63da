"""Files in, `tf.data` out."""
