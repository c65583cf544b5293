from benchmarks.chaos.run import run


def test_the_figures_survive_each_fault_once(tmp_path):
    totals = run(tmp_path, seed=1, events=24_000, times=1)
    assert totals["faults"] == 11
    assert totals["events"] >= 24_000
