"""Results built by hand, so that tests of files and summaries need no model."""

import dataclasses
import math

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.results.result import Agreement, Disagreement, Fit, FrontierPoint, Result, Settings

ODD_SYMBOLS = ("é", "ß", "字", "🙂", " ", "\n", '"', "\\", ",", "/", "->", "<b>", "=1+1", "&lt;")


def parity_result(symbols=("0", "1"), **changes):
    """An even number of the first symbol. `changes` may name fields of `fit` and `settings`."""
    pdfa = PDFA(
        symbols,
        [[1, 0], [0, 1]],
        [[1 / 3, 1 / 3, 1 / 3], [0.5, 0.499, 0.001]],
        [[True, True, True], [True, True, False]],
    )
    coarse = PDFA(symbols, [[0, 0]], [[0.4, 0.4, 0.2]], [[True, True, True]])
    fit = Fit(
        kl=0.0125,
        wer=0.25,
        ndcg=0.99,
        coverage=0.998,
        cut_mass=0.0004,
        outside_mass=0.0,
        truncated=0.0,
    )
    settings = Settings(
        method="auto",
        select="simple",
        seed=7,
        num_samples=10_000,
        max_len=88,
        length=None,
        prompt=(4, 5),
        bos_id=2,
        eos_ids=(3,),
        assumed=(),
        min_prob=None,
        time_limit=60.0,
        max_states=200,
        max_nodes=50_000,
        used_is_valid=False,
    )
    result = Result(
        dfa=pdfa.to_dfa(),
        pdfa=pdfa,
        regex="(1|01*0)*",
        regex_reason=None,
        verdict="regular",
        verdict_reason="more states do not change the rule",
        stop_reason="converged",
        frontier=(
            FrontierPoint(num_states=1, kl=0.75, dfa=coarse.to_dfa(), pdfa=coarse),
            FrontierPoint(num_states=2, kl=0.01, dfa=pdfa.to_dfa(), pdfa=pdfa),
        ),
        disagreements=(
            Disagreement(
                word=symbols[:1] * 2, position=2, model_allows=False, model_log_prob=-math.inf
            ),
        ),
        agreement=(Agreement(length=8, walks=100, share=0.97),),
        fit=_take(fit, changes),
        cut=0.02,
        notes=(),
        settings=_take(settings, changes),
        model_calls=1234,
        seconds=2.5,
    )
    return dataclasses.replace(result, **changes)


def _take(record, changes):
    names = [field.name for field in dataclasses.fields(record) if field.name in changes]
    return dataclasses.replace(record, **{name: changes.pop(name) for name in names})
