"""A window that shows pictures one after another."""

import numpy as np

from covey.errors import InputError


class Window:
    def __init__(self, title: str) -> None:
        from matplotlib import pyplot  # choosing a backend is slow, and few runs need one

        self._pyplot = pyplot
        self._figure = pyplot.figure(title, figsize=(6, 6))
        if self._figure.canvas.required_interactive_framework is None:
            self.close()
            raise InputError(
                "Can't open a window: there is no screen, or Python lacks Tk and Qt. "
                "Write a file with `covey render RUN --out FILE.gif`."
            )
        self._axes = self._figure.add_axes((0, 0, 1, 1))

    @property
    def is_open(self) -> bool:
        return self._pyplot.fignum_exists(self._figure.number)

    def show(self, picture: np.ndarray, seconds: float) -> None:
        self._axes.clear()
        self._axes.set_axis_off()
        self._axes.imshow(picture)
        self._pyplot.pause(seconds)

    def close(self) -> None:
        self._pyplot.close(self._figure)
