def write_taxdump(folder, parents, names):
    """In NCBI's layout, from each taxon's parent and scientific name. Gives the folder's name."""
    folder.mkdir()
    (folder / "nodes.dmp").write_text("".join(f"{of}\t|\t{parent}\t|\tno rank\t|\n" for of, parent in parents.items()))
    (folder / "names.dmp").write_text(
        "".join(f"{of}\t|\t{name}\t|\t\t|\tscientific name\t|\n" for of, name in names.items())
    )
    return str(folder)
