"""What people call their sensors' states. Records keep the model's names, for programs."""

from collections.abc import Mapping

from streamhmm.model.hmm import HMM

LONGEST_NAME = 60


class StateNames(dict[str, tuple[int | None, dict[str, str]]]):
    """By key, with the window that they were given under: with another, states begin anew."""

    def of(self, key: str, model: HMM) -> dict[str, str]:
        window, names = self.get(key, (None, {}))
        return {s: names[s] for s in model.states if s in names} if window == model.window else {}

    def give(self, key: str, model: HMM, names: Mapping[str, str]) -> None:
        """They replace all that the sensor had."""
        self[key] = model.window, {state: name for state, name in names.items() if name}


def check_names(names: Mapping[str, str], model: HMM) -> None:
    for state, name in names.items():
        if state not in model.states:
            raise ValueError(f"the sensor has no state {state!r:.60}")
        if len(name) > LONGEST_NAME or not name.isprintable():
            raise ValueError(
                f"a name is one line of up to {LONGEST_NAME} characters, not {name!r:.80}"
            )
    shown = [names.get(state) or state for state in model.states]
    for name in filter(None, names.values()):
        if shown.count(name) > 1:
            raise ValueError(f"two states cannot both be called {name!r}")
