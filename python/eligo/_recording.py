"""Records an episode as a GIF, through Gymnasium's renderer."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from eligo import _atomic, _task
from eligo._task import Env
from eligo.learner import Learner

# Browsers slow down a GIF whose frames are shorter than this.
_LEAST_MILLISECONDS = 20


def record(
    agent: Learner, path: Path, most_steps: int, deterministic: bool, seed: int | None
) -> dict[str, Any]:
    """Of a single learner. Returns the "steps" that were recorded, and their "return"."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("a GIF needs Pillow: pip install 'eligo[record]'") from error
    # pygame would greet on the standard output, and look for a screen and a sound card.
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    source, keywords = agent._task.recipe()
    example = agent._task.first
    if "rgb_array" not in example.metadata.get("render_modes", ()):
        raise ValueError(f"--gif needs an environment that draws, and {agent._task.name} does not")
    with contextlib.closing(_task.make(source, {**keywords, "render_mode": "rgb_array"})) as env:
        frames, rewards = [], []
        for reward in _play(agent, env, most_steps, deterministic, seed):
            frame = Image.fromarray(np.asarray(env.render()))
            frames.append(frame.quantize(method=Image.Quantize.FASTOCTREE))
            rewards.append(reward)
    duration = max(_LEAST_MILLISECONDS, 1000 / example.metadata.get("render_fps", 30))
    with _atomic.replacing(path) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0
        )
    return {"steps": len(frames) - 1, "return": sum(rewards)}


def _play(
    agent: Learner, env: Env, most_steps: int, deterministic: bool, seed: int | None
) -> Iterator[float]:
    """Stops after the reset and after each step, with its reward."""
    obs, info = env.reset(seed=agent.seed if seed is None else seed)
    yield 0.0
    for _ in range(most_steps):
        mask = None
        if agent._task.masked:
            mask = info.get("action_mask")
            mask = np.hstack(env.get_wrapper_attr("action_masks")() if mask is None else mask)
        action = agent.predict(obs, deterministic=deterministic, mask=mask)
        obs, reward, terminated, truncated, info = env.step(action)
        yield float(reward)
        if terminated or truncated:
            return
