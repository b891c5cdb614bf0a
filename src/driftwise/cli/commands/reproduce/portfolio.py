from textwrap import fill

import driftwise as dw
from driftwise.cli.options import Json
from driftwise.cli.output import print_json, print_table

MARKS = {"same": "", "close": "~", "different": "!"}
KEY = "{same} figures match the paper's two decimals, {close} are within 3% (~), and {different} are further off (!)."


def command(*, json: Json = False) -> None:
    """Compute the ABO paper's Table 3: the final wealth of 15 methods on four datasets."""
    table = dw.paper_table()
    if json:
        print_json({"table": table.to_dict("records")})
        return
    table["ours"] = table["verdict"].map(MARKS) + table["computed"].map("{:.2f}".format)
    table["paper"] = table["published"].map("{:.2f}".format)
    print_table(
        ["method", *(header for dataset in table["dataset"].unique() for header in (dataset, "paper"))],
        (
            [method, *cells[["ours", "paper"]].to_numpy().flat]
            for method, cells in table.groupby("method", sort=False)
        ),
        title="Final wealth without fees, beside Table 3 of Nyikosa, Osborne and Roberts",
    )
    print(
        fill(KEY.format(**{verdict: (table["verdict"] == verdict).sum() for verdict in MARKS}), 79),
        end="\n\n",
    )
    for row in table[table["note"] != ""].drop_duplicates("method").itertuples():
        print(fill(f"{row.method} ({row.spec}): {row.note}", 79, subsequent_indent="  "))
