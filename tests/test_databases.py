"""The migrated databases that other tests start from."""

import pytest

from tests.support.databases import schema_key


@pytest.mark.parametrize("name", ["migrations/0001_initial.py", "models/cases.py", "identifiers.py"])
def test_the_cache_key_changes_when_a_schema_file_is_added_edited_or_renamed(tmp_path, name):
    path = tmp_path / "classifier" / name
    path.parent.mkdir(parents=True)
    keys = [schema_key(tmp_path)]
    for change in (
        path.touch,
        lambda: path.write_text("edited"),
        lambda: path.rename(path.with_stem("other")),
    ):
        change()
        keys.append(schema_key(tmp_path))

    assert len(set(keys)) == 4
    assert schema_key(tmp_path) == keys[-1]
