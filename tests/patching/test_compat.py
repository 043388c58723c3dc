import pytest

from zipoverlay.packages.edits import Blob
from zipoverlay.patching.patchfile import Unpatchable, before_builtin

PUBLISHED = b"".join(b"line %d\n" % n for n in range(100))
INSTALLED = PUBLISHED.replace(b"line 50\n", b"line 50\npnp\npnp\n")


def moved(edited):
    return before_builtin(Blob.of(PUBLISHED), Blob.of(INSTALLED), edited and Blob.of(edited))


def test_edits_on_both_sides_move_onto_the_published_file():
    def edit(text):
        return text.replace(b"line 10\n", b"").replace(b"line 90\n", b"a\nb\n")

    assert moved(edit(INSTALLED)).text == edit(PUBLISHED)


@pytest.mark.parametrize(
    "edited",
    [
        None,
        INSTALLED.replace(b"pnp", b"PnP"),
        INSTALLED.replace(b"line 48\n", b"x\n"),
        b"x\n" * 47 + b"".join(b"line %d\n" % n for n in range(48, 54)) + INSTALLED,
    ],
    ids=["deleted", "its lines", "its context", "a copy of its context"],
)
def test_what_would_disturb_the_builtin_patch_is_refused(edited):
    with pytest.raises(Unpatchable, match="built-in"):
        moved(edited)
