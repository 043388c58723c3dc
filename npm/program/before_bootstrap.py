"""The first Python that the frozen program runs. PyInstaller's own, next, deletes VIRTUAL_ENV."""

import os
import sys

vars(sys)["environment_at_start"] = dict(os.environ)
