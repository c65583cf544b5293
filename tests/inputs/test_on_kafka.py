import random

CONFIG = """
[inputs]
format = "openai"
confidence_scale = 100

[inputs.labels]
format = "label-studio"

[inputs.files."*.csv"]
constants.model = "table"

[labels]
trusted = ["outcome", "review"]
"""


def test_a_worker_reads_other_formats_among_random_bytes_and_sent_files(deploy, tmp_path):
    deployment = deploy(config=CONFIG)
    deployment.worker()
    rng = random.Random(0)
    noise = [rng.randbytes(rng.randrange(1, 200)) for _ in range(50)]
    reply = {"message": {"content": "Answer: cat\nConfidence: 80"}}
    webhook = {
        "action": "ANNOTATION_CREATED",
        "task": {"id": 1, "data": {"id": "a"}},
        "annotation": {"task": 1, "result": [{"value": {"choices": ["Cat"]}}]},
    }
    deployment.produce("predictions", [*noise, {"id": "a", "model": "llm", "choices": [reply]}])
    deployment.produce("labels", [*noise, webhook])
    (tmp_path / "rows.csv").write_text("confidence,correct\n60,no\n")
    deployment.run("send", tmp_path / "rows.csv")
    deployment.drain()

    report = deployment.report()
    figures = {
        name: (round(model["mean_confidence"], 6), model["accuracy"])
        for name, model in report["models"].items()
    }
    assert figures == {"llm": (0.8, 1), "table": (0.6, 0)}
    assert report["events"]["rejected"] == 2 * len(noise)
