"""Writes staff.csv. Every person and figure in it is made up."""

import csv
import random
from pathlib import Path

DEGREES = {"Arts": 0, "Business": 3_000, "Science": 5_000}
GRADES = {"Junior": 0, "Mid": 9_000, "Senior": 21_000, "Lead": 34_000}
DEPARTMENTS = {"Support": -3_000, "Sales": 1_000, "Finance": 3_000, "Engineering": 7_000}
CITIES = {"Ashford": ("01", 0), "Brookfield": ("02", 2_500), "Carlow": ("03", 6_000)}
SKILLS = ["excel", "python", "sql", "writing"]


def employee(number, rng):
    sex = rng.choice(["Female", "Male"])
    years = min(35, int(rng.expovariate(1 / 9)))
    seniority = years / 8 + rng.gauss(0.3 if sex == "Male" else 0, 0.7)
    grade = list(GRADES)[max(0, min(3, int(seniority)))]
    degree, department, city = (rng.choice(list(of)) for of in (DEGREES, DEPARTMENTS, CITIES))
    prefix, city_premium = CITIES[city]
    district = int(rng.triangular(0, 12, 0))
    salary = 38_000 + DEGREES[degree] + GRADES[grade] + DEPARTMENTS[department] + city_premium
    salary += 400 * years - 250 * district + 1_200 * (sex == "Male") + rng.gauss(0, 4_000)
    return {
        "employee_id": f"E{number:04}",
        "degree": degree if rng.random() > 0.03 else "",
        "sex": sex,
        "grade": grade,
        "department": department,
        "city": city,
        "postcode": f"{prefix}{100 + district}",
        "skills": ";".join(sorted(rng.sample(SKILLS, rng.choice([1, 1, 2, 3])))),
        "years": years,
        "salary": int(round(salary, -2)),
        "left": "yes" if rng.random() < 0.1 + 0.25 * (department == "Support") else "no",
    }


if __name__ == "__main__":
    generator = random.Random(0)
    rows = [employee(number, generator) for number in range(1, 601)]
    with Path(__file__).with_name("staff.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
