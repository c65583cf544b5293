"""Five scikit-learn classifiers read handwritten digits, and partway the images get noisier.

    pip install scikit-learn
    python examples/digits_ensemble.py | monitor replay -

Each request prints a prediction with every member's probabilities. Its label follows ten minutes
later. Once the noise rises, alerts on disagreement and on confidence fire and date the change.
"""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

REQUESTS = 9_000
NOISIER_FROM = 6_000
USUAL_NOISE, WORSE_NOISE = 0.1, 0.45
START = datetime(2025, 3, 3, tzinfo=UTC)
INTERVAL = timedelta(seconds=30)
LABEL_DELAY = 20  # in requests


def main() -> None:
    rng = np.random.default_rng(0)
    images, digits = load_digits(return_X_y=True)
    train, live, train_digits, live_digits = train_test_split(
        images / 16, digits, test_size=0.5, random_state=0
    )
    members = {
        "logistic": LogisticRegression(C=10, max_iter=1_000),
        "forest": RandomForestClassifier(50, random_state=0),
        "extra-trees": ExtraTreesClassifier(50, random_state=0),
        "neighbours": KNeighborsClassifier(),
        "network": MLPClassifier(max_iter=1_000, random_state=0),
    }
    for member in members.values():
        member.fit(train, train_digits)

    drawn = rng.integers(len(live), size=REQUESTS)
    noise = np.where(np.arange(REQUESTS) < NOISIER_FROM, USUAL_NOISE, WORSE_NOISE)
    seen = np.clip(live[drawn] + noise[:, None] * rng.normal(size=(REQUESTS, 64)), 0, 1)
    probabilities = np.stack([member.predict_proba(seen) for member in members.values()], axis=1)

    for request in range(REQUESTS):
        time = (START + request * INTERVAL).isoformat()
        prediction = {
            "id": request,
            "model": "digits",
            "time": time,
            "member_names": list(members),
            "members": probabilities[request].round(5).tolist(),
        }
        print(json.dumps(prediction))
        if (earlier := request - LABEL_DELAY) >= 0:
            label = int(live_digits[drawn[earlier]])
            print(json.dumps({"id": earlier, "time": time, "label": label}))


if __name__ == "__main__":
    main()
