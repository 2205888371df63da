"""The part of each batch that one host reads."""

from typing import NamedTuple


class Shard(NamedTuple):
    number: int
    hosts: int

    def of(self, rows: int) -> slice:
        return slice(self.number * rows // self.hosts, (self.number + 1) * rows // self.hosts)


WHOLE = Shard(0, 1)
