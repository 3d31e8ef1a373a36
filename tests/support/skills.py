"""Skills and other small trees of files, made for a test."""


def skill_text(name, description="Adds up numbers.", body="Add them.", head=""):
    return f"---\nname: {name}\ndescription: {description}\n{head}---\n\n{body}\n"


def write_tree(root, tree):
    for name, content in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root
