"""Divides each batch among the hosts."""

from typing import NamedTuple


class Shard(NamedTuple):
    """The part of each batch that host `number` of `hosts` reads."""

    number: int
    hosts: int

    def of(self, rows: int) -> slice:
        """Return this host's slice of a batch of `rows` rows."""
        return slice(self.number * rows // self.hosts, (self.number + 1) * rows // self.hosts)


WHOLE = Shard(0, 1)
