"""The rules of the layout that import contracts cannot express."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from orchestrator.store import schema
from orchestrator.store.mapping.records import Records

ROOT = Path(__file__).parent.parent
WRITERS = ("orchestrator/store/", "orchestrator/ledger/")
TABLES = {name for name, value in vars(schema).items() if isinstance(value, Records)}
WRITES = {"add", "update", "update_all", "delete", "insert"}
MOST_FILES = 20


def files(*packages):
    return [path.relative_to(ROOT) for package in packages for path in sorted((ROOT / package).rglob("*.py"))]


def writes(source):
    """The lines that name a table's writing method, whether they call it or pass it on."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = [
        (node.module, one.name, one.asname or one.name)
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for one in node.names
    ]
    modules = {"db", schema.__name__, *(alias for _, name, alias in imported if name == "schema")}
    tables = {f"{module}.{table}" for module in modules for table in TABLES}
    tables |= {alias for module, name, alias in imported if module == schema.__name__ and name in TABLES}
    methods = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr in WRITES]
    return [node.lineno for node in methods if ast.unparse(node.value).removesuffix(".table") in tables]


@pytest.mark.parametrize(
    "source",
    [
        "db.tasks.add(tx, task)",
        "db.tasks.update_all(tx, state=state)",
        "store.write(db.outbox.add, row)",
        "partial(db.agents.update, tx)",
        "tx.execute(db.tasks.table.insert())",
        "from orchestrator.store import schema as tables; tables.notes.delete(tx)",
        "from orchestrator.store.schema import notes; notes.delete(tx)",
    ],
)
def test_a_write_is_found(source):
    assert writes(source) == [1]


@pytest.mark.parametrize("source", ["db.tasks.all(tx)", "seen.add(task)", "notes.delete(tx)", "self.tasks.add(one)"])
def test_other_code_is_no_write(source):
    assert writes(source) == []


def test_only_the_store_and_the_ledger_write_tables():
    others = [path for path in files("orchestrator", "bot") if not path.as_posix().startswith(WRITERS)]
    assert others
    assert [f"{path}:{line}" for path in others for line in writes((ROOT / path).read_text())] == []


def test_no_folder_has_more_than_twenty_files():
    sizes = Counter(path.parent for path in files("orchestrator", "bot", "tests") if path.name != "__init__.py")
    assert sizes
    assert {str(folder): size for folder, size in sizes.items() if size > MOST_FILES} == {}
