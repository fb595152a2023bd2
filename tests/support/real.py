"""The folder of real files."""


def is_metadata(path):
    return path.suffix in (".json", ".md") or path.name == "_inferred_schema.pb"


def record_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and not is_metadata(path))
