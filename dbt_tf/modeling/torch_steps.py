"""The steps on PyTorch."""

from typing import Any

import torch

from dbt_tf.modeling.steps import Steps, require_one_device


class TorchSteps(Steps):
    def train_step(self, data: Any) -> dict[str, Any]:
        require_one_device(torch.distributed.is_available() and torch.distributed.is_initialized())
        self.zero_grad()
        self.optimizer.scale_loss(self._joint_loss(self._batch(data), True)).backward()
        with torch.no_grad():
            self.optimizer.apply([x.value.grad for x in self.trainable_weights], self.trainable_weights)
        return self.get_metrics_result()

    def test_step(self, data: Any) -> dict[str, Any]:
        self._joint_loss(self._batch(data), False)
        return self.get_metrics_result()
