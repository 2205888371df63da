"""Says when: the events of recordings and videos, and their scores."""
