"""Extraction over several devices. Each check asserts, in a process that has them."""

import time
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from lamfa_jax import DFA, LanguageModel, audit, extract_dfa, one_host
from lamfa_jax.devices import Devices, all_hosts
from lamfa_jax.teachers.batching import Batcher
from lamfa_jax.teachers.runners import JittedRunner
from tests.playing import names, walk_tables
from tests.teachers.teaching import draw, teacher_of

DIV3 = DFA.from_regex("(0|1(01*0)*1)*")
QUICK = {"max_len": 8, "num_samples": 1_000}


def automaton_network(shares=None):
    """A linear recurrent network with one-hot states. It notes the rows that one device gets."""
    delta, probs = walk_tables(DIV3)
    moves, head = np.zeros((4, 4, 4), "f"), np.zeros((4, 4), "f")
    for (state, token), target in np.ndenumerate(delta):
        moves[token, state, target] = 1
    head[: len(probs)] = np.log(probs)

    def step(params, hidden, tokens):
        hidden = jnp.einsum("bt,bq,tqr->br", jax.nn.one_hot(tokens, 4), hidden, params["moves"])
        if shares is not None and (rows := len(tokens)) >= 32:
            note = lambda sharding: shares.add(sharding.shard_shape((rows, 4))[0] / rows)  # noqa: E731
            jax.debug.inspect_array_sharding(hidden, callback=note)
        return (hidden @ params["head"], hidden), hidden

    def start(params, rows):
        return jnp.zeros((rows, 4)).at[:, 0].set(1)

    def apply(params, tokens):
        read = lambda hidden, column: step(params, hidden, column)[::-1]  # noqa: E731
        outputs = jax.lax.scan(read, start(params, len(tokens)), tokens.T)[1]
        return tuple(part.swapaxes(0, 1) for part in outputs)

    ids = {"symbols": names(DIV3), "bos_id": 1, "eos_id": 0}
    return {"moves": moves, "head": head}, LanguageModel(apply, **ids, init_cache=start, step=step)


def one_device():
    return Mesh(np.array(jax.local_devices()[:1]), ("batch",))


def same_result_with_each_batch_divided(mesh=None):
    shares = set()
    params, model = automaton_network(shares)
    alone = extract_dfa(params, automaton_network()[1], mesh=one_device(), **QUICK)
    result = extract_dfa(params, model, mesh=mesh, **QUICK)
    assert shares == {1 / jax.device_count()}
    assert result.dfa.difference(DIV3) is None and alone.dfa.difference(DIV3) is None
    np.testing.assert_allclose(result.pdfa.probs, alone.pdfa.probs, atol=1e-6)
    assert extract_dfa(params, model, mesh=mesh, method="lamfa", **QUICK).regex == alone.regex


def a_small_batch_is_padded_to_the_devices():
    params, model = automaton_network()
    rows = set()
    apply = lambda p, tokens: rows.add(len(tokens)) or model(p, tokens)  # noqa: E731
    result = extract_dfa(params, apply, symbols=model.symbols, batch_size=3, max_len=6)
    assert rows == {4} and result.dfa.difference(DIV3) is None


def sharded_parameters_stay_where_they_are():
    mesh = jax.make_mesh((2, 2), ("data", "model"))  # Its axes are explicit.
    shares, widths = set(), set()
    params, model = automaton_network(shares)
    specs = {"moves": P(None, None, "model"), "head": P(None, "model")}
    params = {k: jax.device_put(v, NamedSharding(mesh, specs[k])) for k, v in params.items()}

    def apply(params, tokens):
        note = lambda sharding: widths.add(sharding.shard_shape((4, 4)))  # noqa: E731
        jax.debug.inspect_array_sharding(params["head"], callback=note)
        return model(params, tokens)

    with jax.set_mesh(mesh):
        result = extract_dfa(params, apply, symbols=model.symbols, **QUICK)
    assert result.dfa.difference(DIV3) is None
    assert shares == {1 / 2} and widths == {(4, 2)}
    assert not any(leaf.is_deleted() for leaf in params.values())
    with pytest.raises(ValueError, match="never moved"):
        extract_dfa(params, model, mesh=one_device())


def a_model_written_for_explicit_axes_keeps_them():
    mesh = jax.make_mesh((4,), ("data",))
    logits = np.log(np.array([[1, 1, 1], [1e-9, 1e-9, 1], [1, 1e-9, 1]], "f"))

    def apply(table, tokens):
        return table.at[tokens].get(out_sharding=P("data"))

    with jax.set_mesh(mesh):
        result = extract_dfa(jax.device_put(logits, P()), apply, symbols=[None, None, "a"], **QUICK)
    assert result.regex == "a+"


def a_model_that_names_its_own_devices_keeps_them():
    pair = Mesh(np.array(jax.devices()[2:]), ("own",))
    logits, rows = np.log(np.array([[1, 1, 1], [1e-9, 1e-9, 1], [1, 1e-9, 1]], "f")), P("own")
    mapped = jax.shard_map(lambda p, t: p[t], mesh=pair, in_specs=(P(), rows), out_specs=rows)

    def constrained(table, tokens):
        return jax.lax.with_sharding_constraint(table[tokens], NamedSharding(pair, rows))

    for apply in (mapped, constrained):
        teacher = teacher_of(apply, logits, symbols=[None, None, "a"], max_len=4)
        assert isinstance(teacher.runner, JittedRunner)
        np.testing.assert_allclose(draw(teacher, 100).tree.probs[1], [0.5, 0.5], atol=1e-6)


def the_default_device_is_used_alone():
    with jax.default_device(jax.devices()[2]):
        teacher = teacher_of(*automaton_network()[::-1], max_len=4)
    assert teacher.runner.params["head"].devices() == {jax.devices()[2]}
    assert list(teacher.devices.mesh.devices.flat) == [jax.devices()[2]]


def undivided_batches_hold_no_more_logits_than_one_device_s():
    every = Mesh(np.array(jax.devices()), ("model",))
    choices = Devices(every, frozenset(["model"])), Devices(one_device()), Devices(every)
    undivided, alone, divided = (
        Batcher(d, 1e3, 50_000, 1, 9).shape(10**6, 9).rows for d in choices
    )
    assert undivided == alone < divided


def the_first_process_reads_the_clock():
    params, model = automaton_network()
    real = time.monotonic

    def run(late_process):
        def progress(stage, done, total):
            if stage == "sampling" and done == 3 and jax.process_index() == late_process:
                time.monotonic = lambda: real() + 1e4

        try:
            return extract_dfa(params, model, mesh=all_hosts(), progress=progress, **QUICK)
        finally:
            time.monotonic = real

    assert run(late_process=1).stop_reason == "converged"
    assert run(late_process=0).stop_reason == "time_limit"


def a_small_model_is_left_to_the_first_process():
    (params, model), stages = automaton_network(), []
    given = {"mesh": all_hosts(), "progress": lambda *step: stages.append(step), "max_len": 8}
    with mock.patch.object(one_host, "_PULSE", 0):  # The other sits through many signs of life.
        assert extract_dfa(params, model, **given).dfa.difference(DIV3) is None
    assert type(audit(params, model, DIV3, **given)).__name__ == "Audit"
    assert bool(stages) == (jax.process_index() == 0)
    with pytest.raises(ValueError, match="NaN"):
        extract_dfa(params | {"head": params["head"] * np.nan}, model, **given)
    with pytest.raises(Exception, match="process 0 failed" if jax.process_index() else "by zero"):
        extract_dfa(params, model, mesh=all_hosts(), progress=lambda *step: 1 / 0)


def a_process_may_call_alone():
    if jax.process_index() == 1:
        assert extract_dfa(*automaton_network(), **QUICK).dfa.difference(DIV3) is None
