"""The ledger's definitions, in plain Python sets."""

from collections import Counter


class Oracle:
    def __init__(self, releases, identity="record", multiplicity="count"):
        self.releases, self.rule = releases, multiplicity
        self.key = (lambda record: record) if identity == "record" else (lambda record: record[1])
        self.held = [set(map(self.key, release)) for release in releases]

    def union(self, t):
        return set().union(*self.held[: t + 1])

    def multiplicity(self, key, t):
        seen = "".join("x" if key in held else " " for held in self.held[: t + 1])
        return seen.count("x") if self.rule == "count" else len(seen.split()[-1])

    def keys(self, name, t, other=None):
        previous = self.held[t - 1] if t else set()
        return {
            "release": self.held[t],
            "added": self.held[t] - previous,
            "forget": previous - self.held[t],
            "novel": self.held[t] - self.union(t - 1),
            "replay": self.union(t - 1),
            "union": self.union(t),
            "intersection": self.held[t] & set(map(self.key, other or [])),
        }[name]

    def rows(self, name, t, other=None):
        """(identifier, sequence, multiplicity). A sequence goes by its first name in the last release to hold it."""
        as_of = t - 1 if name == "replay" else t
        records = {
            self.key(record): record for release in self.releases[: as_of + 1] for record in sorted(release)[::-1]
        }
        return sorted((*records[key], self.multiplicity(key, as_of)) for key in self.keys(name, t, other))

    def weights(self, name, t, other=None):
        weights = Counter()
        for _, sequence, multiplicity in self.rows(name, t, other):
            weights[sequence] += multiplicity if name == "replay" else 1
        return weights

    def summary(self, t):
        sequences = {sequence for _, sequence in self.releases[t]}
        counts = Counter(str(self.multiplicity(key, t)) for key in self.union(t))
        return {
            "records": len(self.held[t]),
            "duplicates": len(self.releases[t]) - len(self.held[t]),
            **{name: len(self.keys(name, t)) for name in ("added", "forget", "novel", "union")},
            "renamed": sum(sequence in sequences for _, sequence, _ in self.rows("forget", t)),
            "multiplicity": dict(counts),
        }
