"""Writes a small file of each learner, and what it predicts, for the current format.

    PYTHONPATH=tests python tests/saved/write.py

Once a release has the format, its folder must not change: every later release has to open it.
"""

import json
from pathlib import Path

import subjects
from eligo import _archive


def main():
    folder, expected = Path(__file__).parent / f"v{_archive.FORMAT}", {}
    folder.mkdir(exist_ok=True)
    for name in subjects.LEARNERS:
        agent = subjects.trained(name, runs=2)
        agent.save(folder / f"{name}.npz")
        agent.observation_space.seed(0)
        obs = [agent.observation_space.sample().tolist() for _ in range(3)]
        policy = agent.actor.probs if hasattr(agent.actor, "probs") else agent.actor.mean
        expected[name] = {
            "obs": obs,
            "policy": policy(obs).tolist(),
            "values": agent.critic(obs).tolist(),
            "steps": agent.history.steps.tolist(),
        }
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
