"""`DBTModel` (Eq. 2), the cut through the backbone, and the detector."""
