"""The tasks of Sutton and Barto's book, as Gymnasium environments."""
import gymnasium
class ShortCorridor(gymnasium.Env):
    def __init__(self):
        self.observation_space = gymnasium.spaces.Discrete(4)
        self.action_space = gymnasium.spaces.Discrete(2)
gymnasium.register("eligo/ShortCorridor-v0", "eligo.book:ShortCorridor")
