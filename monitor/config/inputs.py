"""How users' messages and files are read."""

from typing import Literal

from monitor.config.base import Section


class Inputs(Section):
    confidence_scale: Literal[1, 100] = 1
