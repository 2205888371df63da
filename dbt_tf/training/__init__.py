"""From a job to a finished run: on a frozen backbone, or in the training loop."""
