"""Simulates an unreliable network between a browser and its site. It affects only POST requests."""

from contextlib import contextmanager


class Network:
    def __init__(self, page):
        self.page, self.weather, self.held = page, "fine", []
        page.route("**/*", self._carry)

    @contextmanager
    def being(self, weather, then="fine"):
        """Apply a network condition to the POST requests that are made inside the block.

        With `lost`, a request never reaches the server. With `unanswered`, it arrives but gets no response.
        With `doubled`, it arrives twice. With `late`, it is held until the block ends, and the condition
        `then` is applied to it.
        """
        self.weather = weather
        yield
        # A request that was begun in the block may not have reached us yet.
        self.page.wait_for_timeout(300)
        self.weather = then
        while self.held:
            self._carry(self.held.pop(0))
        self.weather = "fine"

    def _carry(self, route):
        weather = self.weather if route.request.method == "POST" else "fine"
        if weather in ("unanswered", "doubled"):
            route.fetch(max_redirects=0)
        if weather == "late":
            self.held.append(route)
        elif weather in ("lost", "unanswered"):
            route.abort()
        else:
            route.continue_()
