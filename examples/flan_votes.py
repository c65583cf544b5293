"""A small language model answers each question several times, and its samples are the votes.

    pip install torch transformers
    python examples/flan_votes.py | monitor replay - --escalations escalations.jsonl

The first run downloads google/flan-t5-small, about 300 MB. The model states no confidence; how
often its samples agree takes that place. The questions are made here, so their answers are known.
"""

import json
import random
from collections.abc import Iterator

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

MODEL = "google/flan-t5-small"
SAMPLES = 8
PER_TASK = 40

NAMES = ("Anna", "Boris", "Carla", "David", "Elena", "Farid")
COLOURS = ("red", "green", "blue", "yellow", "black", "white")
THINGS = ("soup", "film", "hotel", "phone", "concert", "book")
OPINIONS = {
    "positive": ("wonderful", "better than I feared", "not bad at all", "worth every penny"),
    "negative": ("dreadful", "not what I had hoped for", "hardly a triumph", "a waste of money"),
}


def questions(rng: random.Random) -> Iterator[tuple[str, str, str]]:
    """A task, a question and its answer, for tasks from easy to beyond this model."""
    for _ in range(PER_TASK):
        cars = list(zip(rng.sample(NAMES, 3), rng.sample(COLOURS, 3), strict=True))
        story = " ".join(f"{name} has a {colour} car." for name, colour in cars)
        name, colour = rng.choice(cars)
        yield "reading", f"{story} What color is {name}'s car? Answer in one word.", colour

        sentiment = rng.choice(list(OPINIONS))
        review = f"The {rng.choice(THINGS)} was {rng.choice(OPINIONS[sentiment])}."
        yield "sentiment", f"Review: {review} Is the review positive or negative?", sentiment

        a, b = rng.randint(1, 9), rng.randint(1, 9)
        yield "arithmetic", f"What is {a} plus {b}?", str(a + b)


def main() -> None:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    for number, (task, question, truth) in enumerate(questions(random.Random(0))):
        samples = model.generate(
            **tokenizer(question, return_tensors="pt"),
            do_sample=True,
            num_return_sequences=SAMPLES,
            max_new_tokens=4,
        )
        prediction = {
            "id": number,
            "model": "flan-t5-small",
            "segment": task,
            "votes": tokenizer.batch_decode(samples, skip_special_tokens=True),
            "label": truth,
            "context": {"question": question},
        }
        print(json.dumps(prediction), flush=True)


if __name__ == "__main__":
    main()
