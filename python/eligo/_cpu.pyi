instruction_sets: list[str]
