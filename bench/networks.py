"""PPO, DQN and Sarsa beside their peers, on one core. Scores in brackets show that each learned."""

import statistics
import subprocess
import tempfile
from pathlib import Path

import baselines
import eligo
import network_peers as peers
from eligo import _simd
from harness import best_of, header, main, one_core, row


def fma_peak():
    """Multiply-adds per second, with vectors as wide as eligo's. The clock of a shared
    machine drifts, so it is measured anew beside each timing."""
    source, size = Path(__file__).with_name("fma_peak.cpp"), 4 * _simd.core.float32.lanes
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-march=native", "-ffp-contract=fast", f"-DBYTES={size}"]
        subprocess.run(["c++", *flags, source, "-o", f"{folder}/peak"], check=True)
        return float(subprocess.check_output(f"{folder}/peak").split()[0])


def multiply_adds(size, outputs):
    """Of one row's forward pass on CartPole, and of its backward pass."""
    forward = 4 * size + size * size + size * outputs
    return forward, 2 * forward - 4 * size


def ours(learner, env, steps, **settings):
    agents = []

    def train():
        agents.append(learner(env, seed=0, threads=1, **settings))
        agents[-1].learn(steps, progress=False)

    return train, lambda: agents[-1].evaluate(20).mean()


def our_ppo(size, minibatch, runs, steps, envs=peers.ENVS, env="CartPole-v1", **more):
    settings = {"features": eligo.MLP(size, size), "actor_lr": peers.PPO_LR}
    settings |= {"critic_lr": peers.PPO_LR, "num_envs": envs, "batch_steps": peers.BATCH // envs}
    how = {"epochs": peers.EPOCHS, "minibatch": minibatch, "runs": runs}
    return ours(eligo.PPO, env, steps, **settings | how | more)


def timed(learner, steps, repeats=1):
    """Steps per second, and a table's cell."""
    train, score = learner
    speed = steps / best_of(repeats, train)[0]
    return speed, f"{speed:,.0f} ({score():.0f})"


@one_core()
def sb3(targets, arguments):
    header("PPO, 64 × 64", "eligo", "Stable-Baselines3", "Ratio")
    steps = 12 * peers.BATCH
    for envs in (1, peers.ENVS):
        own, cell = timed(our_ppo(64, 64, None, steps, envs), steps, 5)
        peer, theirs = timed(peers.sb3_ppo(envs, steps), steps)
        row(f"num_envs={envs}", cell, theirs, f"{own / peer:.0f}×")
        targets.add(f"PPO with num_envs={envs}, against Stable-Baselines3", own / peer, 80)


@one_core()
def rejax(targets, arguments):
    header(
        "PPO", "Runs", "eligo", "rejax", "Ratio", "Peak, 10⁹ a second", "eligo's share", "rejax's"
    )
    for size in (64, 128, 256):
        work = peers.EPOCHS * (sum(multiply_adds(size, 2)) + sum(multiply_adds(size, 1)))
        for runs in (1, 16):
            steps = (16 if runs == 1 else 6) * peers.BATCH
            own, cell = timed(our_ppo(size, 64, runs, steps), runs * steps, 3)
            peak = fma_peak()
            peer, theirs = timed(peers.rejax_ppo(size, 64, runs, steps), runs * steps, 2)
            shares = [speed * work / peak for speed in (own, peer)]
            name = f"{size} × {size}"
            row(
                name,
                runs,
                cell,
                theirs,
                f"{own / peer:.1f}×",
                f"{peak / 1e9:.0f}",
                *(f"{s:.0%}" for s in shares),
            )
            if shares[1] > 0.35:
                targets.add(f"PPO, {name}, {runs} runs, against the peak", shares[0], 0.7)
            else:
                targets.add(f"PPO, {name}, {runs} runs, against rejax", own / peer, 2)


@one_core()
def rltools(targets, arguments):
    steps = 50 * peers.BATCH
    peer, theirs = max(timed(peers.rltools_ppo(steps), steps) for _ in range(3))
    settings = {"features": eligo.MLP(64, 64, activation="relu"), "gamma": 0.9}
    settings |= {"actor_lr": 1e-3, "critic_lr": 1e-3}
    own, cell = timed(our_ppo(64, 64, None, steps, env="Pendulum-v1", **settings), steps, 3)
    header("PPO, 64 × 64", "eligo", "RLtools", "Ratio")
    row("Pendulum", cell, theirs, f"{own / peer:.1f}×")
    targets.add("PPO against RLtools", own / peer, 2)


@one_core()
def dqn(targets, arguments):
    steps = 30_000
    settings = {"buffer": peers.BUFFER, "warmup": peers.WARMUP, "lr": peers.DQN_LR}
    settings |= {"minibatch": 32, "train_every": 1, "target_every": peers.TARGET_EVERY}
    settings |= {"double": False, "n_step": 1, "epsilon": eligo.Schedule(1, 0.05, steps / 10)}
    own, cell = timed(ours(eligo.DQN, "CartPole-v1", steps, **settings), steps, 5)
    share = own * 32 * (sum(multiply_adds(64, 2)) + multiply_adds(64, 2)[0]) / fma_peak()
    header("DQN, 64 × 64", "eligo", "Peer", "Ratio", "eligo's share of peak")
    for name, make, repeats, target in (
        ("Stable-Baselines3", peers.sb3_dqn, 1, 30),
        ("rejax", peers.rejax_dqn, 2, 5),
    ):
        peer, theirs = timed(make(steps), steps, repeats)
        row(name, cell, theirs, f"{own / peer:.1f}×", f"{share:.0%}")
        targets.add(f"DQN against {name}", own / peer, target)


@one_core()
def sarsa(targets, arguments):
    """Million steps per second and, in brackets, the median length of the last episodes."""
    runs, steps = 30, 100_000
    baselines.numba_sarsa(8, 1, 1, True)()
    header("Sarsa(λ) on MountainCar, 30 runs", "eligo", "Numba", "Ratio")
    for tilings in (8, 16, 32):

        def train(tilings=tilings):
            agent = eligo.Sarsa(
                "MountainCar-v0",
                env_kwargs={"max_episode_steps": 1000},
                features=eligo.Tiles(tilings, 8, low=[-1.2, -0.07], high=[0.6, 0.07]),
                **{"gamma": 1, "lam": 0.9, "lr": 0.1 / tilings, "epsilon": 0.05},
                **{"runs": runs, "seed": 0, "threads": 1},
            )
            return [lengths[-1] for lengths in agent.learn(steps, progress=False).lengths]

        forms = [baselines.numba_sarsa(tilings, runs, steps, sparse) for sparse in (True, False)]
        results = [best_of(5, train), min((best_of(2, f) for f in forms), key=lambda r: r[0])]
        cells = [f"{runs * steps / t / 1e6:.1f} ({statistics.median(x):.0f})" for t, x in results]
        ratio = results[1][0] / results[0][0]
        row(f"{tilings} tilings", *cells, f"{ratio:.1f}×")
        targets.add(f"Sarsa on {tilings} tilings against Numba", ratio, 5)


if __name__ == "__main__":
    main(__doc__, {part.__name__: part for part in (sb3, rejax, rltools, dqn, sarsa)})
