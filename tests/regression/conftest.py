from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def staff():
    return Path(__file__).resolve().parents[2] / "examples" / "staff.csv"


@pytest.fixture(scope="session")
def shops():
    """Related factors and numbers, with uneven variance and errors shared within a town."""
    rng = np.random.default_rng(0)
    n = 600
    town, size = rng.integers(40, size=n), rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
    brand = (size + rng.integers(2, size=n)) % 3
    area = rng.normal(size=n) + size + town / 20
    noise = rng.normal(size=n) * (1 + size) + rng.normal(size=40)[town]
    return pa.table(
        {
            "size": np.array(list("abcd"))[size],
            "brand": np.array(list("xyz"))[brand],
            "town": [f"t{code:02}" for code in town],
            "area": area,
            "age": rng.integers(50, size=n),
            "w": rng.uniform(0.2, 3, n),
            "sales": 10 + 2 * size - brand + 1.5 * area + noise,
        }
    )
