"""Runs EPyMARL's default IPPO on mpe2's simple_spread. Usage: epymarl.py CHECKOUT [KEY=VALUE...]"""

import importlib
import os
import runpy
import sys
from unittest.mock import MagicMock

os.environ["WANDB_MODE"] = "disabled"
checkout, *settings = sys.argv[1:]
sys.path.insert(0, f"{checkout}/src")
# It imports SMAClite whether or not that is used, and looks for the particle worlds where they once were.
sys.modules["smaclite"] = MagicMock()
sys.modules["pettingzoo.mpe.simple_spread_v4"] = importlib.import_module("mpe2.simple_spread_v4")
importlib.import_module("gymnasium").register(
    "spread-v4",
    entry_point="envs.pz_wrapper:PettingZooWrapper",
    kwargs={"lib_name": "mpe", "env_name": "simple_spread_v4"},
)
world = ["env_args.key=spread-v4", "env_args.time_limit=25"]
sys.argv = ["main.py", "--config=ippo", "--env-config=gymma", "with", *world, *settings]
runpy.run_path(f"{checkout}/src/main.py", run_name="__main__")
