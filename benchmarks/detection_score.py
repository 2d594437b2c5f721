"""Score detected changes against the truth.json that detection_cases.py wrote.

Detections are a list of {"test": test name, "commit": first commit at the new level}.
A step is found when a detection for its test lies within TOLERANCE runs of it. A step
accounts for one detection, the nearest; every other detection is a false alarm.
"""

from collections import Counter
from typing import Any

Json = dict[str, Any]

TOLERANCE = 2


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def score(truth: Json, detections: list[Json]) -> Json:
    """Return the metrics; raise ValueError if a detection names no known test and commit."""
    day_of = {commit: day for day, commit in enumerate(truth["commits"])}
    detected: dict[str, list[int]] = {test: [] for test in truth["tests"]}
    for detection in detections:
        try:
            detected[detection["test"]].append(day_of[detection["commit"]])
        except (KeyError, TypeError):
            raise ValueError(
                f"not a test and full commit id of this benchmark: {detection!r}"
            ) from None

    steps: Counter[int] = Counter()
    found: Counter[int] = Counter()
    exact = 0
    for test, days in detected.items():
        for step in truth["tests"][test]["steps"]:
            size = abs(step["percent"])
            steps[size] += 1
            distance, day = min(
                ((abs(d - step["day"]), d) for d in days), default=(TOLERANCE + 1, 0)
            )
            if distance <= TOLERANCE:
                days.remove(day)
                found[size] += 1
                exact += distance == 0

    hits = found.total()
    series_days = len(detected) * len(day_of)
    return {
        "steps": steps.total(),
        "detections": len(detections),
        "precision": ratio(hits, len(detections)),
        "recall": ratio(hits, steps.total()),
        "f1": ratio(2 * hits, len(detections) + steps.total()),
        "exact_share_of_found": ratio(exact, hits),
        "false_alarms_per_1000_series_days": ratio(1000 * (len(detections) - hits), series_days),
        **{f"recall_at_{size}_percent": found[size] / steps[size] for size in sorted(steps)},
    }
