"""`dbt_tf.study`: a researcher's own experiment, paired over seeds. Nothing here imports TensorFlow."""
