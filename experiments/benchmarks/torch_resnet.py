"""The network of `backbones.cifar_resnet` in PyTorch, as a peer."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


def network(blocks: int, classes: int) -> nn.Module:
    widths = [16] + [16] * blocks + [32] * blocks + [64] * blocks
    return nn.Sequential(
        *_convolution(3, 16),
        nn.ReLU(inplace=True),
        *(_Block(*pair) for pair in pairwise(widths)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, classes),
    )


def torch_step(blocks: int, rows: int, classes: int) -> Callable[[], float]:
    model = network(blocks, classes).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    images = torch.randn(rows, 3, 32, 32).to(memory_format=torch.channels_last)
    labels = torch.randint(classes, (rows,))

    def step() -> float:
        optimizer.zero_grad()
        (loss := functional.cross_entropy(model(images), labels)).backward()
        optimizer.step()
        return loss.item()

    return step


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.extra = (width - inputs) // 2
        first = _convolution(inputs, width, stride=width // inputs)
        self.residual = nn.Sequential(*first, nn.ReLU(inplace=True), *_convolution(width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shortcut = (
            functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.extra, self.extra)) if self.extra else x
        )
        return functional.relu(self.residual(x) + shortcut, inplace=True)


def _convolution(inputs: int, width: int, stride: int = 1) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, width, 3, stride, padding=1, bias=False), nn.BatchNorm2d(width)
