import json

from classifier.radiology.labelling import Labeller, batches


def test_other_processes_read_with_the_sites_phrases_and_keep_the_order(monkeypatch):
    monkeypatch.setattr(batches, "FEWEST_CHARACTERS", 0)
    additions = [{"nodule": ["blob"]}, {}]
    texts = [f"{'Lungs clear. ' * number}There is {'a' if number % 3 else 'no'} blob." for number in range(9)]

    readings = batches.read_all(json.dumps(additions), texts)

    assert readings == list(map(Labeller(*additions).read, texts))
    assert [each.mentions["nodule"].label for each in readings] == ["absent", "present", "present"] * 3
