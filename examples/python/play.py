"""Plays the team of a run in the environment itself. Usage: play.py RUN_DIR"""

import sys

import macm
from commons import Commons

team, env, total = macm.load_team(sys.argv[1]), Commons(), 0.0
for seed in range(100):
    observations, _ = env.reset(seed=seed)
    team.reset()
    while env.agents:
        observations, rewards, *_ = env.step(team.act(observations))
        total += sum(rewards.values())
print(f"mean return: {total / 100:.2f}")
