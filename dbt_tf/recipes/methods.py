"""The table of methods: what each does with the noise."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Method:
    """Every method is a `DBTModel` with some of its parts switched on.

    Args:
        uses_noise: Its batches hold noise, which passes through the PEF.
        detects: It has DBT's detection head and loss.
        background_class: Noise is one more class.
        exposes: It adds the loss of outlier exposure.
        model: `DBTModel` or a subclass, as `module:name`, so that it is imported only to train.
        compared: `dbt-tf compare` runs it by default.
        colour: Its colour in charts. Okabe and Ito's can be told apart by colour-blind readers.
    """

    uses_noise: bool = True
    detects: bool = False
    background_class: bool = False
    exposes: bool = False
    model: str = "dbt_tf:DBTModel"
    compared: bool = False
    colour: str = "#d55e00"


DBT, BASELINE, CONTROL = "dbt", "baseline", "detection-off"

METHODS = {
    DBT: Method(detects=True, compared=True, colour="#0072b2"),
    BASELINE: Method(uses_noise=False, compared=True, colour="#777777"),
    "background-class": Method(background_class=True, compared=True, colour="#e69f00"),
    "dbt+background-class": Method(detects=True, background_class=True, colour="#009e73"),
    "outlier-exposure": Method(exposes=True, compared=True, colour="#cc79a7"),
    CONTROL: Method(compared=True, colour="#56b4e9"),
}
COMPARED = tuple(name for name, method in METHODS.items() if method.compared)  # by default
