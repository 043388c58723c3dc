import re
import sys
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs/library.md"


def test_the_examples_print_what_the_guide_says(make_project, tmp_path):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", GUIDE.read_text("utf-8"), re.M | re.S)
    assert {language for language, _ in blocks} == {"pycon"}
    session = tmp_path / "session.txt"
    session.write_text("\n".join(text for _, text in blocks))

    project = make_project({"dependencies": {"ms": "2.1.3"}})
    before = project.zip_of("ms").read_bytes()
    project.run(sys.executable, "-m", "doctest", "-o", "ELLIPSIS", session)

    assert project.zip_of("ms").read_bytes() == before
    assert list(project.root.glob(".yarn/overlay/*.zip/node_modules/ms/built"))
