import jax

from seldjax.training.mesh import join_hosts


def test_hosts_wait_for_one_that_is_still_copying_data(monkeypatch):
    given = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: given.update(options))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    join_hosts(None, None, None)
    assert given["initialization_timeout"] >= 1800
