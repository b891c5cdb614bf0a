"""Bringing an account of an earlier format up to today's. It runs in one transaction, so a kill loses nothing."""

import json

import numpy as np

from driftwise.live.head import Head, Positions
from driftwise.live.rows import Rows
from driftwise.live.store import FORMAT_VERSION, AccountFile, damaged


def migrate(file: AccountFile) -> None:
    """Format 1 kept two planes a close, and also closes at which no asset had a price. Its journal stays as it is."""
    if file.version == FORMAT_VERSION:
        return
    file.lay_out()
    counts, body = file.verify(), file.get("head", 0)
    stored = json.loads(body) if body else None
    if not stored or (counts["closes"], counts["journal"]) != (stored["closes"], stored["entries"]):
        raise damaged(file.path, "some of its records are missing")
    head = Head(**stored, opened=json.loads(next(file.records("journal"))[1])["close"])

    two_planes = ((key, (2).to_bytes(8, "little") + cells) for key, cells in file.records("closes"))
    rows = Rows.unpack(two_planes, len(head.assets), ()).without_empty()
    keys = rows.keys if head.dated else np.arange(len(rows))

    def moved(key: int) -> int:
        return int(keys[max(int(np.searchsorted(rows.keys, key, "right")) - 1, 0)])

    for name in ("first", "first_trade", "settled", "last", "opened"):
        setattr(head, name, moved(getattr(head, name)))
    head.joined = {asset: moved(key) for asset, key in head.joined.items()}
    head.closes, head.positions = len(rows), Positions(done=len(rows) - 2)
    file.delete("snapshots")
    file.delete("closes")
    file.put("closes", Rows(keys, rows.planes).pack())
    file.put("head", [(0, head.pack())])
