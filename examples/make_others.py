"""Writes policies.csv and trial.csv. Every figure in them is made up."""

import csv
import random
from pathlib import Path

AREAS = {"Rural": 0.8, "Town": 1.0, "City": 1.35}
CARS = {"Small": 0.9, "Family": 1.0, "Sports": 1.5}
# The mean yield of each variety under each amount of water.
YIELDS = {"Amber": (31, 40, 47), "Basil": (37, 40, 41)}


def policy(rng):
    age = 18 + int(rng.triangular(0, 62, 22))
    area = rng.choice(list(AREAS))
    car = rng.choices(list(CARS), [3, 4, 4 if age < 35 else 1])[0]
    years = round(rng.uniform(0.2, 4), 1)
    rate = 0.1 * AREAS[area] * CARS[car] * (1 + ((age - 55) / 25) ** 2) * rng.gammavariate(3, 1 / 3)
    claims, elapsed = 0, rng.expovariate(rate)
    while elapsed < years:
        claims, elapsed = claims + 1, elapsed + rng.expovariate(rate)
    return {"area": area, "car": car, "age": age, "years": years, "claims": claims}


def plots(rng):
    for block in range(1, 7):
        soil = rng.gauss(0, 4)
        for variety, means in YIELDS.items():
            for water, mean in zip(("low", "medium", "high"), means, strict=True):
                crop = round(mean + soil + rng.gauss(0, 2), 1)
                yield {"block": block, "variety": variety, "water": water, "yield": crop}


def write(name, rows):
    with Path(__file__).with_name(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    generator = random.Random(0)
    write("policies.csv", [policy(generator) for _ in range(3_000)])
    write("trial.csv", list(plots(generator)))
