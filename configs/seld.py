"""The SELD configs. Their fields and variants are in `seldjax/configs/seld.py`.

To make your own, copy this file and change fields before the config is returned.
"""

from ml_collections import ConfigDict

from seldjax.configs import seld


def get_config(variant: str = "") -> ConfigDict:
    config = seld.get_config(variant)
    # config.train.learning_rate = 3e-4
    return config  # noqa: RET504
