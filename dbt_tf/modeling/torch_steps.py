"""The steps on PyTorch."""

import torch

from dbt_tf.modeling.steps import Logs, Steps, require_one_device
from dbt_tf.utils.keras_internals import NestedTensors


class TorchSteps(Steps):
    def train_step(self, data: NestedTensors) -> Logs:
        require_one_device(torch.distributed.is_available() and torch.distributed.is_initialized())
        self.zero_grad()
        loss = self._joint_loss(self._batch(data), True)
        self.optimizer.scale_loss(loss).backward()
        gradients = [weight.value.grad for weight in self.trainable_weights]
        with torch.no_grad():
            self.optimizer.apply(gradients, self.trainable_weights)
        return self.get_metrics_result()

    def test_step(self, data: NestedTensors) -> Logs:
        self._joint_loss(self._batch(data), False)
        return self.get_metrics_result()
