from tests.support.files import run


def test_the_import_needs_numpy_alone_and_every_public_name_has_a_docstring():
    code = """
        before = set(sys.modules)
        import tfrush
        assert set(tfrush.__all__) <= set(dir(tfrush))
        print(*(name for name in tfrush.__all__ if not getattr(tfrush, name).__doc__))
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(name for name in loaded - sys.stdlib_module_names if not name.startswith(("_", "cython"))))
    """
    assert run(code, names=False) == "numpy tfrush"
