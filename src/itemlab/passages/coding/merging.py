"""Two coders' codes: how well they agree, and what they come to with the differences that were settled."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from itemlab.classical.agreement import kappa
from itemlab.passages.coding.sheets import Codes, Decisions, implied_codes
from itemlab.passages.features.catalogue import CodedFeature
from itemlab.tables.labels import match_key

_LOG = dict.fromkeys(("testlet", "feature", "first", "second", "settled", "status", "note"), pl.String)
_AGREEMENT = {"feature": pl.String, "n": pl.Int64, "n_differ": pl.Int64} | dict.fromkeys(
    ("agreement", "kappa", "kappa_low", "kappa_high"), pl.Float64
)


def coder_agreement(pair: Sequence[Codes], features: Sequence[CodedFeature]) -> pl.DataFrame:
    """List agreement and Cohen's kappa by feature, over the passages that both coded. With one coder it is empty."""
    rows = []
    for code in features if len(pair) == 2 else ():
        given = [(codes.get(code.name), pair[1].get(testlet, {}).get(code.name)) for testlet, codes in pair[0].items()]
        both = [(match_key(one), match_key(other)) for one, other in given if one and other]
        first, second = np.unique(np.array(both, str).ravel(), return_inverse=True)[1].reshape(-1, 2).T
        differ, found = int((first != second).sum()), kappa(first, second)
        share = 1 - differ / len(both) if both else None
        rows.append((code.name, len(both), differ, share, found.estimate, found.low, found.high))
    return pl.DataFrame(rows, _AGREEMENT, orient="row").fill_nan(None)


def merge(
    sheets: Sequence[Codes], testlets: Sequence[str], features: Sequence[CodedFeature], settled: Decisions
) -> tuple[Codes, pl.DataFrame]:
    """Return the agreed codes, blank where a difference is still open, and a log of every difference.

    A passage that only one coder coded takes that coder's codes.
    """
    merged: Codes = {}
    log = []
    for testlet in testlets:
        given = [sheet.get(testlet, {}) for sheet in sheets]
        coders = [codes for codes in given if any(codes.values())]
        codes = merged[testlet] = {}
        for name in (code.name for code in features):
            values = [coder[name] for coder in coders if name in coder]
            agreed = len({value and match_key(value) for value in values}) <= 1
            value, note = settled.get((testlet, name), (values[0] if values and agreed else None, None))
            follows = implied_codes(codes)  # the scheme lists a code after those that it follows from
            codes[name] = follows.get(name, value)
            if not agreed or (testlet, name) in settled:
                waits = (testlet, name) not in settled and all(name in implied_codes(coder) for coder in coders)
                status = "implied" if name in follows or waits else "settled" if (testlet, name) in settled else "open"
                first, second = (*(coder.get(name) for coder in given), None)[:2]
                log.append((testlet, name, first, second, codes[name], status, note))
    return merged, pl.DataFrame(log, _LOG, orient="row")


def code_table(codes: Codes, features: Sequence[CodedFeature]) -> pl.DataFrame:
    rows = [passage_codes | {"testlet": testlet} for testlet, passage_codes in codes.items()]
    table = pl.DataFrame(rows, dict.fromkeys(["testlet", *(code.name for code in features)], pl.String))
    return table.cast({code.name: pl.Int64 for code in features if code.numeric})
