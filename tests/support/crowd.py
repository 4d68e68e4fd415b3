"""Runs many API clients at once, each of which uploads, polls, labels images and requests metrics."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from classifier.labels import LABELS
from tests.support.phantom import chest, marked, png
from tests.support.running import Api

MAKE_CLIENTS = """
from classifier.services.site import accounts
for number in range({}):
    print(accounts.create_token(accounts.add_user(None, "client%d" % number, "reviewer", None), "load"))
"""


def crowd(site, clients, carry_on):
    """Run the clients and count their responses by status. Each runs while `carry_on(rounds)` is true."""
    make = MAKE_CLIENTS.format(clients)
    films = [chest(seed, (256, 224)) for seed in range(20)]

    def work(token):
        api, dice, statuses, rounds = Api(site, token), random.Random(token), Counter(), 0
        api.hooks["response"] = [lambda reply, **_: statuses.update([reply.status_code])]
        while carry_on(rounds):
            rounds += 1
            # One file in four is left unmarked, so that different clients upload the same file.
            data = png(marked(dice.choice(films), dice.getrandbits(32) if dice.random() < 0.75 else 0))
            case = api.post("cases/", files={"image": data}).json().get("id")
            api.get(f"cases/{case}/")
            for other in api.get("cases/?page_size=5").json().get("results", [])[:2]:
                api.post(f"cases/{other['id']}/reads/", json={"label": dice.choice(LABELS)})
            api.get(dice.choice(["metrics/", f"cases/{case}/", "cases/?status=scored&page_size=10"]))
        return statuses

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(work, site.query(make).split()), Counter())
