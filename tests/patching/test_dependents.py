from types import SimpleNamespace

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.patching.dependents import patch_path, patch_range
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.patched import without_builtin

MS = Locator("ms", "npm:2.1.3")


def folder(root):
    return patch_path(root, SimpleNamespace(packages={}), MS).parent


def test_patch_folder_follows_yarns_settings(tmp_path, monkeypatch):
    root = tmp_path / "project"
    monkeypatch.setenv("HOME", str(tmp_path))
    assert folder(root) == root / ".yarn/patches"

    (tmp_path / ".yarnrc.yml").write_text('patchFolder: "./${FIXES:-shared}/all"\n')
    assert folder(root) == tmp_path / "shared/all"
    monkeypatch.setenv("FIXES", "mine")
    assert folder(root) == tmp_path / "mine/all"

    monkeypatch.setenv("YARN_PATCH_FOLDER", str(root / "other"))
    assert folder(root) == root / "other"


def test_a_range_escapes_what_yarn_can_and_refuses_the_rest(tmp_path):
    found = patch_range(tmp_path, MS, tmp_path / "100% #1/a.patch", modern=True)
    assert found == "patch:ms@npm%3A2.1.3#~/100%25 %231/a.patch"
    with pytest.raises(ZipOverlayError, match="patchFolder"):
        patch_range(tmp_path, MS, tmp_path / "a&b/a.patch", modern=True)


@pytest.mark.parametrize("flag", ["optional!", "~", ""], ids=["Yarn 4", "Yarn 3", "required"])
def test_only_a_builtin_patch_is_taken_off(flag):
    builtin = Locator("ms", f"patch:ms@npm%3A2.1.3#{flag}builtin<compat/ms>::version=2.1.3&hash=1")
    own = Locator("ms", f"patch:ms@npm%3A2.1.3#{flag}./a.patch::version=2.1.3&hash=1")
    assert (without_builtin(builtin), without_builtin(own)) == (MS, own)
