"""Writes random transitions of JaxMARL's Simple Spread, for `spread_steps_as_jaxmarl_does`.

Usage: spread_steps.py FILE
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import jaxmarl

world = jaxmarl.make("MPE_simple_spread_v3")
step = jax.jit(world.step_env)
steps = []
for episode in range(60):
    key = jax.random.PRNGKey(episode)
    _, state = world.reset(key)
    for age in range(25):
        actions = jax.random.randint(jax.random.fold_in(key, age), (3,), 0, 5)
        seen, after, rewards, _, _ = step(key, state, dict(zip(world.agents, actions)))
        record = {
            "positions": state.p_pos,
            "velocities": state.p_vel,
            "actions": actions,
            "observations": jnp.stack([seen[name] for name in world.agents]),
            "rewards": jnp.stack([rewards[name] for name in world.agents]),
        }
        steps.append({name: values.ravel().tolist() for name, values in record.items()})
        state = after
Path(sys.argv[1]).write_text(json.dumps(steps))
