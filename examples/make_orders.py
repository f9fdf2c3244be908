"""Writes orders.csv: a year of made-up orders. In December, amounts are in cents by mistake."""

import csv
import datetime as dt
import math
import random
from pathlib import Path

random.seed(7)
shops = {f"Shop {number}": random.gauss(0, 1) for number in range(1, 31)}
channels = {"web": 0.5, "phone": 0.0, "store": -0.7}

with Path(__file__).with_name("orders.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["day", "shop", "channel", "amount", "returned"])
    for number in range(366 * 6):
        day = dt.date(2024, 1, 1) + dt.timedelta(number // 6)
        shop = random.choice(list(shops)[: 30 if day.month > 10 else 28])  # Two open late.
        channel, amount = random.choice(list(channels)), round(random.lognormvariate(4, 0.6))
        odds = math.exp(shops[shop] + channels[channel] - 1)
        returned = "yes" if random.random() < odds / (1 + odds) else "no"
        writer.writerow([day, shop, channel, amount * (100 if day.month == 12 else 1), returned])
