import os


def test_the_disk_ignores_case_and_unicode_form_and_keeps_the_spelling(folding_path):
    (folding_path / "Caf\u00e9").write_text("one")
    assert (folding_path / "cafe\u0301").read_text() == "one"
    assert os.listdir(folding_path) == ["Caf\u00e9"]
